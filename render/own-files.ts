// The files that Slipway, or kubeadm before it, writes in folders that users keep files of their own in.
import { KUBERNETES } from '../cluster/paths.ts';
import { COMPONENTS } from '../cluster/spec.ts';
import { RESTORE_MANIFEST } from './etcd-restore.ts';
import { manifestPath } from './static-pods.ts';

const KUBECONFIGS = ['admin', 'super-admin', 'controller-manager', 'scheduler', 'kubelet', 'bootstrap-kubelet'];
const PAIRS = [
  ...['ca', 'apiserver', 'apiserver-kubelet-client', 'apiserver-etcd-client', 'front-proxy-ca', 'front-proxy-client'],
  ...['etcd/ca', 'etcd/server', 'etcd/peer', 'etcd/healthcheck-client'],
];

/** Without the key to Secrets, which is Slipway's only if it has Slipway's shape. */
export function ownFiles(certificatesDir: string): string[] {
  const pki = [...PAIRS.flatMap((name) => [`${name}.crt`, `${name}.key`]), 'sa.key', 'sa.pub'];
  return [
    ...COMPONENTS.map(manifestPath),
    RESTORE_MANIFEST,
    ...KUBECONFIGS.map((name) => `${KUBERNETES}/${name}.conf`),
    ...pki.map((name) => `${certificatesDir}/${name}`),
  ];
}
