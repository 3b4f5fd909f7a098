// A seal proves that the operator wrote a call, but whoever has a Temporal credential can copy one out of a history
// and schedule it again. So a call runs only as the activity, on the worker and in the run that it names, and once.
import type { Info } from '@temporalio/activity';
import { callIdOf } from '../../cluster/calls.ts';
import type { Call } from './contract.ts';

/** From a workflow making a call to the server scheduling it, both by the server's clock. */
const FRESH_MS = 60_000;
/** Calls made this long before the newest are forgotten, and so must be turned away. */
const MEMORY_MS = 10 * 60_000;

type Task = Pick<Info, 'activityId' | 'activityType' | 'workflowExecution' | 'currentAttemptScheduledTimestampMs'>;

/** `queue` is absent for the operator's executor. */
export function admission(queue: string | undefined): (task: Task, call: Partial<Call> | null | undefined) => boolean {
  const seen = new Map<string, number>();
  let newest = 0;
  return (task, call) => {
    const id = callIdOf(task.activityId);
    if (id.queue !== queue || id.name !== task.activityType || !call?.issued) return false;
    const { run, at } = call.issued;
    if (run !== task.workflowExecution?.runId || task.currentAttemptScheduledTimestampMs > at + FRESH_MS) return false;

    newest = Math.max(newest, at);
    for (const [key, time] of seen) {
      if (time >= newest - MEMORY_MS) break;
      seen.delete(key);
    }
    const key = `${run} ${task.activityId}`;
    if (at < newest - MEMORY_MS || seen.has(key)) return false;
    seen.set(key, at);
    return true;
  };
}
