// An operation's state as operators see and steer it.
import {
  type CancellationScope,
  condition,
  defineQuery,
  defineSignal,
  setHandler,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import type { OperationEvent, Steering } from '../../cluster/audit.ts';
import type { ParkedStep } from '../../cluster/hand-over.ts';
import {
  isNamed,
  type OperationState,
  PROGRESS,
  type Progress,
  SEARCH_ATTRIBUTES,
  type Signal,
  STEER,
  type Step,
} from '../../cluster/operation.ts';
import { abridged } from './abridge.ts';
import type { BatchReport } from './batch-messages.ts';

/** Unwinds the work on one host, after `skip`. */
export class Skipped extends Error {}
/** Unwinds all work, after `cancel`. */
export class Cancelled extends Error {}

/** A child workflow that works on some of the hosts. */
export interface Batch {
  hosts: { address: string }[];
  waiting: Progress['waiting'];
  isIdle(): boolean;
  obey(command: Steering): void;
  hear(report: BatchReport): void;
}

/** A search attribute that the server lacks would stop the workflow, so only one that it started with is set. */
function indexAs(state: OperationState): void {
  const key = { name: SEARCH_ATTRIBUTES.state, type: 'KEYWORD' } as const;
  const now = workflowInfo().typedSearchAttributes.get(key);
  if (now !== undefined && now !== state) upsertSearchAttributes([{ key, value: state }]);
}

export class OperationStatus {
  readonly progress: Progress;
  /** Why all work is being unwound. */
  stopping?: Error;
  paused = false;
  approvals = 0;
  /** Counts the commands and the waits that have ended: after each, much time may have passed. */
  resumptions = 0;
  /** The running steps that may be cut short. */
  readonly interruptible = new Set<CancellationScope>();
  /** The steps that were told to `retry` during an attempt. Its failure may be older than the repair, so it parks none. */
  readonly retried = new WeakSet<Step>();
  /** Sentences on what would be left if the operation stopped now. */
  leaves: () => string[] = () => [];
  /** For the audit trail: what Progress forgets. */
  readonly events: OperationEvent[] = [];
  /** Counts the events that are written to the trail at once: all but failed attempts. */
  turns = 0;
  /** A command exits when the operation comes to rest, so it counts as running until the trail says why it rests. */
  recording = () => false;
  /** And until its alert is out. */
  announcing = () => false;
  /** The open ones, by workflow id. */
  readonly batches = new Map<string, Batch>();
  batchCount = 0;
  /** Steps that were parked when the operation was handed over. Each begins as it was left, or as it has been told to. */
  inherited: (ParkedStep & { skipped: boolean })[] = [];
  /** The operation was handed over with `approve`. */
  approvedAhead = false;
  /** The steps that are running or parked. */
  readonly #open = new Set<Step>();
  readonly #awaited = new Set<() => boolean>();
  #ended = false;
  /** A wait that is over is cleared only some awaits later, and must not be reported meanwhile. */
  #waitIsOver = () => false;

  constructor(progress: Progress) {
    this.progress = progress;
    setHandler(defineQuery<Progress>(PROGRESS), () => this.#report());
  }

  /** Takes the operator's commands and keeps the memo. A batch leaves both to its operation. */
  open(): void {
    const obeyed = new Set<string>();
    setHandler(defineSignal<[Signal | undefined]>(STEER), (signal) => {
      if (signal?.run !== workflowInfo().runId || obeyed.has(signal.nonce)) return;
      obeyed.add(signal.nonce);
      this.obey(signal);
    });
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

  /** Takes in a batch's step, as a new one or in place of that at `index`. */
  mirror(news: Step, index = this.progress.steps.length): number {
    const known = this.progress.steps[index];
    if (known) this.#open.delete(known);
    const step: Step = { ...news, batched: true };
    if (step.endedAt === undefined) this.#open.add(step);
    this.progress.steps[index] = step;
    return index;
  }

  /** For a step whose batch is gone. */
  cutOff(index: number): void {
    const step = this.progress.steps[index];
    if (step && this.#open.has(step)) this.end(step, 'stopped');
  }

  note(event: OperationEvent): void {
    this.events.push(event);
    if (event.type !== 'failed') this.turns++;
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

  async waitFor(waiting: NonNullable<Progress['waiting']>, ready: () => boolean, timed = true): Promise<void> {
    [this.progress.waiting, this.#waitIsOver] = [waiting, ready];
    if (!ready()) this.note({ type: 'waiting', at: Date.now(), for: waiting.for, reason: waiting.reason });
    try {
      await this.until(
        ready,
        waiting.until === undefined || !timed ? undefined : Math.max(1, waiting.until - Date.now()),
      );
    } finally {
      [this.progress.waiting, this.#waitIsOver] = [undefined, () => false];
      this.resumptions++;
    }
  }

  stop(reason: Error): void {
    this.stopping ??= reason;
    for (const scope of this.interruptible) scope.cancel();
  }

  /** Addresses. */
  parked(): Set<string> {
    return new Set(
      [...this.#open].flatMap(({ host, state }) => (host !== undefined && state === 'parked' ? host : [])),
    );
  }

  /** Nothing runs, and nothing is about to. */
  isIdle(): boolean {
    if (this.stopping) return false;
    for (const { state } of this.#open) if (state === 'running') return false;
    return [...this.batches.values()].every((batch) => batch.isIdle()) && ![...this.#awaited].some((ready) => ready());
  }

  leftBy(ending: OperationState): string[] {
    return ending === 'done' || ending === 'refused' ? [] : this.leaves();
  }

  finish(state: OperationState): Progress {
    this.#ended = true;
    indexAs(state);
    const left = this.leftBy(state);
    Object.assign(this.progress, { state, endedAt: Date.now(), left: [...this.progress.left, ...left] });
    return this.#report();
  }

  #state(): OperationState {
    if (this.#ended) return this.progress.state;
    return this.recording() || this.announcing() ? 'running' : this.standing();
  }

  /** The state of the work itself. */
  standing(): OperationState {
    if (!this.isIdle()) return 'running';
    if (this.#open.size > 0) return 'parked';
    return this.waiting() ? 'waiting' : 'running';
  }

  waiting(): Progress['waiting'] {
    if (this.paused) return { for: 'resume', reason: 'The operation is paused.' };
    const own = this.#waitIsOver() ? undefined : this.progress.waiting;
    return own ?? [...this.batches.values()].find(({ waiting }) => waiting)?.waiting;
  }

  #report(): Progress {
    if (this.#ended) return abridged(this.progress, new Set());
    const state = this.#state();
    const working = [...this.batches].filter(([, batch]) => !batch.isIdle());
    const progress = {
      ...this.progress,
      state,
      waiting: this.waiting(),
      left: [...this.progress.left, ...(state === 'running' ? [] : this.leaves())],
      ...(working.length > 0 && { batches: working.map(([id]) => id) }),
    };
    return abridged(progress, new Set(working.flatMap(([, { hosts }]) => hosts.map(({ address }) => address))));
  }

  /** Keeps the memo current, so that `status` needs no worker. */
  async #publish(): Promise<void> {
    const summary = () => {
      const state = this.#state();
      return `${state} ${this.waiting()?.reason} ${state === 'parked' ? this.#open.size : 0}`;
    };
    for (let published = summary(); ; published = summary()) {
      await condition(() => !this.#ended && summary() !== published);
      const { steps, batches, ...rest } = this.#report();
      indexAs(rest.state);
      upsertMemo({ [PROGRESS]: { ...rest, steps: steps.filter(({ state }) => state !== 'done') } });
    }
  }

  obey(command: Steering): void {
    const moved = new Set<string>();
    this.resumptions++;
    if (command.command === 'retry' || command.command === 'skip') {
      for (const step of this.#open) {
        if (!isNamed(step, command.hosts)) continue;
        if (command.command === 'retry') this.retried.add(step);
        if (step.state !== 'parked') continue;
        if (command.command === 'retry') step.state = 'running';
        // Work on the cluster as a whole cannot be left out.
        else if (step.host !== undefined) step.state = 'skipped';
        if (step.host !== undefined) moved.add(step.host);
      }
    } else if (command.command === 'cancel') this.stop(new Cancelled());
    else if (command.command === 'approve') this.approvals++;
    else this.paused = command.command === 'pause';
    for (const batch of this.batches.values()) batch.obey(command);
    const { actor, reason } = command;
    this.note({ type: 'steered', at: Date.now(), command: command.command, hosts: [...moved], actor, reason });
  }
}
