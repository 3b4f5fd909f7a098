// An operation's state as operators see and steer it.
import {
  type CancellationScope,
  condition,
  defineQuery,
  defineSignal,
  setHandler,
  upsertMemo,
} from '@temporalio/workflow';
import {
  type Command,
  type OperationState,
  PROGRESS,
  type Progress,
  STEER,
  type Step,
} from '../../cluster/operation.ts';

/** Unwinds the work on one host, after `skip`. */
export class Skipped extends Error {}
/** Unwinds all work, after `cancel`. */
export class Cancelled extends Error {}

export class Board {
  readonly progress: Progress;
  /** Why all work is being unwound. */
  stopping?: Error;
  paused = false;
  approvals = 0;
  /** Counts the commands and the waits that have ended: after each, much time may have passed. */
  standstills = 0;
  /** The running steps that may be cut short. */
  readonly interruptible = new Set<CancellationScope>();
  /** Sentences on what would be left if the operation stopped now. */
  leaves: () => string[] = () => [];
  /** The steps that are running or parked. */
  readonly #open = new Set<Step>();
  readonly #awaited = new Set<() => boolean>();
  #ended = false;

  constructor(progress: Progress) {
    this.progress = progress;
    setHandler(defineQuery<Progress>(PROGRESS), () => this.#report());
    setHandler(defineSignal<[Command]>(STEER), (command) => this.#obey(command));
    // It ends only with the workflow.
    this.#publish().catch(() => undefined);
  }

  begin(step: Step): number {
    this.#open.add(step);
    return this.progress.steps.push(step) - 1;
  }

  end(step: Step, state: Step['state']): void {
    this.#open.delete(step);
    Object.assign(step, { state, endedAt: Date.now() });
  }

  /** Throws when the operation stops. */
  async until(ready: () => boolean, timeoutMs?: number): Promise<void> {
    const over = () => this.stopping !== undefined || ready();
    if (!over()) {
      this.#awaited.add(over);
      await (timeoutMs === undefined ? condition(over) : condition(over, timeoutMs));
      this.#awaited.delete(over);
    }
    if (this.stopping) throw this.stopping;
  }

  /** Where `pause` and `cancel` take effect. */
  safePoint(): Promise<void> {
    return this.until(() => !this.paused);
  }

  async waitFor(waiting: NonNullable<Progress['waiting']>, ready: () => boolean): Promise<void> {
    this.progress.waiting = waiting;
    try {
      await this.until(ready, waiting.until === undefined ? undefined : Math.max(1, waiting.until - Date.now()));
    } finally {
      this.progress.waiting = undefined;
      this.standstills++;
    }
  }

  stop(reason: Error): void {
    this.stopping ??= reason;
    for (const scope of this.interruptible) scope.cancel();
  }

  isParked(address: string): boolean {
    return [...this.#open].some(({ host, state }) => host === address && state === 'parked');
  }

  /** Nothing runs, and nothing is about to. */
  isIdle(): boolean {
    if (this.stopping) return false;
    return ![...this.#open].some(({ state }) => state === 'running') && ![...this.#awaited].some((ready) => ready());
  }

  finish(state: OperationState): Progress {
    this.#ended = true;
    const left = state === 'done' || state === 'refused' ? [] : this.leaves();
    return Object.assign(this.progress, { state, endedAt: Date.now(), left: [...this.progress.left, ...left] });
  }

  #state(): OperationState {
    if (this.#ended) return this.progress.state;
    if (!this.isIdle()) return 'running';
    if (this.#open.size > 0) return 'parked';
    return this.paused || this.progress.waiting ? 'waiting' : 'running';
  }

  #report(): Progress {
    const state = this.#state();
    if (this.#ended) return this.progress;
    const waiting = this.paused
      ? { for: 'resume' as const, reason: 'The operation is paused.' }
      : this.progress.waiting;
    return {
      ...this.progress,
      state,
      waiting,
      left: [...this.progress.left, ...(state === 'running' ? [] : this.leaves())],
    };
  }

  /** Keeps the memo current, so that `status` needs no worker. */
  async #publish(): Promise<void> {
    const summary = () => {
      const state = this.#state();
      return `${state} ${this.paused} ${this.progress.waiting?.reason} ${state === 'parked' ? this.#open.size : 0}`;
    };
    for (let published = summary(); ; published = summary()) {
      await condition(() => !this.#ended && summary() !== published);
      upsertMemo({
        [PROGRESS]: { ...this.#report(), steps: this.progress.steps.filter(({ state }) => state !== 'done') },
      });
    }
  }

  #obey(command: Command): void {
    this.standstills++;
    if (command.command === 'retry' || command.command === 'skip') {
      for (const step of this.#open) {
        const named = command.hosts.length === 0 || (step.host !== undefined && command.hosts.includes(step.host));
        if (step.state !== 'parked' || !named) continue;
        if (command.command === 'retry') step.state = 'running';
        // Work on the cluster as a whole cannot be left out.
        else if (step.host !== undefined) step.state = 'skipped';
      }
    } else if (command.command === 'cancel') this.stop(new Cancelled());
    else if (command.command === 'approve') this.approvals++;
    else this.paused = command.command === 'pause';
  }
}
