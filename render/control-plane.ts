// The API server, the controller manager and the scheduler of one host.
import { posix } from 'node:path';
import { ENCRYPTION_FLAG, encryptionPath } from '../cluster/encryption.ts';
import { clientFilesOf } from '../cluster/etcd.ts';
import { hostPort } from '../cluster/net.ts';
import { isWithin, KUBERNETES } from '../cluster/paths.ts';
import type { ComponentSettings, Node, Settings } from '../cluster/spec.ts';
import { atLeast } from '../cluster/versions.ts';
import { type ComponentPod, folderMount, isWildcard, loopbackOf, type Mount } from './component.ts';
import { clientUrl } from './etcd.ts';
import { byName, flagValue } from './flags.ts';

const CONTROLLER_MANAGER_CONF = `${KUBERNETES}/controller-manager.conf`;
const SCHEDULER_CONF = `${KUBERNETES}/scheduler.conf`;
const FLEX_VOLUMES = '/usr/libexec/kubernetes/kubelet-plugins/volume/exec';

function etcdClientFlags({ kubeadm }: Settings): Record<string, string> {
  const pki = (name: string) => posix.join(kubeadm.certificatesDir, name);
  const { caFile, certFile, keyFile } = kubeadm.etcd.external ?? {
    caFile: pki('etcd/ca.crt'),
    certFile: pki('apiserver-etcd-client.crt'),
    keyFile: pki('apiserver-etcd-client.key'),
  };
  return {
    ...(caFile && { 'etcd-cafile': caFile }),
    ...(certFile && keyFile && { 'etcd-certfile': certFile, 'etcd-keyfile': keyFile }),
  };
}

export function apiServerFileFlags(settings: Settings): Record<string, string> {
  const { kubeadm } = settings;
  const pki = (name: string) => posix.join(kubeadm.certificatesDir, name);
  return {
    'client-ca-file': pki('ca.crt'),
    'tls-cert-file': pki('apiserver.crt'),
    'tls-private-key-file': pki('apiserver.key'),
    ...etcdClientFlags(settings),
    ...(settings.encryptSecrets && { [ENCRYPTION_FLAG]: encryptionPath(settings) }),
    'kubelet-client-certificate': pki('apiserver-kubelet-client.crt'),
    'kubelet-client-key': pki('apiserver-kubelet-client.key'),
    'requestheader-client-ca-file': pki('front-proxy-ca.crt'),
    'proxy-client-cert-file': pki('front-proxy-client.crt'),
    'proxy-client-key-file': pki('front-proxy-client.key'),
    'service-account-key-file': pki('sa.pub'),
    'service-account-signing-key-file': pki('sa.key'),
  };
}

export function controllerManagerFileFlags({ kubeadm }: Settings): Record<string, string> {
  const pki = (name: string) => posix.join(kubeadm.certificatesDir, name);
  return {
    ...kubeconfigFlags(CONTROLLER_MANAGER_CONF),
    'client-ca-file': pki('ca.crt'),
    'root-ca-file': pki('ca.crt'),
    'cluster-signing-cert-file': pki('ca.crt'),
    'cluster-signing-key-file': pki('ca.key'),
    'requestheader-client-ca-file': pki('front-proxy-ca.crt'),
    'service-account-private-key-file': pki('sa.key'),
  };
}

export function schedulerFileFlags(): Record<string, string> {
  return kubeconfigFlags(SCHEDULER_CONF);
}

function kubeconfigFlags(path: string): Record<string, string> {
  return { kubeconfig: path, 'authentication-kubeconfig': path, 'authorization-kubeconfig': path };
}

function kubeconfigMount(path: string): Mount {
  return { ...folderMount('kubeconfig', path, true), pathType: 'FileOrCreate' };
}

/** /etc/ssl/certs is mostly links, so the folders that they lead to come along. */
function certificateMounts(settings: Settings, node: Node): Mount[] {
  return [
    folderMount('k8s-certs', settings.kubeadm.certificatesDir, true),
    folderMount('ca-certs', '/etc/ssl/certs', true),
    ...node.caCertDirs.map((path) => folderMount(path.slice(1).replaceAll('/', '-'), path, true)),
  ];
}

/** The outermost folders of an external etcd's client files, except those that are mounted anyway. */
function etcdClientMounts(settings: Settings, mounted: Mount[]): Mount[] {
  const folders = [...new Set(clientFilesOf(settings).map((path) => posix.dirname(posix.normalize(path))))];
  return folders
    .filter((folder) => !mounted.some(({ hostPath }) => isWithin(folder, hostPath)))
    .filter((folder) => !folders.some((other) => other !== folder && isWithin(folder, other)))
    .sort()
    .map((folder, index) => folderMount(`etcd-certs-${index}`, folder, true));
}

/** One of the user's volumes replaces the default of the same name. */
function withExtras({ extraArgs, extraEnvs, extraVolumes }: ComponentSettings, defaults: Mount[]) {
  const mounts = new Map([...defaults, ...extraVolumes].map((mount) => [mount.name, mount]));
  return { extraArgs, extraEnvs, mounts: [...mounts.values()].sort(byName) };
}

function localProbe({ extraArgs }: ComponentSettings, port: number): ComponentPod['probe'] {
  const host = flagValue(extraArgs, 'bind-address') ?? '127.0.0.1';
  return { ...(!isWildcard(host) && { host }), port, scheme: 'HTTPS' };
}

export function apiServer(settings: Settings, node: Node): ComponentPod {
  const { apiServer: own, networking, etcd } = settings.kubeadm;
  const mounts = certificateMounts(settings, node);
  // The API server refuses to start with both --authorization-config and --authorization-mode.
  const hasAuthorizationFile = flagValue(own.extraArgs, 'authorization-config') !== undefined;
  return {
    ...withExtras(own, [...mounts, ...etcdClientMounts(settings, mounts)]),
    flags: {
      ...apiServerFileFlags(settings),
      'advertise-address': node.address,
      'secure-port': String(node.bindPort),
      'allow-privileged': 'true',
      'authorization-mode': hasAuthorizationFile ? undefined : 'Node,RBAC',
      'enable-admission-plugins': 'NodeRestriction',
      'enable-bootstrap-token-auth': 'true',
      'etcd-servers': etcd.external?.endpoints.join(',') ?? clientUrl(loopbackOf(node.address)),
      'kubelet-preferred-address-types': 'InternalIP,ExternalIP,Hostname',
      'requestheader-allowed-names': 'front-proxy-client',
      'requestheader-extra-headers-prefix': 'X-Remote-Extra-',
      'requestheader-group-headers': 'X-Remote-Group',
      'requestheader-username-headers': 'X-Remote-User',
      'service-account-issuer': `https://kubernetes.default.svc.${networking.dnsDomain}`,
      'service-cluster-ip-range': networking.serviceSubnet,
    },
    requests: { cpu: '250m' },
    annotations: {
      'kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint': hostPort(node.address, node.bindPort),
    },
    probe: { host: node.address, port: node.bindPort, scheme: 'HTTPS' },
    paths: { liveness: '/livez', readiness: '/readyz', startup: '/livez' },
  };
}

export function controllerManager(settings: Settings, node: Node): ComponentPod {
  const { controllerManager: own, networking, clusterName } = settings.kubeadm;
  const mounts = [...certificateMounts(settings, node), kubeconfigMount(CONTROLLER_MANAGER_CONF)];
  if (!atLeast(settings.version, '1.36')) {
    const folder = flagValue(own.extraArgs, 'flex-volume-plugin-dir') ?? FLEX_VOLUMES;
    mounts.push(folderMount('flexvolume-dir', folder, false));
  }
  const nodeRanges = {
    'allocate-node-cidrs': 'true',
    'cluster-cidr': networking.podSubnet,
    'service-cluster-ip-range': networking.serviceSubnet,
  };
  return {
    ...withExtras(own, mounts),
    flags: {
      ...controllerManagerFileFlags(settings),
      ...(networking.podSubnet ? nodeRanges : {}),
      'bind-address': '127.0.0.1',
      'cluster-name': clusterName,
      controllers: '*,bootstrapsigner,tokencleaner',
      'leader-elect': 'true',
      'use-service-account-credentials': 'true',
    },
    requests: { cpu: '200m' },
    probe: localProbe(own, 10257),
    paths: { liveness: '/healthz', startup: '/healthz' },
  };
}

export function scheduler(settings: Settings): ComponentPod {
  const own = settings.kubeadm.scheduler;
  return {
    ...withExtras(own, [kubeconfigMount(SCHEDULER_CONF)]),
    flags: { ...schedulerFileFlags(), 'bind-address': '127.0.0.1', 'leader-elect': 'true' },
    requests: { cpu: '100m' },
    probe: localProbe(own, 10259),
    paths: atLeast(settings.version, '1.32')
      ? { liveness: '/livez', readiness: '/readyz', startup: '/livez' }
      : { liveness: '/healthz', startup: '/healthz' },
  };
}
