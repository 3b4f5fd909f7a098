/** What one read-only look at a host finds. It travels in payloads, so nothing in it grows with the number of pods. */
export interface Facts {
  hostname: string;
  /** As Go names it; other machines keep the name that `uname -m` gives. */
  arch: string;
  /** Empty on a host that has none. */
  machineId: string;
  /** Absent where the firmware gives none, or only a placeholder. */
  productUuid?: string;
  bootId: string;
  /** The CRI sockets that exist, as `unix:///...`. */
  criSockets: string[];
  caCertDirs: string[];
  systemdResolved: boolean;
  /** Without root the look is partial, and only `root` itself may be judged. */
  root: boolean;
  /** The host was booted with systemd. */
  systemd: boolean;
  cpus: number;
  memoryMiB: number;
  /** The swap devices and files in use. */
  swap: string[];
  cgroups: { version: 1 | 2; controllers: string[] };
  /** The TCP ports that something listens on, at any address. */
  ports: number[];
  forwarding: { ipv4: boolean; ipv6: boolean };
  /** Those of PROGRAMS that are installed. */
  programs: Program[];
  /** Those of CNI_PLUGINS that are in CNI_PLUGIN_DIR. */
  cniPlugins: string[];
  /** The names of the network configurations in CNI_CONFIG_DIR, sorted. */
  cniConfigs: string[];
  /** The host's clock minus the operator's. The true value is within `errorMs` of it. */
  clock: { offsetMs: number; errorMs: number };
  /** Leaves out the interfaces of pod networks. Unknown on a host without `ip`. */
  network?: {
    addresses: string[];
    /** The ranges that are reached without a router. */
    links: { cidr: string; device: string }[];
  };
  /** firewalld or ufw is on. */
  firewalled?: true;
  proxies: ProxySettings[];
  /** Those of the kubelet's kubeconfigs that exist. */
  kubeletKubeconfigs: string[];
  kubeletRunning: boolean;
  /** The files that a kubelet would read from the manifests folder, each with the `namespace/name` of its pod. */
  manifests: { file: string; pod?: string }[];
  /** The file systems on which a node must be able to write. One that does not answer is left out. */
  disks: Disk[];
}

export interface Disk {
  mount: string;
  /** Those of the node's folders that lie on it: etcd's data, the kubelet's, the runtime's, the logs and Slipway's. */
  holds: string[];
  /** Neither counts the blocks that are reserved for root. */
  bytes: number;
  freeBytes: number;
  /** 0 on a file system that has no fixed number of them. */
  inodes: number;
  freeInodes: number;
}

/** Only HTTPS_PROXY matters: all traffic within a cluster is TLS. */
export interface ProxySettings {
  /** Where it is set. */
  source: string;
  /** Without user name and password. */
  url: string;
  noProxy: string;
}

export const PROGRAMS = ['flock', 'ip', 'iptables', 'losetup', 'mount', 'nft', 'sha256sum', 'umount'] as const;
export type Program = (typeof PROGRAMS)[number];

/** What the builtin network runs. */
export const CNI_PLUGINS = ['host-local', 'loopback', 'portmap', 'ptp'];
export const CNI_PLUGIN_DIR = '/opt/cni/bin';
export const CNI_CONFIG_DIR = '/etc/cni/net.d';

/** The optional CA folders that kubeadm mounts, in its order. */
export const CA_CERT_DIRS = [
  '/etc/pki/ca-trust',
  '/etc/pki/tls/certs',
  '/etc/ca-certificates',
  '/usr/share/ca-certificates',
  '/usr/local/share/ca-certificates',
];
