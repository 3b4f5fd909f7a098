// What Slipway keeps on the hosts. These files are the truth: Temporal's database can be lost, they cannot.
import type { StoredRequest } from './intent.ts';
import { canonical } from './json.ts';
import { portableFiles } from './managed-files.ts';
import type { OperationKind } from './operation.ts';
import type { RotatedKey, Rotation } from './rotation.ts';
import type { Role, Settings } from './spec.ts';

/** On every control-plane host. The copy with the highest revision counts, and is written to a majority. */
export interface ClusterRecord {
  format: 1;
  id: string;
  name: string;
  revision: Revision;
  /**
   * new: etcd may still be started afresh, on `seed` only. founded: it never may again.
   * running: the API server has been up. restoring: only `restore` may go on.
   */
  stage: 'new' | 'founded' | 'running' | 'restoring';
  seed: string;
  /** The cluster CAs that are trusted; the first signs. Once it is here, only a rotation changes the shared keys. */
  ca?: string;
  rotation?: Rotation;
  /** When each was last retired. */
  rotatedAt?: Partial<Record<RotatedKey, number>>;
  /** What the whole control plane last ran. */
  applied: Settings;
  /** The version of the latest upgrade that has passed its point of no return. */
  started: string;
  upgrade?: Upgrade;
  trial?: Trial;
  /** How much restores have added to etcd's revision, in all. */
  etcdOffset?: number;
  /** The host of `controlPlaneEndpoint` before it last changed. */
  formerEndpoint?: string;
  unapproved?: Canary[];
  /** Hosts that were removed without being wiped. */
  unwiped?: Member[];
  members: Member[];
}

/** A canary that has begun, and that nobody has approved yet. */
export interface Canary {
  /** That of the operation. */
  kind: string;
  group: string;
  /** Addresses. */
  hosts: string[];
}

export type Revision = [epoch: number, count: number];

export interface Upgrade {
  from: string;
  to: string;
  startedAt: number;
  snapshot: Snapshot;
}

/** From before the first host gets the next minor's binaries, until the upgrade commits or all have lost them. */
export interface Trial {
  to: string;
  /** Since when every control-plane host runs them. */
  since?: number;
  /** Absent while it waits for `approve`. */
  until?: number;
  rollingBack?: true;
}

export interface Snapshot {
  host: string;
  path: string;
  sha256: string;
}

export interface Member extends Identity {
  role: Role;
  joined: boolean;
  /** It has been an etcd voter, which it is before its join ends. */
  voter?: boolean;
  /** Its former address, until its certificates, its etcd member and its Node have followed. */
  movedFrom?: string;
  ssh: { host: string; port: number; user: string };
  hostKey?: string;
  /** That of its host worker, by which it is reached once the file no longer lists it. */
  queue?: string;
}

export interface Identity {
  address: string;
  name: string;
  machineId: string;
  productUuid?: string;
}

/** On every host, from the first change on. It tells Slipway's half-done work from a foreign install. */
export interface HostRecord {
  format: 1;
  cluster: { id: string; name: string };
  name: string;
  role: Role;
  criSocket: string;
  joined: boolean;
  /** Where this host's certificates and etcd data are, so that `reset` deletes these whatever the file says now. */
  folders: string[];
}

/** On a majority of control-plane hosts while an operation is open. */
export interface Claim {
  format: 1;
  epoch: number;
  operation: string;
  server: string;
  actor: string;
  since: number;
  released: boolean;
  /** These two let another home carry the operation on. */
  kind?: OperationKind;
  request?: StoredRequest;
}

export function isNewer(a: Revision, b: Revision): boolean {
  return (a[0] - b[0] || a[1] - b[1]) > 0;
}

export function newestRecord(records: (ClusterRecord | undefined)[]): ClusterRecord | undefined {
  return records
    .filter((record) => record !== undefined)
    .sort((a, b) => b.revision[0] - a.revision[0] || b.revision[1] - a.revision[1])[0];
}

export function runningVersion(record: ClusterRecord | undefined): string | undefined {
  return record?.stage === 'running' ? record.applied.version : undefined;
}

/** The claim that still holds the cluster. A host that missed a release does not keep it alive. */
export function openClaim(claims: (Claim | undefined)[]): Claim | undefined {
  const known = claims.filter((claim) => claim !== undefined);
  const highest = Math.max(...known.map((claim) => claim.epoch));
  const latest = known.filter((claim) => claim.epoch === highest);
  return latest.find((claim) => !latest.some((other) => other.operation === claim.operation && other.released));
}

/** That of the open operation, or else of the latest. */
export function lastClaim(claims: (Claim | undefined)[]): Claim | undefined {
  const newest = claims
    .filter((claim) => claim !== undefined)
    .sort((a, b) => b.epoch - a.epoch || Number(b.released) - Number(a.released));
  return openClaim(claims) ?? newest[0];
}

/** The hosts of which a majority must hold a claim or a record: etcd's voters, or else all that are listed. */
export function recordHoldersOf(record: ClusterRecord | undefined, listed: string[]): string[] {
  const joined =
    record?.members.filter((member) => member.role === 'control-plane' && (member.joined || member.voter)) ?? [];
  return joined.length > 0 ? joined.map((member) => member.address) : listed;
}

export function isMajority(some: string[], all: string[]): boolean {
  return all.filter((address) => some.includes(address)).length * 2 > all.length;
}

export function withMember(members: Member[], member: Member): Member[] {
  return withMembers(members, [member]);
}

export function withMembers(members: Member[], news: Member[]): Member[] {
  const all = new Map(members.map((member) => [member.address, member]));
  for (const member of news) all.set(member.address, { ...all.get(member.address), ...member });
  return [...all.values()];
}

/** Leaves out what concerns only the operator's own run. */
export function sameSettings(a: Settings, b: Settings): boolean {
  const fields = [
    'version',
    'kubeadm',
    'kubelet',
    'kubeProxy',
    'encryptSecrets',
    'networkPolicies',
    'virtualIp',
  ] as const;
  const essence = (settings: Settings) =>
    canonical([
      ...fields.map((field) => settings[field] ?? null),
      settings.proxy?.variables ?? null,
      portableFiles(settings) ?? null,
    ]);
  return essence(a) === essence(b);
}
