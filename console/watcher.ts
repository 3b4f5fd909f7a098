// One cluster, as the console watches and steers it.
import { stat } from 'node:fs/promises';
import { planToKeep } from '../audit/origin.ts';
import type { ClientOptions, ClusterClient } from '../client/cluster.ts';
import type { KnownCluster } from '../client/known.ts';
import { openKnown, overviewOf, unknownOverview } from '../client/overview.ts';
import { problemsOf } from '../client/problems.ts';
import type { Actor, OperationRecord } from '../cluster/audit.ts';
import { EVERYTHING } from '../cluster/intent.ts';
import { canonical } from '../cluster/json.ts';
import { isOpen, type Progress, type Step } from '../cluster/operation.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import { claimOnHosts } from '../inspect/operation-on-hosts.ts';
import type { ClusterView, Proposed, Start, Steering } from './api.ts';
import { Cached } from './cached.ts';
import { Runner } from './runner.ts';

/** The hosts are read at most this often, and again when the operation's state changes. */
const HOSTS_EVERY_MS = 30_000;
const TEMPORAL_EVERY_MS = 500;
/** An older reading is not shown. Each allows for the next to take long, as it does when hosts are silent. */
const [HOSTS_VALID_MS, TEMPORAL_VALID_MS] = [90_000, 4000];

type Standing = Omit<ClusterView, 'name' | 'overview'>;

const SILENT: Problem = {
  name: 'Operation',
  reason: 'Temporal has not answered for some seconds, so the operation is unknown.',
  remedy: 'Check the server. The console keeps asking.',
};

export class ClusterWatcher {
  readonly known: KnownCluster;
  readonly #options: ClientOptions;
  readonly #runner: Runner;
  #reader?: { version: string; client: Promise<ClusterClient> };
  #seen?: Progress;
  readonly #sending = new Map<string, Promise<void>>();

  readonly #overview = new Cached(HOSTS_EVERY_MS, () =>
    this.#client()
      .then((client) => overviewOf(client, this.known.file))
      .catch((error: unknown) => unknownOverview(this.known, error)),
  );
  readonly #history = new Cached(HOSTS_EVERY_MS, async () => {
    const trail = await (await this.#client()).trail();
    const { problems, warnings } = trail.verify();
    return { records: trail.records(), damage: [...problems, ...warnings] };
  });
  readonly #standing = new Cached(TEMPORAL_EVERY_MS, () =>
    this.#look().catch((error: unknown): Standing => ({
      known: false,
      interrupted: false,
      problems: problemsOf(error),
    })),
  );

  constructor(known: KnownCluster, options: ClientOptions) {
    this.known = known;
    this.#options = options;
    this.#runner = new Runner(() => openKnown(known, options));
  }

  /** Waits for no host and no server. */
  async view(): Promise<ClusterView> {
    const { name } = this.known;
    const broken = await this.#client().then(
      () => undefined,
      (error: unknown) => unknownOverview(this.known, error),
    );
    if (broken) return { name, overview: broken, known: false, interrupted: false, problems: [] };
    const [overview, own] = await Promise.all([
      this.#overview.recent(HOSTS_VALID_MS),
      this.#standing.recent(TEMPORAL_VALID_MS),
    ]);
    const { elsewhere } = overview ?? {};
    if (elsewhere && elsewhere.startedAt > (own?.operation?.startedAt ?? 0))
      return { name, overview, operation: elsewhere, known: true, interrupted: false, problems: own?.problems ?? [] };
    if (!own) return { name, overview, known: false, interrupted: false, problems: this.#seen ? [SILENT] : [] };
    // Until the hosts have told, one may be open on another Temporal server.
    const isOpenHere = own.operation !== undefined && isOpen(own.operation.state);
    return {
      name,
      overview,
      ...own,
      known: own.known && (isOpenHere || (overview !== undefined && overview.health !== 'unknown')),
    };
  }

  history(): Promise<{ records: OperationRecord[]; damage: Problem[] }> {
    return this.#history.fresh();
  }

  /** A second click on a button finds the first still on its way, and is that same request. */
  steer(steering: Steering, actor: Actor): Promise<void> {
    const key = canonical([steering, actor]);
    const sent = this.#sending.get(key) ?? this.#steer(steering, actor).finally(() => this.#sending.delete(key));
    this.#sending.set(key, sent);
    return sent;
  }

  async #steer({ operation, ...command }: Steering, actor: Actor): Promise<void> {
    const client = await this.#client();
    const open = await client.current();
    const isOwn = open?.id === operation && isOpen(open.state);
    if (!isOwn && (await claimOnHosts(client))?.operation !== operation)
      throw refusal('NoOperation', `Operation ${operation} is no longer open.`, 'Look at the cluster again.');
    // Nobody can tell a change window to open: all that such an operation needs is to be run.
    const awaitsWindow = isOwn && command.command === 'resume' && open.waiting?.until !== undefined;
    if (!isOwn || !(await (await client.connect()).steersOpen()))
      await this.#runner.begin((own) => own.steer({ ...command, actor }));
    else {
      if (!awaitsWindow) await client.steer({ ...command, actor });
      this.#runner.attend(operation);
    }
    for (const reading of [this.#standing, this.#history, this.#overview]) reading.expire();
  }

  async plan(): Promise<Proposed> {
    const client = await openKnown(this.known, this.#options);
    const { plan, empty } = await client.proposeApply(EVERYTHING, { readOnly: true }).finally(() => client.close());
    return { digest: plan.digest, plans: empty ? [] : [planToKeep(plan)], problems: [] };
  }

  /** It is left to a worker if there is one. */
  async start({ digest, reason }: Start, actor: Actor): Promise<void> {
    if (this.#runner.busy && this.#seen?.state === 'running')
      throw refusal('Held', `Operation ${this.#seen.id} is running on this cluster.`, 'Wait for it, or cancel it.');
    await this.#runner.begin(async (client) => {
      const proposal = await client.proposeApply(EVERYTHING, { detach: true }).catch((error: unknown) => {
        if (error instanceof Failure && error.problems[0]?.name === 'NoWorker') return client.proposeApply(EVERYTHING);
        throw error;
      });
      if (proposal.plan.digest !== digest || proposal.empty) throw stalePlan();
      await proposal.start({ actor, reason, confirmation: 'prompt' });
    });
    for (const reading of [this.#standing, this.#history, this.#overview]) reading.expire();
  }

  async close(): Promise<void> {
    await Promise.all([this.#runner.stop(), this.#release()]);
  }

  async #look(): Promise<Standing> {
    const found = await (await this.#client()).observe();
    if (!found) return { known: true, interrupted: false, problems: [] };
    const { progress, live } = found;
    if (this.#seen && (this.#seen.id !== progress.id || this.#seen.state !== progress.state)) {
      this.#overview.expire();
      this.#history.expire();
    }
    const unattended = isOpen(progress.state) && !live;
    const operation = unattended ? withDone(await this.#runner.completed(progress), this.#seen) : progress;
    this.#seen = operation;
    const problems = unattended ? this.#runner.problemsWith(progress.id) : [];
    return { known: true, operation, interrupted: unattended && hasWork(progress) && !this.#runner.busy, problems };
  }

  /** Opened anew when the file changes. */
  async #client(): Promise<ClusterClient> {
    const file = await stat(this.known.file).catch(() => undefined);
    const version = `${file?.ino} ${file?.ctimeMs}`;
    if (this.#reader?.version !== version) {
      this.#release().catch(() => undefined);
      if (this.#reader) this.#overview.expire();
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
  return state === 'running' || (state === 'waiting' && waiting?.until !== undefined);
}

export function stalePlan(): Failure {
  const reason = 'The file or the cluster has changed since this plan was made, so nothing was started.';
  return refusal('StalePlan', reason, 'Plan again, and read it once more.');
}
