// A batch: a child workflow that does one host task on a few workers, with the same steps as the operation itself.
import {
  CancellationScope,
  getExternalWorkflowHandle,
  isCancellation,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { Input, OperationParams } from '../../cluster/inputs.ts';
import { firstProgress } from '../../cluster/operation.ts';
import { Failure, unforeseen } from '../../cluster/problem.ts';
import { type BatchInput, type BatchLimits, type BatchReport, ORDER, REPORT, whenSettled } from './batch-messages.ts';
import { bodyOf } from './host-task.ts';
import { inherit } from './inherit.ts';
import { Operation } from './operation.ts';
import { Cancelled, OperationStatus } from './status.ts';
import { takeTurns, turnOf } from './turns.ts';

/** The arguments are those of the host task that is named, as the operation sealed them. */
export async function batch(input: Input<OperationParams> & { batch: BatchInput<never> }): Promise<BatchReport> {
  const { batch } = input;
  const status = new OperationStatus(firstProgress(input));
  const op = new Operation(input, status, true);
  inherit(op);
  const { items, width, windows } = batch;
  const { workflowId, parent } = workflowInfo();
  const [active, done] = [new Set<string>(), new Set<string>()];
  const count = { started: 0, heard: 0, told: 0, allowance: 0 };

  function accept({ paused, stop, allowance }: BatchLimits): void {
    status.paused = paused;
    // Much time may have passed, so the next step asks whether the claim still holds.
    status.resumptions++;
    count.allowance = allowance;
    if (stop) status.stop(new Cancelled());
  }

  /** Nothing running is no rest by itself: a batch may be asked before its next host has begun. */
  const rests = () => status.isIdle() && (status.standing() !== 'running' || count.allowance < 0);

  const report = (): BatchReport => ({
    ...status.progress,
    steps: status.progress.steps.map((step) => ({ ...step })),
    from: workflowId,
    number: ++count.told,
    heard: count.heard,
    idle: rests(),
    queued: count.started < items.length,
    active: [...active],
    done: [...done],
    skipped: [...op.skipped],
    hosts: items.flatMap(({ host }) => op.hosts.get(host.address) ?? []),
    events: status.events.filter(({ type }) => type !== 'steered'),
  });

  /** Work that goes well is told only at the end, which is what keeps the operation's own history short. */
  async function tell(to: { workflowId: string; runId: string }): Promise<void> {
    const summary = () => `${rests()} ${count.heard} ${status.turns}`;
    for (let told = 'false 0 0'; ;) {
      const [now, news] = await whenSettled(() =>
        summary() === told || status.stopping || count.started - active.size === items.length
          ? undefined
          : ([summary(), report()] as const),
      );
      told = now;
      await getExternalWorkflowHandle(to.workflowId, to.runId).signal(REPORT, news);
    }
  }

  try {
    // Its input holds the epoch, so a copy of it that anyone else starts must do nothing.
    if (parent?.runId !== batch.parent) throw new Error('The batch was not started by its operation.');
    [op.epoch, op.stored] = [batch.epoch, batch.record];
    accept(batch);
    setHandler(ORDER, (order) => {
      if (!order || order.number <= count.heard) return;
      count.heard = order.number;
      accept(order);
      for (const command of order.commands) status.obey(command);
    });
    // It fails only when the operation is gone, and Temporal then ends this workflow too.
    CancellationScope.nonCancellable(() => tell(parent)).catch(() => undefined);

    const body = bodyOf(batch.hostTask);
    const turns = items.map(({ host, args }) =>
      turnOf(op, host, async () => {
        count.started++;
        active.add(host.address);
        await body(op, host, args).finally(() => active.delete(host.address));
        done.add(host.address);
      }),
    );
    await takeTurns(op, turns, { slots: width, maxFailures: () => count.allowance, windows });
    return report();
  } catch (error) {
    if (error instanceof Cancelled || isCancellation(error)) return { ...report(), state: 'cancelled' };
    if (error instanceof Failure) return { ...report(), failure: error.kind, problems: error.problems };
    return { ...report(), failure: 'outdated', problems: [unforeseen('Internal', error)] };
  }
}
