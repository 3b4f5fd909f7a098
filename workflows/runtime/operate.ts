import { ApplicationFailure, isCancellation } from '@temporalio/workflow';
import type { Input, OperationParams } from '../../cluster/inputs.ts';
import { FAILED, type OperationKind, type OperationState, type Progress } from '../../cluster/operation.ts';
import { Failure, type Problem, unforeseen } from '../../cluster/problem.ts';
import { inherit, windUp } from '../steps/hand-over.ts';
import { AuditRecorder } from './audit-recorder.ts';
import type { BatchInput } from './batch-messages.ts';
import { runBatch } from './batch.ts';
import { releaseCluster } from './claim.ts';
import { Operation } from './operation.ts';
import { OperationStatus, Cancelled, Skipped } from './status.ts';

function outcomeOf(error: unknown, { steps }: Progress): [OperationState, Problem[]] {
  if (error instanceof Cancelled || isCancellation(error)) return ['cancelled', []];
  if (error instanceof Skipped) return ['incomplete', []];
  if (!(error instanceof Failure)) return ['failed', [unforeseen('Internal', error)]];
  if (error.kind === 'held') return ['held', error.problems];
  return [
    error.kind === 'outdated' || steps.some(({ changed }) => changed.length > 0) ? 'failed' : 'refused',
    error.problems,
  ];
}

/**
 * Runs a runbook. However it ends, the claim is released, and what happened is recorded and returned. An operation's
 * batches are workflows of its own type, so they come through here too.
 */
export async function operate<R extends OperationParams>(
  kind: OperationKind,
  input: Input<R> & { batch?: BatchInput<never> },
  runbook: (op: Operation<R>) => Promise<void>,
): Promise<Progress> {
  const { id, actor } = input;
  const empty = { steps: [], problems: [], warnings: [], left: [] };
  const status = new OperationStatus({ format: 1, id, kind, actor, state: 'running', startedAt: Date.now(), ...empty });
  const op = new Operation(input, status, input.batch !== undefined);
  inherit(op);
  if (input.batch) return runBatch(op, input.batch);
  status.open();
  const recorder = new AuditRecorder(op);
  await recorder.start();
  let state: OperationState;
  try {
    if ((input.kind ?? kind) !== kind) throw new Error(`The request for ${input.kind ?? ''} was started as ${kind}.`);
    await windUp(op);
    await runbook(op);
    state = op.skipped.size > 0 ? 'incomplete' : 'done';
  } catch (error) {
    [state, status.progress.problems] = outcomeOf(error, status.progress);
  }
  await releaseCluster(op);
  await recorder.end(state);
  const last = status.finish(state);
  if (!FAILED.states.includes(state)) return last;
  throw ApplicationFailure.nonRetryable(`The operation has ended as ${state}.`, FAILED.type, last);
}
