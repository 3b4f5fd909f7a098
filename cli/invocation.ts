import { setTimeout as sleep } from 'node:timers/promises';
import { finished, unfinished } from '../activities/runtime/uninterrupted.ts';
import type { ClientOptions, ClusterClient } from '../client/cluster.ts';
import type { FleetClient } from '../client/fleet/index.ts';
import { Failure, messageOf } from '../cluster/problem.ts';
import { shellWord } from '../cluster/shell-word.ts';
import { listOf } from '../cluster/words.ts';
import { Interrupted } from './exit.ts';
import { Output } from './output.ts';
import { STANDARD_OUTPUT } from './save.ts';

const CLOSE_PATIENCE_MS = 10_000;

export interface CommonFlags {
  file?: string;
  output?: string;
  /** Those that name a file to write. */
  out?: string;
  bundle?: string;
  newKey?: string;
}

/** One run of one command. */
export class Invocation {
  readonly output: Output;
  readonly file: string;
  /** From here on an interruption may leave an operation open. */
  operating = false;
  #client?: { close(): Promise<void> };

  constructor(
    readonly flags: CommonFlags,
    readonly signal: AbortSignal,
  ) {
    this.output = new Output(
      flags.output === 'json',
      [flags.out, flags.bundle, flags.newKey].includes(STANDARD_OUTPUT),
    );
    this.file = flags.file ?? 'cluster.yaml';
  }

  /** A command on the same cluster, ready to be pasted into a shell. */
  readonly spell = (...words: string[]): string => {
    const { file } = this.flags;
    return ['slipway', ...words, ...(file ? ['-f', file] : [])].map(shellWord).join(' ');
  };

  /** The client is closed when the command ends. */
  async open(): Promise<ClusterClient> {
    const { openCluster } = await import('../client/cluster.ts');
    const client = (this.#client = await openCluster(this.file, this.#options));
    this.output.warnOfFile(client.warnings);
    return client;
  }

  /** Undefined unless the file is a fleet's. */
  async openFleet(): Promise<FleetClient | undefined> {
    if (!(await import('../config/load.ts')).isFleetFile(this.file)) return undefined;
    const { FleetClient } = await import('../client/fleet/index.ts');
    return (this.#client = await FleetClient.open(this.file, this.#options));
  }

  get #options(): ClientOptions {
    return { env: process.env, warn: (problem) => this.output.warn([problem]) };
  }

  /** The last check before an operation is started or steered: abandoned work goes on until the program exits. */
  beginOperating(): void {
    if (this.signal.aborted) throw new Interrupted();
    this.operating = true;
  }

  unlessInterrupted<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.signal.addEventListener('abort', () => reject(new Interrupted()));
      work.then(resolve, reject);
    });
  }

  interruption(): Failure {
    const [reason, remedy] = this.operating
      ? [
          'The operation is still open.',
          `Carry on with \`${this.spell('resume')}\`, or end it with \`${this.spell('cancel')}\`.`,
        ]
      : ['No operation was started.', ''];
    return new Failure('transient', { name: 'Interrupted', reason, remedy });
  }

  /**
   * Waits for a restart that has begun, and only briefly for anything else: the outcome is already told, and the next
   * command clears up after this one. It does not fail.
   */
  async close(): Promise<void> {
    const closed = Promise.resolve(this.#client?.close()).catch((error: unknown) =>
      this.output.warn([{ name: 'Shutdown', reason: messageOf(error), remedy: '' }]),
    );
    do {
      await this.#finishRestarts();
      await Promise.race([closed, sleep(CLOSE_PATIENCE_MS, undefined, { ref: false })]);
    } while (unfinished().length > 0);
  }

  async #finishRestarts(): Promise<void> {
    if (unfinished().length === 0) return;
    const leave = 'Another Ctrl-C leaves at once; a stopped kubelet then starts again by itself.';
    this.output.note([`Waiting to finish ${listOf(unfinished())}. ${leave}`]);
    await finished();
  }
}

export interface ProposalFlags {
  yes?: boolean;
  takeOver?: boolean;
  waitForWindow?: boolean;
  detach?: boolean;
  reason?: string;
}
