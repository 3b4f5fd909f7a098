// An operation that rests on one Temporal server, and is carried on from another. No workflow can move, so a new one
// plans the same request afresh, and inherits what people have decided so far.
import type { Steering } from './audit.ts';
import type { Step } from './operation.ts';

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
