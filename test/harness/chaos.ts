// An upgrade or a control-plane join under faults, finished by `apply` and `retry` alone.
//
// The seed fixes the kinds of fault, their order and the step at which each is due. What the cluster is doing at that
// instant still varies from run to run.
//
// Two etcd members down at once must be Slipway's doing, never the test's. So a reboot or a partition hits either a
// worker, or the one control-plane host that is being changed, and that only while every other member is up. Slipway
// has more to do on that host before it may touch the next, so it cannot have judged the quorum for the next before
// the fault. Any sample with two members down therefore fails the run, with no allowance for faults.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LabHost } from '../lab/index.ts';
import type { Command } from './command.ts';
import { eventually } from './eventually.ts';
import { type Fault, type FaultKind, FAULTS, schedule } from './faults.ts';
import { assertConverged } from './health.ts';
import { assertDataAndQuorum, type Monitor, monitored, type Report } from './monitor.ts';
import type { Trial } from './trial.ts';

/** A few less than each operation has on three control-plane hosts and two workers, so that every fault comes due. */
const STEPS = { upgrade: 40, join: 12 };
/** The phases that restart a control-plane host's components. */
const CHANGING = ['control-plane', 'kubelet-start'];
/** How often a command may stop short after one fault. */
const STOPS_PER_FAULT = 2;
const PARKED = 3;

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
  readonly injected: FaultKind[] = [];
  readonly #commands: Command[] = [];
  #command: Command;
  #stopsLeft = 0;

  constructor(
    private readonly trial: Trial,
    private readonly monitor: Monitor,
    private readonly joining?: LabHost,
  ) {
    this.#command = this.#start('apply');
  }

  async finish(faults: Fault[], whenHalfUpgraded?: () => Promise<void>): Promise<void> {
    const pending = [...faults];
    let interlude = whenHalfUpgraded;
    for (;;) {
      const events = this.#commands.flatMap((command) => command.events);
      const begun = new Set(events.map(({ who, phase }) => `${who} ${phase}`)).size;
      const [fault] = pending;
      if (!this.#command.running) {
        if ((await this.#command.ended) === 0) break;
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
  }

  #start(verb: 'apply' | 'retry'): Command {
    const { operator } = this.trial;
    const flags =
      verb === 'retry' ? [] : ['--yes', ...(this.injected.includes('delete the home') ? ['--take-over'] : [])];
    const command = operator.start(verb, ...flags);
    this.#commands.push(command);
    return command;
  }

  async #goOn(): Promise<void> {
    const code = await this.#command.ended;
    // With no fault left to blame, this throws with the command's output.
    if (this.#stopsLeft-- === 0) await this.#command.exits(0);
    this.#command = this.#start(code === PARKED ? 'retry' : 'apply');
  }

  /** False if no step is under way, as while the operation ends. */
  async #inject({ kind, luck }: Fault): Promise<boolean> {
    const open = this.#command.openSteps().filter(({ phase }) => phase !== 'release');
    if (!this.#command.running || open.length === 0) return sleep(50, false);
    const during = open.map(({ who, phase }) => `${who} ${phase}`).join(', ');
    this.trial.log.write(`Injecting: ${kind}`);
    const hit = await FAULTS[kind](this.trial, this.#victim(luck), luck);
    this.injected.push(kind);
    this.#stopsLeft = STOPS_PER_FAULT + (this.#command.running ? 0 : 1);
    this.trial.log.say(`Fault ${this.injected.length}: ${kind} (${hit}) during ${during}`);
    return true;
  }

  #victim(luck: number): LabHost {
    const { controlPlane, workers } = this.trial;
    const open = this.#command.openSteps();
    const busy = (host: LabHost, phases?: string[]) =>
      open.some(({ who, phase }) => who === host.name && (phases?.includes(phase) ?? true));
    const changing = this.joining ?? controlPlane.find((host) => busy(host, CHANGING));
    if (changing && this.monitor.down().every((address) => address === changing.address)) return changing;
    const worker = workers.find((host) => busy(host)) ?? workers[Math.floor(luck * workers.length)];
    assert(worker, 'A chaos run needs a worker.');
    return worker;
  }
}

async function underFaults(trial: Trial, options: ChaosOptions, joining?: LabHost): Promise<ChaosReport> {
  const faults = schedule(options.seed, options.faults, joining ? STEPS.join : STEPS.upgrade);
  let injected: FaultKind[] = [];
  await trial.writeFile();
  const work = async (monitor: Monitor) => {
    const run = new ChaosRun(trial, monitor, joining);
    await run.finish(faults, options.whenHalfUpgraded);
    injected = run.injected;
  };
  const report = await monitored(trial, work, joining);
  assertDataAndQuorum(report);
  // A host that was rebooted after its last step may still be coming up.
  await eventually(() => assertConverged(trial), { seconds: 60 });
  return { ...report, faults: injected };
}

export function chaoticUpgrade(trial: Trial, version: string, options: ChaosOptions): Promise<ChaosReport> {
  trial.log.say(`Upgrading to ${version} under ${options.faults} faults, seed ${options.seed}.`);
  trial.version = version;
  return underFaults(trial, options);
}

export function chaoticJoin(trial: Trial, host: LabHost, options: ChaosOptions): Promise<ChaosReport> {
  trial.log.say(`Joining ${host.name} to the control plane under ${options.faults} faults, seed ${options.seed}.`);
  trial.controlPlane = [...trial.controlPlane, host];
  return underFaults(trial, options, host);
}
