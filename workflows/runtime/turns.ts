// Starting work a few at a time. A turn is one host's, or one batch's.
import { windowAt } from '../../cluster/gates/window.ts';
import type { ChangeWindow } from '../../cluster/spec.ts';
import type { Operation } from './operation.ts';
import type { Subject } from './step.ts';

export interface Turn {
  hosts: Subject[];
  /** `allowance` is how many of its own hosts may be parked while it starts more. Below 0 it starts none. */
  take(allowance: () => number): Promise<void>;
  /** Whether it fills a slot. */
  isBusy(parked: Set<string>): boolean;
}

export interface Limits {
  slots: number;
  maxFailures(): number;
  windows: ChangeWindow[];
  /** Awaited, once all earlier turns have ended, before any that follows this many hosts. */
  gate?: { after: number; pass(): Promise<void> };
}

/** Returns when the operation is not paused and a change window is open. */
export async function mayDisrupt(op: Operation, windows: ChangeWindow[]): Promise<void> {
  for (;;) {
    await op.status.safePoint();
    const window = windowAt(windows, Date.now());
    if (window.open) return;
    const reason = `The next change window opens at ${new Date(window.opensAt).toISOString()}.`;
    await op.status.waitFor({ for: 'window', reason, until: window.opensAt }, () => false);
  }
}

export function turnOf(op: Operation, host: Subject, work: () => Promise<unknown>): Turn {
  return { hosts: [host], take: () => op.forHost(host, work), isBusy: (parked) => !parked.has(host.address) };
}

/** A parked host counts against `maxFailures`, and frees its slot. A skipped one counts against neither. */
export async function takeTurns(op: Operation, turns: Turn[], limits: Limits): Promise<void> {
  const { status } = op;
  const { slots, windows, gate } = limits;
  const active = new Set<Turn>();
  const owners = new Map(turns.flatMap((turn) => turn.hosts.map(({ address }) => [address, turn])));
  const taken: Promise<void>[] = [];

  /** What the other turns leave to this one. A retry can make them fill every slot again. */
  function allowanceOf(turn: Turn): number {
    const parked = status.parked();
    const others = [...active].filter((each) => each !== turn);
    if (others.filter((each) => each.isBusy(parked)).length >= slots) return -1;
    const failures = [...parked]
      .map((address) => owners.get(address))
      .filter((each) => each && each !== turn && active.has(each)).length;
    return Math.max(-1, Math.min(turn.hosts.length, limits.maxFailures() - failures));
  }

  async function launch(): Promise<void> {
    let started = 0;
    for (const turn of turns) {
      if (started === gate?.after) await status.until(() => active.size === 0).then(() => gate.pass());
      const hasRoom = () => allowanceOf(turn) >= 0;
      do {
        await status.until(hasRoom);
        await mayDisrupt(op, windows);
      } while (!hasRoom());
      started += turn.hosts.length;
      active.add(turn);
      // The operation is stopped if this fails, and the last `together` then says why.
      taken.push(
        op
          .together([turn.take(() => allowanceOf(turn))])
          .catch(() => undefined)
          .finally(() => active.delete(turn)),
      );
    }
  }

  await op.together([launch()]).finally(() => op.together(taken));
}
