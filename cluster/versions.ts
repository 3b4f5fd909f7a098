// Which Kubernetes releases Slipway knows, and the etcd, CoreDNS and pause images that kubeadm pairs with each.
import type { Settings } from './spec.ts';

export interface Version {
  major: number;
  minor: number;
  patch: number;
}

/** Image tags. */
export interface ImageTags {
  etcd: string;
  coredns: string;
  pause: string;
}

export const OLDEST_MINOR = 31;
export const NEWEST_MINOR = 37;

/** Oldest first. A row holds from its version until the next row's. */
const RELEASES: (ImageTags & { from: string })[] = [
  { from: '1.31.0', etcd: '3.5.15-0', coredns: 'v1.11.1', pause: '3.10' },
  { from: '1.31.1', etcd: '3.5.15-0', coredns: 'v1.11.3', pause: '3.10' },
  { from: '1.31.14', etcd: '3.5.24-0', coredns: 'v1.11.3', pause: '3.10' },
  { from: '1.32.0', etcd: '3.5.16-0', coredns: 'v1.11.3', pause: '3.10' },
  { from: '1.32.10', etcd: '3.5.24-0', coredns: 'v1.11.3', pause: '3.10' },
  { from: '1.33.0', etcd: '3.5.21-0', coredns: 'v1.12.0', pause: '3.10' },
  { from: '1.33.6', etcd: '3.5.24-0', coredns: 'v1.12.0', pause: '3.10' },
  { from: '1.34.0', etcd: '3.6.4-0', coredns: 'v1.12.1', pause: '3.10.1' },
  { from: '1.34.2', etcd: '3.6.5-0', coredns: 'v1.12.1', pause: '3.10.1' },
  { from: '1.35.0', etcd: '3.6.6-0', coredns: 'v1.13.1', pause: '3.10.1' },
  { from: '1.36.0', etcd: '3.6.8-0', coredns: 'v1.14.2', pause: '3.10.2' },
  { from: '1.37.0', etcd: '3.7.0-0', coredns: 'v1.14.6', pause: '3.10.2' },
];

/** Up to 1.34, the releases that the tests run. */
const DEFAULT_PATCHES: Record<number, number> = { 31: 4, 32: 3, 33: 4, 34: 3, 35: 5, 36: 1, 37: 0 };

/** Reads `1.34.3`, `v1.34.3` or an image tag such as `3.5.21-0`; a suffix is dropped. Throws on anything else. */
export function parseVersion(text: string): Version {
  const match = /^v?(\d+)\.(\d+)\.(\d+)(?:[-+_@][\w.+@:-]+)?$/.exec(text);
  if (!match) throw new Error(`"${text}" is not a version such as 1.34.3`);
  return { major: Number(match[1]), minor: Number(match[2]), patch: Number(match[3]) };
}

/** 34 for `1.34.3`. */
export function minorOf(version: string): number {
  return parseVersion(version).minor;
}

/** Negative when `a` is older than `b`, zero when they are the same release. */
export function compareVersions(a: string, b: string): number {
  const [x, y] = [parseVersion(a), parseVersion(b)];
  return x.major - y.major || x.minor - y.minor || x.patch - y.patch;
}

/** `floor` is a minor (`1.35`) or a release (`1.35.5`). */
export function atLeast(version: string, floor: string): boolean {
  return compareVersions(version, /^v?\d+\.\d+$/.test(floor) ? `${floor}.0` : floor) >= 0;
}

/** A minor newer than the table gets its last row. Throws for one that is older. */
export function releaseOf(version: string): ImageTags {
  const row = RELEASES.findLast(({ from }) => atLeast(version, from));
  if (!row) throw new Error(`Kubernetes ${version} is older than 1.${OLDEST_MINOR}, the oldest that is supported`);
  return { etcd: row.etcd, coredns: row.coredns, pause: row.pause };
}

/** The release that an upgrade passes through on its way across a minor, unless `upgradePath` names another. */
export function defaultPatchOf(minor: number): string {
  return `1.${minor}.${DEFAULT_PATCHES[minor] ?? 0}`;
}

/** The image tag, such as `3.6.5-0`. The cluster file admits only tags that `parseVersion` reads. */
export function etcdVersionOf({ kubeadm, version }: Settings): string {
  return kubeadm.etcd.local.imageTag ?? releaseOf(version).etcd;
}

/** The image tag, such as `v1.12.1`. The cluster file admits only tags that `parseVersion` reads. */
export function corednsVersionOf({ kubeadm, version }: Settings): string {
  return kubeadm.dns.imageTag ?? releaseOf(version).coredns;
}

export const DEFAULT_IMAGE_REPOSITORY = 'registry.k8s.io';

/** The image that unpacks a snapshot. Those of 3.6 before 3.6.5 lack etcdutl. */
export function restoreImageOf(settings: Settings): string {
  const [image, tag] = [imagesOf(settings).etcd, etcdVersionOf(settings)];
  return atLeast(tag, '3.6') && !atLeast(tag, '3.6.5') ? `${image.slice(0, -tag.length)}3.6.5-0` : image;
}

export function imagesOf(settings: Settings) {
  const { imageRepository, etcd, dns } = settings.kubeadm;
  const kubernetes = (name: string, version = settings.version) => `${imageRepository}/${name}:v${version}`;
  // Only the upstream registry keeps CoreDNS in a folder of its own.
  const dnsRepository = dns.imageRepository ?? imageRepository;
  const dnsFolder = dnsRepository === DEFAULT_IMAGE_REPOSITORY ? `${dnsRepository}/coredns` : dnsRepository;
  return {
    etcd: `${etcd.local.imageRepository ?? imageRepository}/etcd:${etcdVersionOf(settings)}`,
    'kube-apiserver': kubernetes('kube-apiserver', settings.trial),
    'kube-controller-manager': kubernetes('kube-controller-manager', settings.trial),
    'kube-scheduler': kubernetes('kube-scheduler', settings.trial),
    'kube-proxy': kubernetes('kube-proxy'),
    coredns: `${dnsFolder}/coredns:${corednsVersionOf(settings)}`,
    pause: `${imageRepository}/pause:${releaseOf(settings.version).pause}`,
  };
}
