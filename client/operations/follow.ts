import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { isOpen, type Progress } from '../../cluster/operation.ts';
import type { Failure } from '../../cluster/problem.ts';
import type { TemporalConnection } from '../../workers/server/connection.ts';
import {
  ask,
  describe,
  outcome,
  type WorkflowRun,
  terminate,
  whenClosed,
  whyStuck,
  withHeartbeats,
} from '../../workers/server/workflow-run.ts';
import { withBatches } from './batches.ts';
import { stuck } from './steering.ts';

const QUERY_EVERY_MS = 250;
/** Each query costs the machine about what an activity does, so a run that is no longer young is asked half as often. */
const YOUNG_MS = 3000;
/** A long Progress is asked for less often, so that watching takes the same share of the machine at any size. */
const [MS_PER_STEP, SLOWEST_MS] = [3, 3000];
const CLOSING_MS = 25;
const DESCRIBE_EVERY_MS = 1000;
const QUERY_PATIENCE_MS = 5000;
/** Counted in queries, not on the clock, so that a laptop that slept does not give up as it wakes. */
const MAX_UNANSWERED = 24;

export interface FollowOptions {
  signal?: AbortSignal;
  /** Stay through a wait for a change window. */
  waitForWindow?: boolean;
  /** Never run the operation in this process. One that nothing runs is then returned as it stands. */
  onlyWatch?: boolean;
  /** Called when an operation that runs elsewhere has stopped answering, and the wait for it begins. */
  onSilence?: () => void;
}

/** Whoever runs the operation that is watched. */
export interface Runner {
  /** This process runs it, and so may end it if its code cannot go on. Watching changes nothing. */
  owns: boolean;
  /** Asked after each query that goes unanswered. True ends the watch with the Progress that the memo holds. */
  hasLeft(run: WorkflowRun, unanswered: number): Promise<boolean>;
  /** For when it has been silent for too long. */
  silence(): Failure;
}

/** An ended state does not count until the workflow has closed, or the next operation would find this one open. */
export function needsOperator({ state, waiting }: Progress, { waitForWindow }: FollowOptions): boolean {
  if (state === 'waiting' && waiting?.until !== undefined) return !waitForWindow && waiting.until > Date.now();
  return isOpen(state) && state !== 'running';
}

/** Yields each new Progress of the run. The last is the one in which it ended or came to rest. */
export async function* watch(
  temporal: TemporalConnection,
  runner: Runner,
  first: WorkflowRun,
  memo: Progress,
  options: FollowOptions,
) {
  const left = new AbortController();
  try {
    yield* changesOf(temporal, runner, first, memo, { ...options, closed: whenClosed(temporal, first, left.signal) });
  } finally {
    left.abort();
  }
}

async function* changesOf(
  temporal: TemporalConnection,
  runner: Runner,
  first: WorkflowRun,
  memo: Progress,
  options: FollowOptions & { closed: AbortSignal },
) {
  const began = performance.now();
  let run = first;
  let last: Progress | undefined;
  let describedAt = 0;
  let unanswered = 0;
  while (run.open) {
    if (options.signal?.aborted) return;
    const askedAt = performance.now();
    const answer = await ask(temporal, run, QUERY_PATIENCE_MS, options.signal);
    if (options.signal?.aborted) return;
    if (!answer || askedAt - describedAt >= DESCRIBE_EVERY_MS) {
      const now = await describe(temporal, run.workflowId, run.runId);
      if (!now) throw temporal.failure('refused', "the operation's workflow no longer exists");
      [run, describedAt] = [now, askedAt];
    }

    if (answer) {
      unanswered = 0;
      const progress = await withBatches(temporal, withHeartbeats(answer, run), {
        owns: runner.owns,
        signal: options.signal,
      });
      if (!isDeepStrictEqual(progress, last)) yield (last = progress);
      if (needsOperator(progress, options)) return;
      const pause = Math.min(
        SLOWEST_MS,
        Math.max(QUERY_EVERY_MS * (askedAt - began < YOUNG_MS ? 1 : 2), progress.steps.length * MS_PER_STEP),
      );
      await sleep(isOpen(progress.state) ? pause : CLOSING_MS, undefined, { signal: options.closed }).catch(
        () => undefined,
      );
    } else if (run.open) {
      if (await runner.hasLeft(run, ++unanswered)) {
        yield run.progress ?? memo;
        return;
      }
      const fault = await whyStuck(temporal, run);
      if (fault && !runner.owns) throw stuck(fault);
      // The fault itself may quote a secret, and the reason for a termination is not sealed.
      if (fault) {
        await terminate(temporal, run, 'its code cannot go on');
        const ended = await outcome(temporal, { ...run, endedAt: Date.now() }, last ?? memo);
        yield {
          ...ended,
          problems: ended.problems.map((p) => (p.name === 'Workflow' ? { ...p, evidence: [fault] } : p)),
        };
        return;
      }
      if (unanswered > MAX_UNANSWERED) throw runner.silence();
      // A query can fail at once, as it does while the server restarts.
      await sleep(Math.min(unanswered * QUERY_EVERY_MS, Math.max(0, askedAt + QUERY_PATIENCE_MS - performance.now())));
    }
  }
  const ended = await outcome(temporal, run, last ?? run.progress ?? memo);
  if (!isDeepStrictEqual(ended, last)) yield ended;
}
