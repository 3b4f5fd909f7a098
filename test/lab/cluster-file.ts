import { stringify } from 'yaml';
import { endpoint } from './hub.ts';
import { imageTags } from './images.ts';

type Fields = Record<string, unknown>;

export interface ClusterFileOptions {
  name?: string;
  /** With or without the leading v. */
  version: string;
  controlPlane: readonly { address: string }[];
  workers?: readonly { address: string }[];
  /** Merged into the Cluster document. Maps merge, anything else replaces, and `undefined` removes a field. */
  cluster?: Fields;
  /** Merged into ClusterConfiguration. */
  configuration?: Fields;
  /** Merged into KubeletConfiguration. */
  kubelet?: Fields;
  /** Merged into KubeProxyConfiguration. */
  kubeProxy?: Fields;
  /** The fields of an InitConfiguration, which is left out without them. */
  init?: Fields;
  path?: string;
}

const isMap = (value: unknown): value is Fields => typeof value === 'object' && value !== null && !Array.isArray(value);

function merge(base: Fields, extra: Fields = {}): Fields {
  const merged = { ...base };
  for (const [key, value] of Object.entries(extra)) {
    const old = base[key];
    merged[key] = isMap(old) && isMap(value) ? merge(old, value) : value;
  }
  return merged;
}

export function clusterFileText(options: ClusterFileOptions, keyFile: string, kubeletPath: string): string {
  const cluster = {
    apiVersion: 'slipway/v1',
    kind: 'Cluster',
    name: options.name ?? 'lab',
    ssh: { user: 'ops', keyFile, hostKeys: 'accept-new' },
    network: 'builtin',
    artifacts: { kubelet: kubeletPath },
    hosts: [
      ...options.controlPlane.map(({ address }) => ({ address, role: 'control-plane' })),
      ...(options.workers ?? []).map(({ address }) => ({ address, role: 'worker' })),
    ],
  };
  const configuration = {
    apiVersion: 'kubeadm.k8s.io/v1beta4',
    kind: 'ClusterConfiguration',
    kubernetesVersion: options.version.replace(/^v?/, 'v'),
    controlPlaneEndpoint: endpoint,
    networking: { podSubnet: '10.244.0.0/16' },
    etcd: { local: { imageTag: imageTags.etcd } },
    dns: { imageTag: imageTags.coreDns },
  };
  // The disk is the machine's, however full, and a collected image could never be pulled again.
  const kubelet = {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'nodefs.available': '0%', 'nodefs.inodesFree': '0%', 'imagefs.available': '0%' },
  };
  // The size of the connection table is a setting of the whole machine.
  const kubeProxy = {
    apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
    kind: 'KubeProxyConfiguration',
    conntrack: { maxPerCore: 0 },
  };
  return [
    merge(cluster, options.cluster),
    merge(configuration, options.configuration),
    merge(kubelet, options.kubelet),
    merge(kubeProxy, options.kubeProxy),
    ...(options.init ? [{ apiVersion: configuration.apiVersion, kind: 'InitConfiguration', ...options.init }] : []),
  ]
    .map((document) => stringify(document, { lineWidth: 0 }))
    .join('---\n');
}
