// The activities as a Temporal worker runs them.
import { ApplicationFailure, Context } from '@temporalio/activity';
import type { Heartbeat } from '../cluster/operation.ts';
import { Failure } from '../cluster/problem.ts';
import { admission } from './runtime/admission.ts';
import type { Args, Call, Name } from './runtime/contract.ts';
import { NAMES, runActivity, type ActivityDeps } from './runtime/run.ts';
import { sectionsOf } from './runtime/uninterrupted.ts';

const HEARTBEAT_MS = 1000;

async function supervised<K extends Name>(deps: ActivityDeps, name: K, call: Call, args: Args<K>) {
  const context = Context.current();
  const sections = sectionsOf(context);
  const heartbeat: Heartbeat = {};
  const pulse = setInterval(() => context.heartbeat(heartbeat), HEARTBEAT_MS);
  const supervision = {
    // The server's clock orders attempts: one that has timed out was scheduled before the one that replaces it.
    token: call.epoch > 0 ? { epoch: call.epoch, attempt: context.info.scheduledTimestampMs } : undefined,
    signal: sections.signal,
    uninterrupted: <T>(what: string, work: () => Promise<T>) => sections.run(what, work),
    waiting(reason: string | undefined) {
      heartbeat.waitingFor = reason;
    },
  };
  try {
    const { before } = call;
    const first = before && (await runActivity(deps, supervision, before.name, call, before.args));
    const { value, changed } = await runActivity(deps, supervision, name, call, args);
    return { value, changed: [...(first?.changed ?? []), ...changed] };
  } catch (error) {
    if (context.cancellationSignal.aborted) return await context.cancelled;
    throw error instanceof Failure
      ? ApplicationFailure.nonRetryable(error.message, error.kind, error.problems, error.changed)
      : error;
  } finally {
    clearInterval(pulse);
  }
}

export function createActivities(deps: ActivityDeps): Record<string, unknown> {
  const admits = admission(deps.queue);
  const activityFor =
    <K extends Name>(name: K) =>
    (call: Call, ...args: Args<K>) =>
      admits(Context.current().info, call)
        ? supervised(deps, name, call, args)
        : Promise.reject(ApplicationFailure.nonRetryable('The call is a copy, or came too late.', 'NotAdmitted'));
  return Object.fromEntries(NAMES.map((name) => [name, activityFor(name)]));
}
