import { ApplicationFailure, isCancellation, workflowInfo } from '@temporalio/workflow';
import type { Input, OperationParams } from '../../cluster/inputs.ts';
import { FAILED, firstProgress, type OperationState, type Progress } from '../../cluster/operation.ts';
import { Failure, type Problem, unforeseen } from '../../cluster/problem.ts';
import { trialSentence } from '../../cluster/trial.ts';
import { windUp } from '../steps/hand-over.ts';
import { Announcer } from './announcer.ts';
import { AuditRecorder } from './audit-recorder.ts';
import { releaseCluster } from './claim.ts';
import { inherit } from './inherit.ts';
import { Operation } from './operation.ts';
import { Cancelled, OperationStatus, Skipped } from './status.ts';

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

/** Runs a runbook. However it ends, the claim is released, and what happened is recorded and returned. */
export async function operate<R extends OperationParams>(
  input: Input<R>,
  runbook: (op: Operation<R>) => Promise<void>,
): Promise<Progress> {
  const kind = workflowInfo().workflowType;
  const status = new OperationStatus(firstProgress(input));
  const op = new Operation(input, status);
  inherit(op);
  status.open();
  const recorder = new AuditRecorder(op);
  await recorder.start();
  const announcer = new Announcer(op);
  let state: OperationState;
  try {
    if (input.kind !== kind || 'batch' in input)
      throw new Error(`The request for ${input.kind} was started as ${kind}.`);
    await windUp(op);
    await runbook(op);
    state = op.skipped.size > 0 ? 'incomplete' : 'done';
  } catch (error) {
    [state, status.progress.problems] = outcomeOf(error, status.progress);
  }
  const { trial, started = '' } = op.stored ?? {};
  if (trial && !trial.rollingBack && kind !== 'reset')
    status.progress.left.push(
      `${trialSentence(started, trial)} It commits only once \`slipway apply\` takes it up again.`,
    );
  await releaseCluster(op);
  await recorder.end(state);
  await announcer.end(state);
  const last = status.finish(state);
  if (!FAILED.states.includes(state)) return last;
  throw ApplicationFailure.nonRetryable(`The operation has ended as ${state}.`, FAILED.type, last);
}
