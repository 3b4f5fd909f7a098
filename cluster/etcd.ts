import type { Settings } from './spec.ts';

export interface EtcdMember {
  /** 64 bits, in decimal. */
  id: string;
  /** Empty until the member has started once. */
  name: string;
  peerUrls: string[];
  learner: boolean;
}

/** What one member says of itself. */
export interface EtcdStatus {
  id: string;
  clusterId: string;
  /** Absent while there is no leader. */
  leader?: string;
  version: string;
  /**
   * It takes part in the quorum, as a linearizable read shows. An alarm stops writes and costs no vote. A learner is
   * healthy when it answers and knows a leader.
   */
  healthy: boolean;
  /** That read took seconds. */
  slow?: true;
  /** Each holds for the whole cluster, whichever member raised it. */
  alarms: EtcdAlarm[];
  /** The size of its database file, which is what the quota limits. */
  dbBytes: number;
  /** What a defragmentation would leave of that. */
  usedBytes: number;
  errors: string[];
}

export const ETCD_ALARMS = ['NOSPACE', 'CORRUPT'] as const;
export type EtcdAlarm = (typeof ETCD_ALARMS)[number];

/** The live membership, each member with its health as seen just now. */
export type Membership = (EtcdMember &
  Partial<Pick<EtcdStatus, 'alarms' | 'dbBytes' | 'slow'>> & { healthy: boolean; leader: boolean; external?: true })[];

export function alarmsOf(membership: Membership | undefined): EtcdAlarm[] {
  return ETCD_ALARMS.filter((alarm) => membership?.some(({ alarms }) => alarms?.includes(alarm)));
}

export function clientFilesOf({ kubeadm }: Settings): string[] {
  const { caFile, certFile, keyFile } = kubeadm.etcd.external ?? {};
  return [...new Set([caFile, certFile, keyFile].filter((path) => path !== undefined))];
}

/** What no wipe may delete. kubeadm's guide has an external etcd's own certificates in `etcd/`, beside the CAs. */
export function externalEtcdPaths(settings: Settings): string[] {
  const { etcd, certificatesDir } = settings.kubeadm;
  return etcd.external ? [...clientFilesOf(settings), `${certificatesDir}/etcd`] : [];
}

/** The folder of the cluster's keys in etcd, with its final slash. */
export function etcdPrefixOf({ kubeadm }: Settings): string {
  const given = kubeadm.apiServer.extraArgs.findLast(({ name }) => name === 'etcd-prefix')?.value ?? '/registry';
  return `/${given}/`.replace(/\/+/g, '/');
}

export const majorityOf = (voters: unknown[]) => Math.floor(voters.length / 2) + 1;

/** etcd's flags that decide who a member is, whom it joins or where its data lies. A final `*` is any ending. */
export const RESERVED_ETCD_FLAGS = [
  ...['name', 'data-dir', 'wal-dir', 'initial-cluster*', 'initial-advertise-peer-urls', 'advertise-client-urls'],
  ...['listen-peer-urls', 'force-new-cluster*', 'discovery*', 'config-file'],
];

export function isReservedEtcdFlag(name: string): boolean {
  return RESERVED_ETCD_FLAGS.some((flag) => (flag.endsWith('*') ? name.startsWith(flag.slice(0, -1)) : name === flag));
}
