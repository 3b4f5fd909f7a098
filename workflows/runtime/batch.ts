// A batch: a child workflow that does one chore on a few workers, with the same steps as the operation itself.
import {
  CancellationScope,
  getExternalWorkflowHandle,
  isCancellation,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { Failure, unforeseen } from '../../cluster/problem.ts';
import { ACCOUNT, type Account, type Assignment, ORDER, type Terms, whenSettled } from './batch-messages.ts';
import { bodyOf } from './host-task.ts';
import type { Operation } from './operation.ts';
import { Cancelled } from './status.ts';
import { takeTurns, turnOf } from './turns.ts';

/** The arguments are those of the chore that is named, as the operation sealed them. */
export async function runBatch(op: Operation, assignment: Assignment<never>): Promise<Account> {
  const { board } = op;
  const { items, width, windows } = assignment;
  const { workflowId, parent } = workflowInfo();
  const [active, done] = [new Set<string>(), new Set<string>()];
  const count = { started: 0, heard: 0, told: 0, allowance: 0 };

  function accept({ paused, stop, allowance }: Terms): void {
    board.paused = paused;
    // Much time may have passed, so the next step asks whether the claim still holds.
    board.standstills++;
    count.allowance = allowance;
    if (stop) board.stop(new Cancelled());
  }

  /** Nothing running is no rest by itself: a batch may be asked before its next host has begun. */
  const rests = () => board.isIdle() && (board.standing() !== 'running' || count.allowance < 0);

  const account = (): Account => ({
    ...board.progress,
    steps: board.progress.steps.map((step) => ({ ...step })),
    from: workflowId,
    number: ++count.told,
    heard: count.heard,
    idle: rests(),
    queued: count.started < items.length,
    active: [...active],
    done: [...done],
    skipped: [...op.skipped],
    hosts: items.flatMap(({ host }) => op.hosts.get(host.address) ?? []),
    happenings: board.happenings.filter(({ type }) => type !== 'steered'),
  });

  /** Work that goes well is told only at the end, which is what keeps the operation's own history short. */
  async function tell(to: { workflowId: string; runId: string }): Promise<void> {
    const summary = () => `${rests()} ${count.heard} ${board.turns}`;
    for (let told = 'false 0 0'; ;) {
      const [now, news] = await whenSettled(() =>
        summary() === told || board.stopping || count.started - active.size === items.length
          ? undefined
          : ([summary(), account()] as const),
      );
      told = now;
      await getExternalWorkflowHandle(to.workflowId, to.runId).signal(ACCOUNT, news);
    }
  }

  try {
    // Its input holds the epoch, so a copy of it that anyone else starts must do nothing.
    if (parent?.runId !== assignment.parent) throw new Error('The batch was not started by its operation.');
    [op.epoch, op.stored] = [assignment.epoch, assignment.record];
    accept(assignment);
    setHandler(ORDER, (order) => {
      if (!order || order.number <= count.heard) return;
      count.heard = order.number;
      accept(order);
      for (const command of order.commands) board.obey(command);
    });
    // It fails only when the operation is gone, and Temporal then ends this workflow too.
    CancellationScope.nonCancellable(() => tell(parent)).catch(() => undefined);

    const body = bodyOf(assignment.chore);
    const turns = items.map(({ host, args }) =>
      turnOf(op, host, async () => {
        count.started++;
        active.add(host.address);
        await body(op, host, args).finally(() => active.delete(host.address));
        done.add(host.address);
      }),
    );
    await takeTurns(op, turns, { slots: width, maxFailures: () => count.allowance, windows });
    return account();
  } catch (error) {
    if (error instanceof Cancelled || isCancellation(error)) return { ...account(), state: 'cancelled' };
    if (error instanceof Failure) return { ...account(), failure: error.kind, problems: error.problems };
    return { ...account(), failure: 'outdated', problems: [unforeseen('Internal', error)] };
  }
}
