// One attempt at one activity. Retrying is the step's job, so that every attempt is seen and can move to another host.
import { ActivityFailure, ApplicationFailure, isCancellation, scheduleActivity } from '@temporalio/workflow';
import type { Args, Call, Name, Reply, Result } from '../../activities/contract.ts';
import { Failure, type FailureKind, type Problem } from '../../cluster/problem.ts';

/** The command that ran the attempt was killed or interrupted, which says nothing about the host. */
export class Abandoned extends Error {}

const KINDS: FailureKind[] = ['transient', 'not-ready', 'refused', 'held', 'outdated'];
const areProblems = (details: unknown): details is Problem[] => Array.isArray(details);

function meaningOf(error: unknown): unknown {
  if (!(error instanceof ActivityFailure) || isCancellation(error)) return error;
  const { cause } = error;
  if (cause instanceof ApplicationFailure) {
    const kind = KINDS.find((each) => each === cause.type);
    const problems = cause.details?.[0];
    if (kind && areProblems(problems)) return new Failure(kind, ...problems);
  }
  return new Abandoned(cause?.message ?? error.message);
}

export async function call<K extends Name>(
  activityId: string,
  name: K,
  first: Call,
  args: Args<K>,
): Promise<Reply<Result<K>>> {
  try {
    return await scheduleActivity<Reply<Result<K>>>(name, [first, ...args], {
      activityId,
      // Each wait inside an activity has its own deadline, which restarts when the operation resumes.
      startToCloseTimeout: '24h',
      heartbeatTimeout: '6s',
      retry: { maximumAttempts: 1 },
      // An operation ends only when nothing of it runs any more.
      cancellationType: 'WAIT_CANCELLATION_COMPLETED',
    });
  } catch (error) {
    throw meaningOf(error);
  }
}
