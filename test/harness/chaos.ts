// An operation under faults, finished by the same command, `retry` and `approve` alone.
//
// The seed fixes the kinds of fault, their order and the step at which each is due. What the cluster is doing at that
// instant still varies from run to run.
//
// Two etcd members down at once must be Slipway's doing, never the test's. So a reboot or a partition hits either a
// worker, or the one control-plane host that is being changed, and that only while every other member is up. Slipway
// has more to do on that host before it may touch the next, so it cannot have judged the quorum for the next before
// the fault. Any sample with two members down therefore fails the run, with no allowance for faults. A restore stops
// every member by design, so there a fault hits any host.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT } from '../../cli/exit.ts';
import type { LabHost } from '../lab/index.ts';
import type { Command } from './command.ts';
import { eventually } from './eventually.ts';
import { type Fault, type FaultKind, FAULTS, schedule } from './faults.ts';
import { assertConverged } from './health.ts';
import { assertDataAndQuorum, type Monitor, monitored, type Report } from './monitor.ts';
import type { Trial } from './trial.ts';

/** How often a command may stop short after one fault. */
const STOPS_PER_FAULT = 2;

export interface Drill {
  /** The command, which is given `--yes`. */
  args: string[];
  /** A few less than it has on three control-plane hosts and two workers, so that every fault comes due. */
  steps: number;
  /** The phases in which a control-plane host is being changed. */
  changing?: RegExp;
  joining?: LabHost;
  /** The exit code that ends the drill. */
  until?: number;
}

export interface ChaosOptions {
  seed: string;
  faults: number;
  /** Called once, between faults, when the first control-plane host has the new API server. */
  whenHalfUpgraded?: () => Promise<void>;
}

export interface ChaosReport extends Report {
  /** Those that were injected while the operation was open. */
  faults: FaultKind[];
}

class ChaosRun {
  readonly #injected: FaultKind[] = [];
  readonly #commands: Command[] = [];
  #command: Command;
  #stopsLeft = 0;

  constructor(
    private readonly trial: Trial,
    private readonly drill: Drill,
    private readonly monitor?: Monitor,
  ) {
    this.#command = this.#start();
  }

  async finish({ seed, faults, whenHalfUpgraded }: ChaosOptions): Promise<FaultKind[]> {
    this.trial.log.say(`${this.#command.title}, under ${faults} faults, seed ${seed}.`);
    const pending = schedule(seed, faults, this.drill.steps);
    let interlude = whenHalfUpgraded;
    for (;;) {
      const events = this.#commands.flatMap((command) => command.events);
      const begun = new Set(events.map(({ who, phase }) => `${who} ${phase}`)).size;
      const [fault] = pending;
      if (!this.#command.running) {
        if ((await this.#command.ended) === (this.drill.until ?? EXIT.done)) break;
        await this.#goOn();
      } else if (this.#command.events.length === 0) {
        await sleep(50);
      } else if (interlude && events.some(({ who, phase }) => who === 'n2' && phase === 'certs')) {
        await interlude();
        interlude = undefined;
      } else if (fault && begun >= fault.step) {
        await sleep(fault.delayMs);
        if (await this.#inject(fault)) pending.shift();
      } else await sleep(50);
    }
    assert(!interlude, 'The cluster was never seen half-upgraded.');
    return this.#injected;
  }

  #start(steering?: string): Command {
    const takeOver = this.#injected.includes('delete the home') ? ['--take-over'] : [];
    const command = this.trial.operator.start(...(steering ? [steering] : [...this.drill.args, '--yes', ...takeOver]));
    this.#commands.push(command);
    return command;
  }

  async #goOn(): Promise<void> {
    const code = await this.#command.ended;
    // With no fault left to blame, this throws with the command's output.
    if (code !== EXIT.waiting && this.#stopsLeft-- === 0) await this.#command.exits(0);
    this.#command = this.#start({ [EXIT.parked]: 'retry', [EXIT.waiting]: 'approve' }[code]);
  }

  /** False if no step is under way, as while the operation ends. */
  async #inject({ kind, luck }: Fault): Promise<boolean> {
    const open = this.#command.openSteps().filter(({ phase }) => phase !== 'release');
    if (!this.#command.running || open.length === 0) return sleep(50, false);
    const during = open.map(({ who, phase }) => `${who} ${phase}`).join(', ');
    this.trial.log.write(`Injecting: ${kind}`);
    const hit = await FAULTS[kind](this.trial, this.#victim(luck), luck);
    this.#injected.push(kind);
    this.#stopsLeft = STOPS_PER_FAULT + (this.#command.running ? 0 : 1);
    this.trial.log.say(`Fault ${this.#injected.length}: ${kind} (${hit}) during ${during}`);
    return true;
  }

  #victim(luck: number): LabHost {
    const { controlPlane, workers, hosts } = this.trial;
    const open = this.#command.openSteps();
    const busy = (host: LabHost, phases = /./) =>
      open.some(({ who, phase }) => who === host.name && phases.test(phase));
    const among = (some: LabHost[]) => some.find((host) => busy(host)) ?? some[Math.floor(luck * some.length)];
    const down = this.monitor?.down();
    if (!down) return among(hosts);
    const { joining, changing = /^$/ } = this.drill;
    const host = joining ?? controlPlane.find((each) => down.includes(each.address) || busy(each, changing));
    return host && down.every((address) => address === host.address) ? host : among(workers);
  }
}

/** With nothing watching, for an operation that stops the cluster. Gives the faults that came while it was open. */
export function underFaults(trial: Trial, drill: Drill, options: ChaosOptions): Promise<FaultKind[]> {
  return new ChaosRun(trial, drill).finish(options);
}

export async function underFaultsAndLoad(trial: Trial, drill: Drill, options: ChaosOptions): Promise<ChaosReport> {
  let faults: FaultKind[] = [];
  const work = async (monitor: Monitor) => (faults = await new ChaosRun(trial, drill, monitor).finish(options));
  const report = await monitored(trial, work, drill.joining);
  assertDataAndQuorum(report);
  return { ...report, faults };
}

/** A host that was rebooted after its last step may still be coming up. */
export const assertConverges = (trial: Trial) => eventually(() => assertConverged(trial), { seconds: 90 });

export async function chaoticUpgrade(trial: Trial, version: string, options: ChaosOptions): Promise<ChaosReport> {
  trial.version = version;
  await trial.writeFile();
  const drill = { args: ['apply'], steps: 40, changing: /^(control-plane|kubelet-start)$/ };
  const report = await underFaultsAndLoad(trial, drill, options);
  await assertConverges(trial);
  return report;
}
