// One cluster, as the console watches and steers it.
import { stat } from 'node:fs/promises';
import type { ClientOptions, ClusterClient } from '../client/cluster.ts';
import type { KnownCluster } from '../client/known.ts';
import { openKnown, overviewOf, unknownOverview } from '../client/overview.ts';
import { problemsOf } from '../client/problems.ts';
import type { Actor, OperationRecord } from '../cluster/audit.ts';
import { isOpen, type Progress, type Step } from '../cluster/operation.ts';
import { refusal } from '../cluster/problem.ts';
import type { ClusterView, Steering } from './api.ts';
import { Cached } from './cached.ts';
import { Runner } from './runner.ts';

/** The hosts are read at most this often, and again when the operation's state changes. */
const HOSTS_EVERY_MS = 30_000;
const TEMPORAL_EVERY_MS = 500;

type Standing = Omit<ClusterView, 'name' | 'overview'>;

export class Station {
  readonly known: KnownCluster;
  readonly #options: ClientOptions;
  readonly #runner: Runner;
  #reader?: { version: string; client: Promise<ClusterClient> };
  #seen?: Progress;

  readonly #overview = new Cached(HOSTS_EVERY_MS, () =>
    this.#client()
      .then((client) => overviewOf(client, this.known.file))
      .catch((error: unknown) => unknownOverview(this.known, error)),
  );
  readonly #history = new Cached(HOSTS_EVERY_MS, async () => (await this.#client()).history());
  readonly #standing = new Cached(TEMPORAL_EVERY_MS, () =>
    this.#look().catch((error: unknown): Standing => ({ interrupted: false, problems: problemsOf(error) })),
  );

  constructor(known: KnownCluster, options: ClientOptions) {
    this.known = known;
    this.#options = options;
    this.#runner = new Runner(() => openKnown(known, options));
  }

  /** Waits for no host and no server. */
  async view(): Promise<ClusterView> {
    const [overview, standing] = await Promise.all([this.#overview.latest(), this.#standing.latest()]);
    return { name: this.known.name, overview, interrupted: false, problems: [], ...standing };
  }

  history(): Promise<OperationRecord[]> {
    return this.#history.fresh();
  }

  async steer({ operation, ...command }: Steering, actor: Actor): Promise<void> {
    const client = await this.#client();
    const open = await client.current();
    if (open?.id !== operation || !isOpen(open.state)) {
      const reason = `Operation ${operation} is no longer open.`;
      throw refusal('NoOperation', reason, 'Look at the cluster again.');
    }
    // Nobody can tell a change window to open: all that such an operation needs is to be run.
    if (command.command !== 'resume' || open.waiting?.for !== 'window') await client.steer({ ...command, actor });
    this.#runner.attend(operation);
    this.#standing.expire();
    this.#history.expire();
  }

  async close(): Promise<void> {
    await Promise.all([this.#runner.stop(), this.#release()]);
  }

  async #look(): Promise<Standing> {
    const found = await (await this.#client()).observe();
    if (!found) return { interrupted: false, problems: [] };
    const { progress, live } = found;
    if (this.#seen && (this.#seen.id !== progress.id || this.#seen.state !== progress.state)) {
      this.#overview.expire();
      this.#history.expire();
    }
    const unattended = isOpen(progress.state) && !live;
    const operation = unattended ? withDone(await this.#runner.completed(progress), this.#seen) : progress;
    this.#seen = operation;
    const problems = unattended ? this.#runner.problemsWith(progress.id) : [];
    return { operation, interrupted: unattended && hasWork(progress) && !this.#runner.busy, problems };
  }

  /** Opened anew when the file changes. */
  async #client(): Promise<ClusterClient> {
    const file = await stat(this.known.file).catch(() => undefined);
    const version = `${file?.ino} ${file?.ctimeMs}`;
    if (this.#reader?.version !== version) {
      this.#release().catch(() => undefined);
      const reader = (this.#reader = { version, client: openKnown(this.known, this.#options) });
      // The fault may be in a patch, whose repair does not change this file.
      reader.client.catch(() => (reader.version = ''));
    }
    return this.#reader.client;
  }

  async #release(): Promise<void> {
    const client = await this.#reader?.client.catch(() => undefined);
    await client?.close();
  }
}

/** The memo leaves out finished steps. Those that were seen earlier stay on the screen. */
function withDone(progress: Progress, earlier?: Progress): Progress {
  const isDone = ({ state }: Step) => state === 'done';
  if (earlier?.id !== progress.id || progress.steps.some(isDone)) return progress;
  const steps = [...earlier.steps.filter(isDone), ...progress.steps];
  return { ...progress, steps: steps.sort((a, b) => a.startedAt - b.startedAt) };
}

/** A change window opens only for an operation that something runs. */
function hasWork({ state, waiting }: Progress): boolean {
  return state === 'running' || (state === 'waiting' && waiting?.for === 'window');
}
