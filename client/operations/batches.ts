// An operation hears from a batch only when that rests or ends, so whoever watches asks the batches themselves.
import type { Progress, Step } from '../../cluster/operation.ts';
import type { TemporalConnection } from '../../workers/server/connection.ts';
import { ask, describe, terminate, whyStuck, withHeartbeats } from '../../workers/server/workflow-run.ts';

const ASKED_AT_MOST = 8;
const PATIENCE_MS = 2000;

interface Watcher {
  owns?: boolean;
  signal?: AbortSignal;
}

const keyOf = ({ host, phase, startedAt }: Step) => `${host} ${phase} ${startedAt}`;

/** None if it has just ended or does not answer. Its owner ends one that cannot go on, which fails the operation. */
async function stepsOf(temporal: TemporalConnection, workflowId: string, { owns, signal }: Watcher): Promise<Step[]> {
  const run = await describe(temporal, workflowId);
  if (!run?.open || signal?.aborted) return [];
  const answer = await ask(temporal, run, PATIENCE_MS, signal);
  if (!answer && owns && (await whyStuck(temporal, run))) await terminate(temporal, run, 'its code cannot go on');
  return answer ? withHeartbeats(answer, run).steps.map((step) => ({ ...step, batched: true })) : [];
}

export async function withBatches(
  temporal: TemporalConnection,
  { batches, ...progress }: Progress,
  watcher: Watcher = {},
): Promise<Progress> {
  if (!batches) return progress;
  const live = (await Promise.all(batches.slice(0, ASKED_AT_MOST).map((id) => stepsOf(temporal, id, watcher)))).flat();
  const replaced = new Set(live.map(keyOf));
  const steps = [...progress.steps.filter((step) => !replaced.has(keyOf(step))), ...live];
  return { ...progress, steps: steps.sort((a, b) => a.startedAt - b.startedAt) };
}
