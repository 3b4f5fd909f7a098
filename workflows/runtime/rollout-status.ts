// A rollout's state as operators see and steer it. It passes their commands on to the clusters' operations.
import {
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  setHandler,
  upsertMemo,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow';
import type { Note } from '../../cluster/audit.ts';
import {
  clustersIn,
  type ClusterTurn,
  type ConfirmedCluster,
  type ConfirmedWave,
  firstRolloutProgress,
  type OperationStanding,
  type RolloutCommand,
  type RolloutInput,
  type RolloutProgress,
  STANDING,
  turnsMovedBy,
  type WaveProgress,
} from '../../cluster/fleet.ts';
import { type Command, PROGRESS, type Progress, STEER, workflowIdOf } from '../../cluster/operation.ts';
import { Cancelled } from './status.ts';

export interface Turn extends ConfirmedCluster {
  progress: ClusterTurn;
  /** That of its operation, while one is open. */
  run?: string;
  reports: number;
  /** What was said of this one cluster, or of all. Its operation is told as soon as there is one. */
  paused?: RolloutCommand;
  cancelled?: RolloutCommand;
  /** Said of the whole fleet during its trial, and passed on when its lane is free. */
  approved?: RolloutCommand;
}

export interface Wave extends Omit<ConfirmedWave, 'clusters'> {
  progress: WaveProgress;
  turns: Turn[];
  approver?: Note;
  /** It had work when its turn came. */
  changed?: boolean;
}

/** Undefined unless the cluster waits for the time of a trial to pass. */
export function trialEndOf({ progress: { state, waiting }, approved }: Turn): number | undefined {
  if (state !== 'waiting' || !waiting?.trial || waiting.until === undefined) return undefined;
  return approved ? 0 : waiting.until;
}

export class RolloutStatus {
  readonly input: RolloutInput;
  readonly progress: RolloutProgress;
  readonly waves: Wave[];
  paused = false;
  cancelled = false;
  /** Set while a wave waits for its approval. */
  approver?: Note | null;
  #waiting?: Progress['waiting'];
  #ended = false;
  readonly #turns: Map<string, Turn>;

  constructor(input: RolloutInput) {
    this.input = input;
    this.progress = firstRolloutProgress(input);
    const progressOf = new Map(clustersIn(this.progress).map((each) => [each.name, each]));
    this.waves = input.waves.flatMap(({ clusters, ...wave }, index) => {
      const turns = clusters.flatMap((cluster) => {
        const progress = progressOf.get(cluster.name);
        return progress ? [{ ...cluster, progress, reports: 0 }] : [];
      });
      const progress = this.progress.waves[index];
      return progress ? [{ ...wave, progress, turns }] : [];
    });
    this.#turns = new Map(this.waves.flatMap(({ turns }) => turns).map((turn) => [turn.name, turn]));
    const { runId } = workflowInfo();
    const obeyed = new Set<string>();
    setHandler(defineSignal<[(RolloutCommand & { run: string; nonce: string }) | undefined]>(STEER), (signal) => {
      if (signal?.run !== runId || obeyed.has(signal.nonce)) return;
      obeyed.add((this.progress.obeyed = signal.nonce));
      this.#obey(signal);
    });
    setHandler(defineSignal<[OperationStanding | undefined]>(STANDING), (standing) => {
      if (standing?.run === runId) this.#hear(standing);
    });
    // It ends only with the workflow.
    this.#publish().catch(() => undefined);
  }

  /** Throws when the rollout is cancelled. */
  async until(ready: () => boolean, deadline?: number): Promise<void> {
    const over = () => this.cancelled || ready();
    await (deadline === undefined ? condition(over) : condition(over, Math.max(1, deadline - Date.now())));
    if (this.cancelled) throw new Cancelled();
  }

  async waitFor(waiting: NonNullable<Progress['waiting']>, ready: () => boolean): Promise<void> {
    this.#waiting = waiting;
    await this.until(ready, waiting.until).finally(() => (this.#waiting = undefined));
  }

  commit(turn: Turn): void {
    const said = turn.approved ?? { command: 'approve', reason: 'The time of the trial is over.' };
    turn.approved = undefined;
    this.#obey({ ...said, clusters: [turn.name] });
  }

  finish(): RolloutProgress {
    this.#ended = true;
    const skipped = clustersIn(this.progress).some(({ state }) => state === 'skipped');
    const state = this.cancelled ? 'cancelled' : skipped ? 'incomplete' : 'done';
    const last = { ...this.progress, state, endedAt: Date.now() } as const;
    upsertMemo({ [PROGRESS]: last });
    return last;
  }

  #obey(said: RolloutCommand): void {
    const { command, clusters, actor, reason } = said;
    if (clusters.length === 0) {
      if (command === 'cancel') this.cancelled = true;
      if (command === 'pause' || command === 'resume') this.paused = command === 'pause';
      if (command === 'approve' && this.approver === null) return void (this.approver = { actor, reason });
    }
    for (const { name } of turnsMovedBy(said, this.progress)) {
      const turn = this.#turns.get(name);
      if (!turn) continue;
      const { progress } = turn;
      if (command === 'approve' && clusters.length === 0 && trialEndOf(turn) !== undefined) {
        turn.approved = said;
        continue;
      }
      if (command === 'pause' || command === 'resume') turn.paused = command === 'pause' ? said : undefined;
      if (command === 'cancel' || command === 'skip') turn.cancelled = said;
      // An operation that is told anything says again how it stands.
      if (turn.run !== undefined || command === 'retry')
        Object.assign(progress, { state: 'running', problems: [], waiting: undefined });
      else if (command === 'skip') Object.assign(progress, { state: 'skipped', waiting: undefined });
      this.#pass(turn, said);
    }
  }

  #pass({ name, run }: Turn, { command, actor, reason }: RolloutCommand): void {
    if (run === undefined) return;
    const own: Command =
      command === 'retry' ? { command, hosts: [] } : { command: command === 'skip' ? 'cancel' : command };
    // One that has just ended is heard of through its request.
    getExternalWorkflowHandle(workflowIdOf(name), run)
      .signal(STEER, { ...own, actor, reason, run, nonce: uuid4() })
      .catch(() => undefined);
  }

  #hear({ cluster, ownRun, number, id, state, waiting, problems }: OperationStanding): void {
    const turn = this.#turns.get(cluster);
    const isFirst = turn?.reports === 0 && turn.progress.state === 'running' && turn.progress.operation !== id;
    if (!turn || (!isFirst && (turn.run !== ownRun || number <= turn.reports))) return;
    Object.assign(turn, { run: ownRun, reports: number });
    Object.assign(turn.progress, { operation: id, state, waiting, problems });
    const owed = turn.cancelled ?? turn.paused;
    if (isFirst && owed) this.#pass(turn, owed);
  }

  #report(): RolloutProgress {
    const turns = clustersIn(this.progress);
    const some = (state: ClusterTurn['state']) => turns.some((turn) => turn.state === state);
    const own = turns.find(({ state }) => state === 'waiting');
    const waiting = this.paused
      ? ({ for: 'resume', reason: 'The rollout is paused.' } as const)
      : (this.#waiting ?? (own?.waiting && { ...own.waiting, reason: `${own.name}: ${own.waiting.reason}` }));
    const state =
      some('running') || this.cancelled ? 'running' : some('parked') ? 'parked' : waiting ? 'waiting' : 'running';
    return { ...this.progress, state, waiting };
  }

  async #publish(): Promise<void> {
    for (let published = ''; ;) {
      await condition(() => !this.#ended && JSON.stringify(this.#report()) !== published);
      published = JSON.stringify(this.#report());
      upsertMemo({ [PROGRESS]: this.#report() });
    }
  }
}
