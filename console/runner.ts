// The console as an executor. Each turn has a client of its own, as a command would, and turns never overlap.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ClusterClient } from '../client/cluster.ts';
import { problemsOf } from '../client/problems.ts';
import { isOpen, type Progress } from '../cluster/operation.ts';
import type { Problem } from '../cluster/problem.ts';

const WATCH_EVERY_MS = 1000;

/** Tells one rest of an operation from the next. */
const restOf = ({ id, state, waiting, steps }: Progress) =>
  JSON.stringify([id, state, waiting, steps.filter((step) => step.state !== 'done')]);

export class Runner {
  readonly #open: () => Promise<ClusterClient>;
  readonly #stopping = new AbortController();
  #turns: Promise<void> = Promise.resolve();
  #waiting = 0;
  #failed?: { operation: string; problems: Problem[] };
  #rest?: { key: string; whole: Progress };

  constructor(open: () => Promise<ClusterClient>) {
    this.#open = open;
  }

  get busy(): boolean {
    return this.#waiting > 0;
  }

  problemsWith(operation: string): Problem[] {
    return this.#failed?.operation === operation ? this.#failed.problems : [];
  }

  /** Sees the operation through to its next rest: by watching another executor while there is one, else by running it. */
  attend(operation: string): void {
    const { signal } = this.#stopping;
    this.#failed = undefined;
    this.#turn(async (client) => {
      for (;;) {
        const found = await client.observe();
        if (found?.progress.id !== operation || !isOpen(found.progress.state) || signal.aborted) return;
        if (!found.live) break;
        if (found.progress.state !== 'running') return;
        await sleep(WATCH_EVERY_MS);
      }
      await this.#run(client);
    }).catch((error: unknown) => (this.#failed = { operation, problems: problemsOf(error) }));
  }

  /** Resolves once `start` has begun an operation, and then sees that through to its next rest. */
  begin(start: (client: ClusterClient) => Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#turn(async (client) => {
        await start(client);
        resolve();
        const id = (await client.current())?.id ?? '';
        await this.#run(client).catch(
          (error: unknown) => (this.#failed = { operation: id, problems: problemsOf(error) }),
        );
      }).then(resolve, reject);
    });
  }

  async #run(client: ClusterClient): Promise<void> {
    const whole = await client.follow(() => undefined, { signal: this.#stopping.signal, waitForWindow: true });
    this.#rest = { key: restOf(whole), whole };
  }

  /**
   * Only a worker can tell an open operation's finished steps. For one that waits for a person, a worker is started
   * once, just to ask. Any other is left alone: looking at it must not set it going.
   */
  async completed(progress: Progress): Promise<Progress> {
    const key = restOf(progress);
    if (this.#rest?.key === key) return this.#rest.whole;
    if (this.busy || progress.state === 'running' || progress.waiting?.until !== undefined) return progress;
    const rest = (this.#rest = { key, whole: progress });
    await this.#turn(async (client) => {
      const answered = new AbortController();
      const whole = await client.follow(() => answered.abort(), {
        onSilence: () => answered.abort(),
        signal: AbortSignal.any([answered.signal, this.#stopping.signal]),
      });
      if (whole.id === progress.id) rest.whole = whole;
      // Another home's operation cannot be asked, and is shown as far as its memo goes.
    }).catch(() => undefined);
    return rest.whole;
  }

  /** An operation that it was running stays open. */
  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#turns;
  }

  #turn(work: (client: ClusterClient) => Promise<void>): Promise<void> {
    this.#waiting++;
    const turn = this.#turns
      .then(async () => {
        if (this.#stopping.signal.aborted) return;
        const client = await this.#open();
        await work(client).finally(() => client.close());
      })
      .finally(() => this.#waiting--);
    this.#turns = turn.catch(() => undefined);
    return turn;
  }
}
