// What a look at the hosts and the API finds. Plans and gates are pure functions of these.
import type { Membership } from './etcd.ts';
import type { Facts } from './facts.ts';
import { nodeOf } from './gates/preflight.ts';
import { hostPort } from './net.ts';
import type { Problem } from './problem.ts';
import type { Claim, ClusterRecord, HostRecord, Member } from './records.ts';
import type { HostSpec, Node } from './spec.ts';

export interface Bookkeeping {
  cluster?: ClusterRecord;
  claim?: Claim;
  /** The highest epoch that has changed the host; 0 if none has. */
  epoch: number;
}

export interface Observation extends Bookkeeping {
  facts: Facts;
  hostKey?: string;
  record?: HostRecord;
  etcdData: boolean;
  /** That of the manifest, which kubeadm may have moved past the record's. */
  apiServerVersion?: string;
  /** The path of an encryption configuration that its API server runs with, and that is not Slipway's. */
  ownEncryption?: string;
}

/** Unknown is not absent: a host that did not answer has `problems`, and nothing is assumed about it. */
export interface HostObservation {
  spec: HostSpec;
  seen?: Observation;
  problems: Problem[];
  /** It was not merely silent: the login, its host key or one of its records was rejected. */
  refused: boolean;
}

export interface LiveNode {
  name: string;
  addresses: string[];
  ready: boolean;
  /** Why it is not Ready. */
  complaint?: string;
  version: string;
  podCidrs: string[];
  cordoned: boolean;
  cordonedBySlipway: boolean;
}

export interface Survey {
  hosts: HostObservation[];
  record?: ClusterRecord;
  claim?: Claim;
  /** Released or not. */
  lastClaim?: Claim;
  /** Absent when no member answered. */
  etcd?: Membership;
  /** Absent when no API server answered. */
  nodes?: LiveNode[];
  /** The address of a control-plane host whose API server answered. */
  server?: string;
}

/** A host as a node and as a member. Its name and runtime are the ones it joined with. */
export function identified(
  spec: HostSpec,
  seen: Observation,
  known: Member | undefined,
): { node: Node; member: Member } {
  // A host worker sees no SSH host key, and the pin stays for the next installation over SSH.
  const { facts, record, hostKey = known?.hostKey } = seen;
  const criSocket = spec.criSocket ?? record?.criSocket;
  const node = nodeOf({ ...spec, criSocket }, facts, record?.name ?? spec.name ?? known?.name);
  const { address, name, role, ssh, queue } = node;
  const { machineId, productUuid } = facts;
  const joined = record?.joined ?? false;
  const login = { host: ssh.host, port: ssh.port, user: ssh.user };
  return { node, member: { address, name, machineId, productUuid, role, joined, ssh: login, hostKey, queue } };
}

export function etcdMemberAt(membership: Membership | undefined, address: string): Membership[number] | undefined {
  return membership?.find(({ peerUrls }) =>
    peerUrls.some((url) => url.startsWith(`https://${hostPort(address, 2380)}`)),
  );
}
