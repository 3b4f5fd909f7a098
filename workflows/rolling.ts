// The rollout policy: how many hosts change at once, when, and who must agree first.
import { windowAt } from '../cluster/gates/window.ts';
import type { ChangeWindow, HostSpec, Rollout } from '../cluster/spec.ts';
import type { Operation } from './engine/operation.ts';
import { listOf } from './work.ts';

export interface Group {
  title: string;
  hosts: HostSpec[];
  rollout: Rollout;
  /** The size of the whole pool, of which a percentage is taken. */
  size: number;
}

/** Returns when the operation is not paused and a change window is open. */
export async function mayDisrupt(op: Operation, windows: ChangeWindow[]): Promise<void> {
  for (;;) {
    await op.board.safePoint();
    const window = windowAt(windows, Date.now());
    if (window.open) return;
    const reason = `The next change window opens at ${new Date(window.opensAt).toISOString()}.`;
    await op.board.waitFor({ for: 'window', reason, until: window.opensAt }, () => false);
  }
}

function slotsOf({ rollout: { maxUnavailable }, size }: Group): number {
  return typeof maxUnavailable === 'number'
    ? maxUnavailable
    : Math.max(1, Math.floor((size * parseFloat(maxUnavailable)) / 100));
}

/** A parked host counts against `maxFailures`, and frees its slot. A skipped one counts against neither. */
export async function rolling(op: Operation, group: Group, change: (host: HostSpec) => Promise<void>): Promise<void> {
  const { board } = op;
  const { canary, maxFailures, windows } = group.rollout;
  const hosts = group.hosts.filter(({ address }) => !op.skipped.has(address));
  const active = new Set<string>();
  const changes: Promise<void>[] = [];
  const hasRoom = () => {
    const parked = [...active].filter((address) => board.isParked(address)).length;
    return parked <= maxFailures && active.size - parked < slotsOf(group);
  };

  async function approval(): Promise<void> {
    await board.until(() => active.size === 0);
    const names = hosts.slice(0, canary).map(({ address }) => op.hosts.get(address)?.node.name ?? address);
    const reason = `The canary of ${group.title} has had its turn (${listOf(names)}); ${hosts.length - canary} more to go.`;
    const given = board.approvals;
    await board.waitFor({ for: 'approval', reason }, () => board.approvals > given);
  }

  async function launch(): Promise<void> {
    for (const [index, host] of hosts.entries()) {
      if (index > 0 && index === canary) await approval();
      do {
        await board.until(hasRoom);
        await mayDisrupt(op, windows);
      } while (!hasRoom());
      active.add(host.address);
      // `forHost` has stopped the operation if this fails, and `together` then says why.
      changes.push(
        op
          .forHost(host, () => change(host))
          .catch(() => undefined)
          .finally(() => active.delete(host.address)),
      );
    }
  }

  await op.together([launch()]).finally(() => op.together(changes));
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
