// What the page and its server say to each other. They ship together, so none of this is a public format.
import type { OperationRecord } from '../cluster/audit.ts';
import type { RolloutCommand, RolloutProgress, WavePolicy } from '../cluster/fleet.ts';
import type { Command, Progress } from '../cluster/operation.ts';
import type { Plan } from '../cluster/plan.ts';
import type { Problem } from '../cluster/problem.ts';
import type { Overview } from '../inspect/overview.ts';

export interface ClusterView {
  name: string;
  /** Absent until a survey ends, and while the last one is too old to stand for the present. */
  overview?: Overview;
  /** False while it is not known whether an operation is open. */
  known: boolean;
  /** The open operation, or else the latest. In the list of clusters, it has only its running and parked steps. */
  operation?: Progress;
  /** The operation has work to do, and nothing runs it. */
  interrupted: boolean;
  /** Why the operation cannot be read, or why the console stopped running it. */
  problems: Problem[];
}

/** It names the operation that was on the screen, so that it cannot reach a later one. */
export type Steering = Command & { operation: string; reason?: string };

export interface HistoryRow extends Pick<
  OperationRecord,
  'id' | 'kind' | 'actor' | 'reason' | 'versions' | 'startedAt' | 'endedAt' | 'outcome'
> {
  cluster: string;
  /** Its kind, then what an `apply` planned. */
  kinds: string[];
  hosts: number;
}

export interface HistoryPage {
  /** The newest of the `total` that match. */
  rows: HistoryRow[];
  total: number;
  /** The clusters whose history could not be read, or is damaged. */
  unread: { cluster: string; problems: Problem[] }[];
}

/** The body of every answer that is not a success. */
export interface Refusal {
  problems: Problem[];
}

export interface Me {
  name: string;
  maySteer: boolean;
  mayStart: boolean;
  signsOut?: true;
  fleets: string[];
}

export interface FleetView {
  name: string;
  waves: (WavePolicy & { clusters: string[] })[];
  /** The open one, or else the latest. */
  rollout?: RolloutProgress;
  problems: Problem[];
}

/** Of a fleet, or of one cluster. It has only the plans with something to change. */
export interface Proposed {
  digest: string;
  plans: Plan[];
  /** Why a cluster has no plan. */
  problems: Problem[];
}

/** It names the plan that was on the screen. */
export interface Start {
  digest: string;
  reason?: string;
}

/** `waiting` is the reason that was on the screen, so that an approval cannot reach a later wave. */
export type FleetSteering = Omit<RolloutCommand, 'actor'> & { rollout: string; waiting?: string };
