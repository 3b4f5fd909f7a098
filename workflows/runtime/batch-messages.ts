// What passes between an operation and one of its batches. Each message holds the whole state, and is numbered: a
// late one, or a copy out of a history, does nothing.
import { condition, defineSignal } from '@temporalio/workflow';
import type { OperationEvent, Steering } from '../../cluster/audit.ts';
import type { Progress } from '../../cluster/operation.ts';
import type { PlanBasis } from '../../cluster/plan.ts';
import type { FailureKind } from '../../cluster/problem.ts';
import type { ClusterRecord } from '../../cluster/records.ts';
import type { ChangeWindow, HostSpec } from '../../cluster/spec.ts';

export interface BatchLimits {
  paused: boolean;
  stop: boolean;
  /** How many of its hosts may be parked while it starts more. */
  allowance: number;
}

export interface BatchInput<A> extends BatchLimits {
  /** The operation's run. */
  parent: string;
  epoch: number;
  record?: ClusterRecord;
  hostTask: string;
  items: { host: HostSpec; args: A }[];
  /** How many of them it works on at once. */
  width: number;
  windows: ChangeWindow[];
}

export interface BatchCommand extends BatchLimits {
  number: number;
  commands: Steering[];
}

export interface BatchReport extends Progress {
  /** The batch's workflow id. */
  from: string;
  number: number;
  /** The latest order that it has obeyed. */
  heard: number;
  idle: boolean;
  /** Some hosts have yet to start. */
  queued: boolean;
  /** Addresses. */
  active: string[];
  done: string[];
  skipped: string[];
  hosts: PlanBasis['hosts'];
  events: OperationEvent[];
  /** How it failed, with `problems`. */
  failure?: FailureKind;
}

export const ORDER = defineSignal<[BatchCommand | undefined]>('order');
export const REPORT = defineSignal<[BatchReport | undefined]>('report');

/** The first value that `look` gives. It looks only while no code is between two awaits, where all can seem idle. */
export async function whenSettled<T>(look: () => T | undefined): Promise<T> {
  const found: T[] = [];
  let armed = false;
  for (;;) {
    const waiting = condition(() => {
      const value = armed ? look() : undefined;
      return value !== undefined && found.push(value) > 0;
    });
    armed = true;
    await waiting;
    if (found[0] !== undefined) return found[0];
  }
}
