// An operation that rests on one Temporal server, and is carried on from another. No workflow can move, so a new one
// plans the same request afresh, and inherits what people have decided so far.
import type { Steering } from './audit.ts';
import type { Script } from './maintenance.ts';
import type { Step } from './operation.ts';
import type { PlanOptions } from './plan.ts';

/** A command, with all that it was given beside the cluster file. */
export type Invoked =
  | { command: 'apply'; options: PlanOptions }
  | { command: 'remove'; host: string; dead: boolean }
  | {
      command: 'maintain';
      options: { pools: string[]; limit: string[]; script?: Script & { title: string }; reboot: boolean };
    }
  | { command: 'reset' | 'renew' };

/** In the claim. */
export interface StoredRequest {
  /** A digest of the cluster file that is the same on every machine. */
  file: string;
  invoked: Invoked;
  /** The addresses of the hosts that were skipped before this operation began. */
  skipped: string[];
}

export type ParkedStep = Pick<Step, 'host' | 'name' | 'phase' | 'problems'>;

export interface HandOver {
  /** The id of the operation that is carried on. */
  operation: string;
  steering: Steering;
  parked: ParkedStep[];
  skipped: string[];
  /** The addresses of the hosts whose preparation the confirmed plan did not show. */
  unconfirmed: string[];
}
