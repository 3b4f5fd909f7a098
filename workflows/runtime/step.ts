// A step is the unit of retrying and parking: one phase on one host, or on the cluster as a whole.
import { CancellationScope, isCancellation, sleep } from '@temporalio/workflow';
import type { Step } from '../../cluster/operation.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import { Abandoned } from './call.ts';
import { Cancelled, type OperationStatus, Skipped } from './status.ts';

const TRIES = 6;
export const ABANDONED_TRIES = 30;

/**
 * safe: `pause` stops before it, and `cancel` cuts it short.
 * begun: part of a host's change that is under way. `pause` lets it run; `cancel` cuts it short.
 * committed: stopping before its end would leave something down, so both let it run.
 * decisive: a refusal ends the operation instead of parking.
 * cleanup: runs even while the operation stops, and gives up instead of parking.
 */
export type Mode = 'safe' | 'begun' | 'committed' | 'decisive' | 'cleanup';

export interface Subject {
  address: string;
  name?: string;
}

export function failureOf(error: unknown): Failure | undefined {
  if (!(error instanceof Abandoned)) return error instanceof Failure ? error : undefined;
  const remedy = 'Check the load on the machine that runs Slipway, and its connection to Temporal. Then retry.';
  return new Failure('transient', {
    name: 'Abandoned',
    reason: `An attempt did not report back: ${error.message}`,
    remedy,
  });
}

/** Tries until the body succeeds, or fails in a way that waiting will not mend. */
async function tries<T>(
  step: Step,
  mode: Mode,
  backoffMs: number,
  body: () => Promise<T>,
  note: (problems: Problem[]) => void,
): Promise<T> {
  for (let failed = 0, abandoned = 0; ;) {
    step.attempts++;
    try {
      return await body();
    } catch (error) {
      const failure = failureOf(error);
      if (!failure) throw error;
      note(failure.problems);
      if (error instanceof Abandoned && ++abandoned < ABANDONED_TRIES) continue;
      step.problems = failure.problems;
      if (failure.kind !== 'transient' || ++failed === (mode === 'cleanup' ? 2 : TRIES)) throw failure;
      await sleep(backoffMs * 2 ** (failed - 1));
    }
  }
}

export async function runStep<T>(
  status: OperationStatus,
  { subject, phase, mode, backoffMs }: { subject?: Subject; phase: string; mode: Mode; backoffMs: number },
  body: (step: Step, index: number) => Promise<T>,
): Promise<T> {
  const interruptible = mode !== 'committed' && mode !== 'cleanup';
  if (interruptible) await (mode === 'begun' ? status.until(() => true) : status.safePoint());
  const where = { host: subject?.address, name: subject?.name, phase };
  const step: Step = { ...where, state: 'running', startedAt: Date.now(), attempts: 0, problems: [], changed: [] };
  const index = status.begin(step);
  const note = (problems: Problem[]) =>
    status.note({ type: 'failed', at: Date.now(), step: index, attempt: step.attempts, problems });
  const park = async () => {
    step.state = 'parked';
    status.note({ type: 'parked', at: Date.now(), step: index });
    await status.until(() => step.state !== 'parked');
    if (isSkipped(step)) throw new Skipped();
  };
  const attempt = () => {
    status.retried.delete(step);
    return body(step, index);
  };
  const inherited = status.inherited.find((each) => each.host === step.host && each.phase === phase);
  status.inherited = status.inherited.filter((each) => each !== inherited);
  try {
    if (inherited?.skipped) throw new Skipped();
    if (inherited) {
      note((step.problems = inherited.problems));
      await park();
    }
    for (;;) {
      const scope = new CancellationScope({ cancellable: interruptible });
      if (interruptible) status.interruptible.add(scope);
      try {
        const result = await scope.run(() => tries(step, mode, backoffMs, attempt, note));
        status.end(step, 'done');
        return result;
      } catch (error) {
        if (isCancellation(error)) throw status.stopping ?? new Cancelled();
        if (!(error instanceof Failure) || error.kind === 'held' || error.kind === 'outdated' || mode === 'cleanup')
          throw error;
        if (mode === 'decisive' && error.kind === 'refused') throw error;
      } finally {
        status.interruptible.delete(scope);
      }
      if (!status.retried.has(step)) await park();
    }
  } catch (error) {
    status.end(step, error instanceof Skipped ? 'skipped' : 'stopped');
    throw error;
  }
}

const isSkipped = (step: Step) => step.state === 'skipped';
