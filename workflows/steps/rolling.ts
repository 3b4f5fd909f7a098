// The rollout policy: how many hosts change at once, when, and who must agree first.
import type { HostSpec, Rollout } from '../../cluster/spec.ts';
import { isBatched, lanesOf, turnsOf } from '../runtime/batching.ts';
import type { HostTask } from '../runtime/host-task.ts';
import type { Operation } from '../runtime/operation.ts';
import { takeTurns, turnOf } from '../runtime/turns.ts';
import { canaryOf } from './canary.ts';

export interface Group {
  title: string;
  hosts: HostSpec[];
  rollout: Rollout;
  /** The size of the whole pool, of which a percentage is taken. */
  size: number;
}

function slotsOf({ rollout: { maxUnavailable }, size }: Group): number {
  return typeof maxUnavailable === 'number'
    ? maxUnavailable
    : Math.max(1, Math.floor((size * parseFloat(maxUnavailable)) / 100));
}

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

/** The control plane changes one host at a time, and stops at the first that parks. */
export function controlPlaneGroup(op: Operation, hosts: HostSpec[], canary: number): Group {
  return {
    title: 'the control plane',
    hosts,
    size: hosts.length,
    rollout: { ...op.input.cluster.rollout, maxUnavailable: 1, maxFailures: 0, canary },
  };
}

/** Workers without a pool come first, then the pools in their order. */
export function workerGroups(op: Operation, hosts: HostSpec[]): Group[] {
  const { cluster } = op.input;
  return [{ name: undefined, rollout: cluster.rollout }, ...cluster.pools].map(({ name, rollout }) => {
    const belongs = ({ role, pool }: HostSpec) => role === 'worker' && pool === name;
    return {
      title: name ? `pool ${name}` : 'the workers',
      hosts: hosts.filter(belongs),
      rollout,
      size: cluster.hosts.filter(belongs).length,
    };
  });
}
