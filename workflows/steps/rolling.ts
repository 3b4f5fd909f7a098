// The rollout policy: how many hosts change at once, when, and who must agree first.
import { type Group, slotsOf } from '../../cluster/rollout.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { isBatched, lanesOf, turnsOf } from '../runtime/batching.ts';
import type { HostTask } from '../runtime/host-task.ts';
import type { Operation } from '../runtime/operation.ts';
import { takeTurns, turnOf } from '../runtime/turns.ts';
import { canaryOf } from './canary.ts';

/** Only a host task can go to batches. A plain function runs in the operation's own history, whatever the size. */
export async function rolling(
  op: Operation,
  group: Group,
  change: HostTask | ((host: HostSpec) => Promise<void>),
): Promise<void> {
  const { maxFailures, windows } = group.rollout;
  const due = group.hosts.filter(({ address }) => !op.skipped.has(address));
  const canary = await canaryOf(op, group.title, due, group.rollout.canary);
  const parts = [canary?.due ?? [], due.filter((host) => !canary?.due.includes(host))];
  const hosts = parts.flat();
  const gate = canary && { after: canary.due.length, pass: canary.awaitApproval };
  const limits = { slots: slotsOf(group), maxFailures: () => maxFailures, windows, gate };
  if (typeof change === 'function' || !hosts.some((host) => isBatched(op, host))) {
    const work = (host: HostSpec) => (typeof change === 'function' ? change(host) : change.run(op, host));
    return takeTurns(
      op,
      hosts.map((host) => turnOf(op, host, () => work(host))),
      limits,
    );
  }
  const { lanes, width } = lanesOf(op, limits.slots);
  return takeTurns(
    op,
    parts.flatMap((part) => turnsOf(op, part, change, width, windows)),
    { ...limits, slots: lanes },
  );
}
