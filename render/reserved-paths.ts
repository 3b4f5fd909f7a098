// The paths on a host that are Slipway's, kubeadm's or the system's, where no managed file may go.
import { encryptionPath } from '../cluster/encryption.ts';
import { isWithin, KUBELET_DIR, KUBERNETES, MANIFESTS } from '../cluster/paths.ts';
import type { Settings } from '../cluster/spec.ts';
import { CONTAINERD_FILES, REGISTRY_FOLDER } from './containerd.ts';
import { KUBELET_UNIT_FILES } from './systemd.ts';

/** A reboot empties some, and the rest hold programs or another's state. */
const FOLDERS = [
  ...['/dev', '/proc', '/sys', '/run', '/var/run', '/tmp', '/var/lib/containerd', '/var/log/pods', '/opt/cni/bin'],
  ...[MANIFESTS, `${KUBERNETES}/tmp`, KUBELET_DIR, REGISTRY_FOLDER],
];
const PROGRAMS = /^\/usr\/local\/s?bin\/(kubelet|containerd.*|ctr|runc)$/;
/** The kubelet looks for these of the user's in its own folder. */
const USERS_OWN = new RegExp(`^${KUBELET_DIR}/(config\\.json$|seccomp/)`);

/** Also for a folder that holds such a path. All that Slipway adds to a host has its name in it. */
export function isReserved(path: string, settings: Settings): boolean {
  const { certificatesDir, etcd } = settings.kubeadm;
  const taken = [
    ...FOLDERS,
    etcd.local.dataDir,
    ...credentialFiles(certificatesDir),
    encryptionPath(settings),
    ...KUBELET_UNIT_FILES,
    ...CONTAINERD_FILES,
  ];
  if (path.includes('slipway') || PROGRAMS.test(path)) return true;
  return !USERS_OWN.test(path) && taken.some((each) => isWithin(path, each) || isWithin(each, path));
}

const KUBECONFIGS = ['admin', 'super-admin', 'controller-manager', 'scheduler', 'kubelet', 'bootstrap-kubelet'];

const PAIRS = [
  ...['ca', 'apiserver', 'apiserver-kubelet-client', 'apiserver-etcd-client', 'front-proxy-ca', 'front-proxy-client'],
  ...['etcd/ca', 'etcd/server', 'etcd/peer', 'etcd/healthcheck-client'],
];

export function credentialFiles(certificatesDir: string): string[] {
  const pki = [...PAIRS.flatMap((name) => [`${name}.crt`, `${name}.key`]), 'sa.key', 'sa.pub'];
  return [
    ...KUBECONFIGS.map((name) => `${KUBERNETES}/${name}.conf`),
    ...pki.map((name) => `${certificatesDir}/${name}`),
  ];
}
