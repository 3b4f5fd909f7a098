// The faults of a chaos run, and their seeded schedule.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LabHost } from '../lab/index.ts';
import { eventually } from './eventually.ts';
import { onEach } from './hosts.ts';
import type { Trial } from './trial.ts';

/** A number from 0 up to 1 that depends only on the words. */
export const chance = (...words: (string | number)[]) =>
  createHash('sha256').update(words.join(' ')).digest().readUInt32BE() / 2 ** 32;

/** Each returns once the fault is over, and says what it hit. `luck` is from 0 up to 1. */
export const FAULTS = {
  async 'kill Slipway'({ operator }: Trial) {
    await operator.killCommands();
    return 'the running command';
  },
  async 'kill Temporal'({ operator }: Trial) {
    // After a fault just before this one, the command may still be starting it.
    await eventually(async () => assert(await operator.killServer(), 'No server runs.'), { seconds: 30, everyMs: 100 });
    return 'the embedded server';
  },
  async 'delete the home'({ operator }: Trial) {
    await operator.forgetHome();
    return 'the command, the server and their state';
  },
  async 'cut SSH'({ hosts }: Trial) {
    await onEach(hosts, (host) => host.cutSsh());
    return 'all hosts';
  },
  async reboot(_: Trial, victim: LabHost) {
    await victim.reboot();
    return victim.name;
  },
  async partition(_: Trial, victim: LabHost, luck: number) {
    const seconds = 3 + Math.floor(luck * 10);
    await victim.partition();
    await sleep(seconds * 1000);
    await victim.heal();
    return `${victim.name} for ${seconds} s`;
  },
};

export type FaultKind = keyof typeof FAULTS;

export interface Fault {
  kind: FaultKind;
  /** It is due once this many distinct steps have begun, and then `delayMs` have passed. */
  step: number;
  delayMs: number;
  luck: number;
}

/** One fault in each equal share of the steps. No kind comes again before all the others have come. */
export function schedule(seed: string, count: number, steps: number): Fault[] {
  const kinds = Object.keys(FAULTS) as FaultKind[];
  const deck = Array.from({ length: Math.ceil(count / kinds.length) }, (_, deal) =>
    kinds.toSorted((a, b) => chance(seed, deal, a) - chance(seed, deal, b)),
  ).flat();
  return deck.slice(0, count).map((kind, index) => ({
    kind,
    step: 1 + Math.floor((steps * (index + chance(seed, index, 'step'))) / count),
    delayMs: Math.floor(chance(seed, index, 'delay') * 800),
    luck: chance(seed, index, 'luck'),
  }));
}
