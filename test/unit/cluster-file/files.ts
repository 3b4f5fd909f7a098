// Small cluster files, and what reading them gives.
import { InvalidFile } from '../../../config/diagnostic.ts';
import { parseFile } from '../../../config/parse.ts';

export const CP = '{address: 192.0.2.11, role: control-plane}';
export const worker = (more = '', last = 21) => `{address: 192.0.2.${last}, role: worker, ${more}}`;

export const kubeadm = (kind: string, body: string, version = 'v1beta4') =>
  `---\napiVersion: kubeadm.k8s.io/${version}\nkind: ${kind}Configuration\n${body}\n`;
export const kubelet = (body: string) =>
  `---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n${body}\n`;

export function file({
  hosts = [CP],
  cluster = '',
  version = 'v1.34.3',
  networking = '{podSubnet: 10.244.0.0/16}',
  config = '',
  more = '',
} = {}) {
  const list = hosts.map((host) => `  - ${host}\n`).join('');
  const configuration = kubeadm('Cluster', `kubernetesVersion: ${version}\nnetworking: ${networking}\n${config}`);
  return `apiVersion: slipway/v1\nkind: Cluster\nname: test\nhosts:\n${list}${cluster}\n${configuration}${more}`;
}

const context = { file: '/site/cluster.yaml', home: '/home/me', listFiles: () => [], readText: () => undefined };
export const parse = (text: string, options = {}) => parseFile(text, context, options);

/** With these other files on the disk, by their absolute paths. */
export function parseWith(disk: Record<string, string>, text: string) {
  const readText = (path, place) => disk[path] ?? void place.error(`There is no ${path}.`, 'Make it.');
  return parseFile(text, { ...context, readText, peekSecret: (secret) => disk[secret.file ?? secret.env] });
}

export const clusterOf = (parts = {}) => parse(file(parts)).cluster;

export function faultsOf(action: () => unknown) {
  try {
    action();
  } catch (error) {
    if (error instanceof InvalidFile) return error.diagnostics;
    throw error;
  }
  return [];
}

/** One line an error. */
export const errorsOf = (text: string) =>
  faultsOf(() => parse(text)).map(({ field, message, fix }) => `${field}: ${message} ${fix}`);
