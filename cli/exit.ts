import type { OperationState } from '../cluster/operation.ts';
import { Failure } from '../cluster/problem.ts';
import { InvalidFile } from '../config/diagnostic.ts';
import type { Health } from '../inspect/overview.ts';

export const EXIT = {
  done: 0,
  failed: 1,
  refused: 2,
  parked: 3,
  changesRemain: 4,
  held: 5,
  waiting: 6,
  unknown: 7,
  interrupted: 130,
} as const;

export const EXIT_OF_STATE: Record<OperationState, number> = {
  done: EXIT.done,
  failed: EXIT.failed,
  cancelled: EXIT.failed,
  refused: EXIT.refused,
  parked: EXIT.parked,
  incomplete: EXIT.changesRemain,
  held: EXIT.held,
  waiting: EXIT.waiting,
  // A command stops following a running operation only when it is interrupted.
  running: EXIT.interrupted,
};

/** For `status --exit-code`. What is known to be wrong counts before what is not known. */
export function exitOfHealth(clusters: { health: Health; operation?: { state: OperationState } }[]): number {
  if (clusters.some(({ health }) => health !== 'healthy' && health !== 'unknown')) return EXIT.failed;
  if (clusters.some(({ health }) => health === 'unknown')) return EXIT.unknown;
  return clusters.some(({ operation }) => operation?.state === 'parked') ? EXIT.parked : EXIT.done;
}

/** Ctrl-C or SIGTERM. */
export class Interrupted extends Error {}

export function exitOfError(error: unknown): number {
  if (error instanceof Interrupted) return EXIT.interrupted;
  if (error instanceof InvalidFile) return EXIT.refused;
  if (error instanceof Failure && (error.kind === 'refused' || error.kind === 'held')) return EXIT[error.kind];
  return EXIT.failed;
}
