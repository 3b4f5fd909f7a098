// How the client and a running workflow talk to each other.
import type { Problem } from './problem.ts';

/** Every kind of operation, with the command that starts it. */
export const OPERATIONS = {
  apply: 'apply',
  remove: 'remove',
  reset: 'reset',
  renewCertificates: 'certs renew',
  rotateKeys: 'certs rotate',
  maintain: 'maintain',
  adopt: 'apply',
  restore: 'restore',
  rollback: 'rollback',
} as const;

export type OperationKind = keyof typeof OPERATIONS;
export const OPERATION_KINDS: OperationKind[] = Object.keys(OPERATIONS).filter(
  (kind): kind is OperationKind => kind in OPERATIONS,
);

/** All operations on a cluster share it, so the server lets only one be open. */
export const workflowIdOf = (cluster: string): string => `slipway/${cluster}`;

/** Every operation's workflow has the name of its kind, takes one such argument and returns its last Progress. */
/**
 * A command that takes an operation up replays its history in one workflow task, and that grows with the fleet. It is
 * also what a `kill -9` during a task costs, so it is Temporal's default where that does, and at most its limit.
 */
export const workflowTaskTimeoutMs = (hosts = 0) => Math.min(120_000, Math.max(10_000, hosts * 50));

export interface OperationInput {
  format: 1;
  /** Sorts by time and is unique: `20261225-130501-3fa9`. */
  id: string;
  /** Names the Temporal server and namespace. Only an operation on the same one may replace another's claim unasked. */
  server: string;
  /** The name that the audit trail has for whoever asked. */
  actor: string;
  takeOver: boolean;
  /** The name of a workflow is not sealed, and this is. */
  kind: OperationKind;
}

export type OperationState =
  | 'running'
  /** Nothing is running, and a step needs `retry`, `skip` or `cancel`. */
  | 'parked'
  /** Nothing is running until `approve`, `resume` or a change window. */
  | 'waiting'
  | 'done'
  /** Ended with hosts skipped. */
  | 'incomplete'
  /** Ended before any change. */
  | 'refused'
  /** Ended because another operation holds the cluster. */
  | 'held'
  | 'failed'
  | 'cancelled';

export interface Progress {
  format: 1;
  id: string;
  kind: OperationKind;
  actor: string;
  state: OperationState;
  /** Milliseconds since 1970, as are all times here. */
  startedAt: number;
  endedAt?: number;
  /** In the order they began. The memo leaves out those that are done. */
  steps: Step[];
  /** The workflow ids of the batches at work, which the client asks for their latest steps. */
  batches?: string[];
  /** With `until`, the wait ends by itself. A trial is in the record, so any operation may replace one that waits for it. */
  waiting?: { for: 'approval' | 'window' | 'resume'; reason: string; until?: number; trial?: true };
  /** Why it ended as it did. */
  problems: Problem[];
  warnings: Problem[];
  /** Sentences on the state in which a pause, a skip or a cancellation leaves the cluster. */
  left: string[];
}

export interface Step {
  /** The host's address; absent for work on the cluster as a whole. */
  host?: string;
  name?: string;
  phase: string;
  state: 'running' | 'parked' | 'done' | 'skipped' | 'stopped';
  startedAt: number;
  endedAt?: number;
  attempts: number;
  /** Those of the last failed attempt. */
  problems: Problem[];
  /** What it changed, a few words each. */
  changed: string[];
  /** What a running step is waiting for. The client fills this in from the activity's heartbeat. */
  waitingFor?: string;
  /** A child workflow ran it. Of a host's finished steps of that kind only the last is listed, with `earlier`. */
  batched?: true;
  earlier?: { phases: string[]; changes: number };
  /** Of a running step, where that is not its place in the list. */
  index?: number;
}

/** Stands for the work on the cluster as a whole, where hosts are named. */
export const WHOLE_CLUSTER = 'cluster';

export function isNamed({ host = WHOLE_CLUSTER }: Pick<Step, 'host'>, hosts: string[]): boolean {
  return hosts.length === 0 || hosts.includes(host);
}

/** `hosts` are addresses; none means every parked step. */
export type Command =
  { command: 'retry' | 'skip'; hosts: string[] } | { command: 'pause' | 'resume' | 'approve' | 'cancel' };

/** A Command as it is sent. Each counts once and in one run, so a copy out of a history does nothing. */
export type Signal = Command & { run: string; nonce: string };

/** A signal that takes one Signal. */
export const STEER = 'steer';
/** A query that gives Progress. The memo of the same name holds it too, updated at each change of `state`. */
export const PROGRESS = 'progress';

/** The memo that holds the digest of what the operation was asked to do. */
export const INTENT = 'intent';

/** An activity's heartbeat. Its activity id starts with the index of its step and a dot. */
export interface Heartbeat {
  waitingFor?: string;
}

/** How many steps and changes these stand for. */
export function tally(steps: Step[]): { steps: number; changes: number } {
  const sum = (of: (step: Step) => number) => steps.reduce((total, step) => total + of(step), 0);
  return {
    steps: sum(({ earlier }) => 1 + (earlier?.phases.length ?? 0)),
    changes: sum(({ earlier, changed }) => changed.length + (earlier?.changes ?? 0)),
  };
}

export function isOpen(state: OperationState): boolean {
  return state === 'running' || state === 'parked' || state === 'waiting';
}

/** A workflow that ends in one of these states fails with this type, and its last Progress as the one detail. */
export const FAILED = { type: 'OperationFailed', states: ['failed', 'refused', 'held'] as OperationState[] };

/** Keywords, set where the server has all three. */
export const SEARCH_ATTRIBUTES = { cluster: 'SlipwayCluster', kind: 'SlipwayKind', state: 'SlipwayState' } as const;

export function searchAttributesOf(cluster: string, kind: string) {
  const values = { cluster, kind, state: 'running' };
  return (['cluster', 'kind', 'state'] as const).map((field) => ({
    key: { name: SEARCH_ATTRIBUTES[field], type: 'KEYWORD' as const },
    value: values[field],
  }));
}

export function firstProgress({ id, kind, actor }: OperationInput): Progress {
  return {
    format: 1,
    id,
    kind,
    actor,
    state: 'running',
    startedAt: Date.now(),
    steps: [],
    problems: [],
    warnings: [],
    left: [],
  };
}
