// What a look at the hosts and the API finds. Plans and gates are pure functions of these.
import type { Membership } from './etcd.ts';
import type { Facts } from './facts.ts';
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
}

/** Unknown is not absent: a host that did not answer has `problems`, and nothing is assumed about it. */
export interface Sighting {
  spec: HostSpec;
  seen?: Observation;
  problems: Problem[];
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
  hosts: Sighting[];
  record?: ClusterRecord;
  claim?: Claim;
  /** Absent when no member answered. */
  etcd?: Membership;
  /** Absent when no API server answered. */
  nodes?: LiveNode[];
  /** The address of a control-plane host whose API server answered. */
  server?: string;
}

export function memberOf({ address, name, role, ssh }: Node, { facts, record, hostKey }: Observation): Member {
  const { machineId, productUuid } = facts;
  const joined = record?.joined ?? false;
  return {
    address,
    name,
    machineId,
    productUuid,
    role,
    joined,
    ssh: { host: ssh.host, port: ssh.port, user: ssh.user },
    hostKey,
  };
}
