// One attempt at one activity. Retrying is the step's job, so that every attempt is seen and can move to another host.
import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  isCancellation,
  scheduleActivity,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import type { Args, Call, Name, Reply, Result } from '../../activities/runtime/contract.ts';
import { activityIdOf, hostWorkerProblem } from '../../cluster/calls.ts';
import { Failure, type FailureKind, type Problem } from '../../cluster/problem.ts';
import { areTexts, isReply, ownFailure, problemsIn } from '../../cluster/replies.ts';

/** The command that ran the attempt was killed or interrupted, which says nothing about the host. */
export class Abandoned extends Error {}

/** A Call's `before`. `Run.after` has checked its arguments. */
export interface PriorCall {
  name: Name;
  args: unknown;
}

const KINDS: FailureKind[] = ['transient', 'not-ready', 'refused', 'held', 'outdated'];
const PICK_UP_SECONDS = 10;
const UNREADABLE = 'gave an answer that is not sealed with its key; the key that it was installed with may be retired';

function reported({ cause }: ActivityFailure): Failure | undefined {
  if (!(cause instanceof ApplicationFailure)) return undefined;
  const kind = KINDS.find((each) => each === cause.type);
  const problems = problemsIn(cause.details?.[0]);
  const changed: unknown = cause.details?.[1];
  return kind && problems && Object.assign(new Failure(kind, ...problems), areTexts(changed) && { changed });
}

/** Why a host worker gave no answer of its own. Nothing that it said is repeated, as none of that was checked. */
function silence(host: string, { cause }: ActivityFailure): Problem {
  if (cause instanceof TimeoutFailure && cause.timeoutType === 'SCHEDULE_TO_START') {
    return hostWorkerProblem(host, 'HostWorkerMissing', `did not take its work within ${PICK_UP_SECONDS} s`);
  }
  if (cause instanceof TimeoutFailure)
    return hostWorkerProblem(host, 'HostWorkerSilent', 'fell silent during its work');
  return hostWorkerProblem(host, 'HostWorker', "was stopped during its work, or has a key that is not this keyring's");
}

/** A host worker speaks for its own host only, unless it is `trusted`: one on the control plane has the CAs anyway. */
export async function call<K extends Name>(
  label: string,
  name: K,
  first: Omit<Call, 'before'> & { before?: PriorCall },
  args: Args<K>,
  trusted: boolean,
): Promise<Reply<Result<K>>> {
  const { address, queue } = first.contact;
  const scope = CancellationScope.current();
  const issued = { run: workflowInfo().runId, at: Date.now() };
  try {
    const reply = await scheduleActivity<Reply<Result<K>> | null>(name, [{ ...first, issued }, ...args], {
      activityId: activityIdOf({ label, name, operation: first.operation, queue }),
      // Each wait inside an activity has its own deadline, which restarts when the operation resumes.
      startToCloseTimeout: '24h',
      heartbeatTimeout: '6s',
      retry: { maximumAttempts: 1 },
      // An operation ends only when nothing of it runs any more.
      cancellationType: 'WAIT_CANCELLATION_COMPLETED',
      ...(queue && { taskQueue: queue, scheduleToStartTimeout: PICK_UP_SECONDS * 1000, heartbeatTimeout: '15s' }),
    });
    if (reply && isReply(reply)) return reply;
    throw new Failure('transient', hostWorkerProblem(address, 'HostWorker', UNREADABLE));
  } catch (error) {
    // A host may say that its work was cancelled when nobody asked for that.
    if (!(error instanceof ActivityFailure) || (isCancellation(error) && (!queue || scope.consideredCancelled))) {
      throw error;
    }
    const failure = reported(error);
    if (!queue) throw failure ?? new Abandoned(error.cause?.message ?? error.message);
    if (!failure) throw new Failure('transient', silence(address, error));
    throw trusted ? failure : ownFailure(address, failure);
  }
}
