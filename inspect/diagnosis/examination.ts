// What a diagnosis is made from, and what it comes to.
import type { Membership } from '../../cluster/etcd.ts';
import type { Disk, Facts } from '../../cluster/facts.ts';
import type { Progress } from '../../cluster/operation.ts';
import type { Problem } from '../../cluster/problem.ts';
import type { Component, Role } from '../../cluster/spec.ts';
import type { Timetable } from '../../cluster/upkeep.ts';

export type Part = 'runtime' | 'kubelet' | Component | 'network' | 'haproxy' | 'keepalived';

export interface ComponentHealth {
  name: Part;
  /**
   * stopped: it does not run. exiting: it is started, and exits. silent: it runs, and does not answer.
   * unready: it answers that it is unwell. unknown: it could not be looked at.
   */
  state: 'up' | 'stopped' | 'exiting' | 'silent' | 'unready' | 'unknown';
  /** Absent when it is up. */
  detail?: string;
  /** Of a static pod's container. */
  restarts?: number;
  /** The line of its own log that says why it ended. */
  lastError?: string;
  /** Its last lines, if it is not up. */
  log?: string[];
}

/** One host, seen without the API server. */
export interface Examination {
  components: ComponentHealth[];
  runtimeUnit: string;
  /** `expiresAt` is absent if the file is missing or unreadable. */
  certificates: {
    path: string;
    type: 'authority' | 'leaf' | 'kubeconfig' | 'kubelet' | 'external';
    expiresAt?: number;
  }[];
  /** The cluster's endpoint, if it takes no connection from there. */
  deadEndpoint?: string;
}

export interface ExaminedHost {
  address: string;
  name?: string;
  role: Role;
  joined?: boolean;
  /** Why it could not be read, or is not the host that the file describes. */
  problems: Problem[];
  node?: { ready: boolean; complaint?: string };
  disks?: Disk[];
  clock?: Facts['clock'];
  examination?: Examination;
  /** Absent when the host did not answer. */
  etcdData?: boolean;
}

export interface ClusterState {
  now: number;
  /** False while the cluster is created or restored, when components are down on purpose. */
  running: boolean;
  apiAnswers: boolean;
  etcd?: Membership;
  unenforcedPolicies?: string[];
  /** If they are scheduled. */
  backups?: { timetable: Timetable; last?: number };
  workloads?: Workload[] | Error;
  /** The open one. */
  operation?: Progress;
  hosts: ExaminedHost[];
}

/** Without `host`, it concerns the whole cluster. */
export interface Finding extends Problem {
  /** warning: nothing has failed yet. */
  severity: 'error' | 'warning';
  /** What else is wrong and probably follows from it. */
  symptoms: { host?: string; reason: string }[];
}

/** What can fail as a result of something else. `node` is a Node's readiness, `member` a seat in etcd. */
export type Effect = Part | 'node' | 'member';

/** A finding before causes and symptoms are told apart. */
export interface Symptom extends Problem {
  warning?: true;
  /** What has failed, if another symptom may account for it. */
  is?: Effect;
  /** What it accounts for: on its host, or everywhere if it has none. */
  explains?: readonly Effect[];
}

/** What fails with each part, on the same host. */
export const DEPENDANTS: Record<Part, Effect[]> = {
  runtime: ['kubelet', 'etcd', 'member', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'node'],
  kubelet: ['node'],
  etcd: ['member', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'node'],
  'kube-apiserver': ['kube-controller-manager', 'kube-scheduler', 'node'],
  'kube-controller-manager': [],
  'kube-scheduler': [],
  network: [],
  haproxy: [],
  keepalived: [],
};

export const EVERYTHING: Effect[] = ['runtime', ...DEPENDANTS.runtime];

export function healthOfPart({ examination }: ExaminedHost, part: Part): ComponentHealth | undefined {
  return examination?.components.find(({ name }) => name === part);
}

export interface Workload {
  name: 'CoreDNS' | 'KubeProxy' | 'Addon';
  title: string;
  absent?: true;
  wanted: number;
  ready: number;
  /** Those that have one of its pods. */
  nodes: string[];
  troubles: PodTrouble[];
  /** Why some of its pods do not exist. */
  unmade?: string;
}

export interface PodTrouble {
  pod: string;
  node?: string;
  state: 'cannot be scheduled' | 'has not started' | 'keeps exiting' | 'is not Ready';
  cause?: string;
  /** The lines up to the cause, if that is from its log. */
  log?: string[];
  /** The same of an addon, for the terminal alone. */
  output?: string[];
  restarts: number;
}
