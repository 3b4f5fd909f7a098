// A cluster file after parsing: defaults filled in, v1beta3 converted, paths absolute, patch files read.
// It is plain JSON, holds no secret, and is stored in workflow histories and on control-plane hosts.
import type { Addon } from './addons.ts';
import type { Webhook } from './alerts.ts';
import type { Json, JsonObject } from './json.ts';
import type { SecretRef } from './secret.ts';
import type { Artifact, Supply } from './sources.ts';
import type { SshSettings } from './ssh.ts';
import type { Backups, ScheduleName, Timetable } from './upkeep.ts';
import type { VirtualIp } from './virtual-ip.ts';

export type { SshSettings };

export interface Cluster {
  name: string;
  settings: Settings;
  /** In the file's order. */
  hosts: HostSpec[];
  /** For control-plane hosts and workers without a pool. */
  rollout: Rollout;
  /** In the order in which changes reach them; the cluster's rollout is already merged into each. */
  pools: { name: string; rollout: Rollout }[];
  /** Exact versions, without `v`, to pass through when an upgrade spans several minors. */
  upgradePath: string[];
  addons?: Addon[];
  /** What the pods of `slipway check` run. */
  checkImage?: string;
  /** The file leaves `encryptSecrets` open: a new cluster is encrypted, and one that exists stays as it is. */
  encryptsByDefault?: true;
  /** The hash of the CA of the kubeadm cluster that the file was read from. Such a file never creates a cluster. */
  adopt?: string;
  /** These three say nothing of the hosts, and are each machine's own. */
  backups?: Backups;
  schedules?: Partial<Record<ScheduleName, Timetable>>;
  notify?: Webhook[];
}

/** What all hosts share. */
export interface Settings extends Supply {
  /** Exact and without `v`: `1.34.3`. During an upgrade of several minors, the version of the present hop. */
  version: string;
  /** The release of the control plane's binaries, which emulate the minor of `version`. Never stored. */
  trial?: string;
  network: 'builtin' | 'none';
  /** The builtin network enforces none. Without this, the API refuses them. */
  networkPolicies?: 'ignore';
  kubeletArtifact: Artifact;
  kubeadm: ClusterConfiguration;
  /** The user's own fields, without apiVersion, kind or defaults. */
  kubelet: JsonObject;
  kubeProxy: JsonObject;
  /** kubeadm's phase names from `skipPhases`. Skipped addons show as `dns.disabled` and `proxy.disabled` instead. */
  skipPhases: string[];
  timeouts: Timeouts;
  /** Slipway itself provides the endpoint. */
  virtualIp?: VirtualIp;
  encryptSecrets?: true;
  files?: ManagedFile[];
}

/** In seconds. */
export interface Timeouts {
  controlPlaneComponentHealthCheck: number;
  kubeletHealthCheck: number;
  kubernetesAPICall: number;
  etcdAPICall: number;
  /** For a node to register and become Ready. */
  tlsBootstrap: number;
}

export type Role = 'control-plane' | 'worker';

export interface HostSpec {
  /** The node's IP address, in canonical form and without brackets. */
  address: string;
  /** In a dual-stack cluster, its address of the other family. */
  secondAddress?: string;
  role: Role;
  /** Lower case. Absent: the host's own name. */
  name?: string;
  pool?: string;
  hold?: string;
  ssh: SshSettings;
  /** With `via: worker`, the task queue of the host's own worker. */
  queue?: string;
  /** Labels, taints, kubelet arguments and patches include the pool's and those of Init- and JoinConfiguration. */
  labels: Record<string, string>;
  /** Includes the control-plane taint where kubeadm would add it. */
  taints: Taint[];
  kubeletArgs: Argument[];
  patches: Patch[];
  /** `unix:///...`. Absent: the one runtime found on the host. */
  criSocket?: string;
  /** Slipway installs and sets what a kubelet needs there. */
  prepare?: true;
  bindPort: number;
  imagePullPolicy: 'Always' | 'IfNotPresent' | 'Never';
  ignorePreflightErrors: string[];
}

/** A host with the facts that rendering needs. */
export interface Node extends HostSpec {
  name: string;
  criSocket: string;
  arch: 'amd64' | 'arm64';
  /** Those of kubeadm's optional CA folders (such as /etc/pki) that exist on the host. */
  caCertDirs: string[];
  systemdResolved: boolean;
}

export interface Taint {
  key: string;
  value?: string;
  effect: 'NoSchedule' | 'PreferNoSchedule' | 'NoExecute';
}

export interface Argument {
  name: string;
  value: string;
}

export const COMPONENTS = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'] as const;
export type Component = (typeof COMPONENTS)[number];

/** The static pods of a control-plane host, in the order in which they depend on each other. */
export function componentsOf({ kubeadm }: Settings): Component[] {
  return COMPONENTS.filter((component) => component !== 'etcd' || !kubeadm.etcd.external);
}

export interface Patch {
  target: Component | 'kubeletconfiguration' | 'corednsdeployment' | 'kubeproxydaemonset';
  /** `flags` maps a flag's name to its value, a list of values, or null to drop it. The others are kubeadm's. */
  type: 'strategic' | 'merge' | 'json' | 'flags';
  patch: Json;
}

export interface Rollout {
  /** A count, or a percentage of the pool that is rounded down to at least one host. */
  maxUnavailable: number | `${number}%`;
  /** How many hosts change before the operation waits for `approve`; 0 for no canary. */
  canary: number;
  /** How many hosts may be parked while further ones are still started. */
  maxFailures: number;
  drain: DrainPolicy;
  hooks: { before?: Hook; after?: Hook };
  /** Empty: any time. */
  windows: ChangeWindow[];
  /** How many seconds a new minor is tried before the upgrade commits, or until `approve`. */
  trial?: number | 'approve';
}

export interface DrainPolicy {
  timeoutSeconds: number;
  emptyDir: 'refuse' | 'delete';
  barePods: 'refuse' | 'delete';
  /** `ignore` leaves their pods running. */
  daemonSets: 'ignore' | 'refuse';
}

/** A shell script that runs as root on the host, again and again until it exits 0 or the time is up. */
export interface Hook {
  run: string;
  timeoutSeconds: number;
}

export interface ChangeWindow {
  /** The days on which it opens; 0 is Sunday. */
  days: number[];
  /** Minutes after local midnight. An end at or before the start lies on the next day. */
  start: number;
  end: number;
  timeZone: string;
}

/** kubeadm's v1beta4 ClusterConfiguration. The version lives in `Settings.version`. */
export interface ClusterConfiguration {
  clusterName: string;
  /** As the user wrote it: the port is optional. */
  controlPlaneEndpoint?: string;
  imageRepository: string;
  certificatesDir: string;
  encryptionAlgorithm: 'RSA-2048' | 'RSA-3072' | 'RSA-4096' | 'ECDSA-P256' | 'ECDSA-P384';
  /** Go durations, such as `8760h0m0s`. */
  certificateValidityPeriod: string;
  caCertificateValidityPeriod: string;
  featureGates: Record<string, boolean>;
  /** Subnets are comma-separated when dual-stack. */
  networking: { serviceSubnet: string; podSubnet?: string; dnsDomain: string };
  apiServer: ComponentSettings & { certSANs: string[] };
  controllerManager: ComponentSettings;
  scheduler: ComponentSettings;
  /** With `external`, `local` holds only defaults and no host runs etcd. */
  etcd: { local: LocalEtcd; external?: ExternalEtcd };
  dns: ImageOverride & { disabled: boolean };
  proxy: { disabled: boolean };
}

export interface ComponentSettings {
  extraArgs: Argument[];
  extraEnvs: JsonObject[];
  extraVolumes: { name: string; hostPath: string; mountPath: string; readOnly?: boolean; pathType?: string }[];
}

export interface ImageOverride {
  imageRepository?: string;
  imageTag?: string;
}

export interface LocalEtcd extends ImageOverride {
  dataDir: string;
  extraArgs: Argument[];
  extraEnvs: JsonObject[];
  serverCertSANs: string[];
  peerCertSANs: string[];
}

/** An etcd that someone else runs. The files are paths on the control-plane hosts, and are only ever read. */
export interface ExternalEtcd {
  /** Each `https://HOST:PORT`, or without any file `http://HOST:PORT`. */
  endpoints: string[];
  caFile?: string;
  certFile?: string;
  keyFile?: string;
}

export type FileUser = Component | 'kubelet' | 'containerd';

/** The content stays at its source until a host needs it. */
export interface ManagedFile {
  /** On the host. */
  path: string;
  mode: number;
  /** Static pods, or one service, or nothing. */
  usedBy: FileUser[];
  /** Lower case, as `--limit` takes them. Empty: all that run its users. */
  hosts: string[];
  /** Absent on a worker whose own cluster file lacks the entry. */
  source?: SecretRef;
  /** It came from a secret's reference, or not everyone on the host may read it. */
  secret: boolean;
  /** Hex SHA-256 of the content. Empty where this machine lacks the secret. */
  digest: string;
}
