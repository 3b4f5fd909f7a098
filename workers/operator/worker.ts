// The long-lived worker, which runs the detached operations of some clusters.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Host } from '../../access/host.ts';
import { type HostPool, hostPool } from '../../access/pool.ts';
import type { ActivityDeps } from '../../activities/runtime/run.ts';
import { login } from '../../audit/origin.ts';
import type { Env } from '../../cluster/env.ts';
import { rolloutIdOf } from '../../cluster/fleet.ts';
import { type OperationState, workflowIdOf } from '../../cluster/operation.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { Contact } from '../../cluster/site.ts';
import manifest from '../../package.json' with { type: 'json' };
import { sealingConverter } from '../codec/codec.ts';
import { existingKeyring, keyringText, sealingWith } from '../codec/keyring.ts';
import { homeOf } from '../home/home.ts';
import { useServer } from '../server/choose.ts';
import { TemporalConnection } from '../server/connection.ts';
import { describe, outcome } from '../server/workflow-run.ts';
import { workflowBundle } from './bundle.ts';
import type { WorkflowBundle } from './bundler.ts';
import { type Executor, startExecutor } from './executor.ts';
import { groupActivities } from './group-activities.ts';
import { workersQueue } from './queues.ts';
import { ServedFile } from './served-file.ts';
import { assertDistinct, ServedGroup } from './served-group.ts';
import { type Log, Telemetry } from './telemetry.ts';
import { keepUp, type Kept } from './upkeep.ts';

const LOOK_EVERY_MS = 2000;
/** For a large fleet. */
const LOOK_MS_PER_CLUSTER = 100;

export interface WorkerOptions {
  env: Env;
  /** Hosts to use in place of SSH, and the pace to match them. */
  hosts?: (contact: Contact) => Host;
  pollMs?: number;
  /** Of clusters and of fleets. */
  files: string[];
  /** Absent inside a command, which only lends a hand: it serves no metrics, and keeps no Schedule. */
  listen?: { host: string; port: number };
  /** How long running steps get to finish when it stops. */
  graceMs: number;
  log: Log;
  /** Stops it. */
  signal: AbortSignal;
}

async function openGroups({ files, log }: WorkerOptions): Promise<ServedGroup[]> {
  const groups = await Promise.all([...new Set(files)].map((path) => ServedGroup.open(path)));
  for (const group of groups) if (group.fleet) await group.reload(log);
  assertDistinct(groups.flatMap((group) => group.files));
  return groups;
}

class OperatorWorker {
  readonly #home: string;
  readonly #pool: HostPool;
  /** By task queue. */
  readonly #executors = new Map<string, Executor>();
  /** By run: how a closed one ended. */
  #endings = new Map<string, OperationState>();
  /** As of the last look. A cluster in two fleets is the first one's. */
  kept: Kept[] = [];
  readonly #stopping = new Set<Promise<void>>();

  constructor(
    readonly options: WorkerOptions,
    readonly groups: ServedGroup[],
    readonly bundle: WorkflowBundle,
    readonly telemetry: Telemetry,
    public link: TemporalConnection,
  ) {
    this.#home = homeOf(options.env);
    this.#pool = hostPool({ home: this.#home });
  }

  /** For each group it polls the queue of the sealing key, and those of work that is still open under an older key. */
  async look(): Promise<void> {
    await this.#reloadKeys();
    const { link, bundle } = this;
    const [wanted, endings, kept] = [new Set<string>(), new Map<string, OperationState>(), new Map<string, Kept>()];
    const [states, rollouts] = [[], []] as Parameters<Telemetry['operationsAre']>;
    for (const group of this.groups) {
      await group.reload(this.options.log);
      const { key: queueKey, fleet } = group;
      const taskQueue = workersQueue(queueKey, link.keyring[0].id, bundle);
      const stateOf = async (workflowId: string) => {
        const run = await describe(link, workflowId);
        if (!run?.progress) return undefined;
        if (run.open && run.taskQueue === workersQueue(queueKey, run.keyId, bundle))
          wanted.add(await this.#serve(group, run.keyId));
        if (run.open) return { state: run.progress.state };
        const state =
          this.#endings.get(run.runId) ??
          (await outcome(link, run, { ...run.progress, steps: [], problems: [] })).state;
        endings.set(run.runId, state);
        return { state, ended: run.runId };
      };
      const rollout = fleet && (await stateOf(rolloutIdOf(fleet.name)));
      if (rollout) rollouts.push({ fleet: fleet.name, state: rollout.state });
      for (const file of group.files) {
        const found = await stateOf(workflowIdOf(file.name));
        if (kept.has(file.name)) continue;
        if (found) states.push({ cluster: file.name, state: found.state });
        const lastOperation = found?.ended ?? this.kept.find((each) => each.file === file)?.lastOperation;
        kept.set(file.name, { file, queueKey, taskQueue, lastOperation });
      }
      // Last, since only the client's calls say which setting a server turns away.
      wanted.add(await this.#serve(group, link.keyring[0].id));
    }
    for (const taskQueue of this.#executors.keys()) if (!wanted.has(taskQueue)) this.#retire(taskQueue);
    [this.#endings, this.kept] = [endings, [...kept.values()]];
    this.telemetry.operationsAre(states, rollouts);
  }

  /** No executor starts after this. */
  async stop(): Promise<void> {
    await this.link.close();
    for (const taskQueue of this.#executors.keys()) this.#retire(taskQueue);
    await Promise.all(this.#stopping);
    await this.#pool.close();
  }

  /** Executors are replaced, so that none goes on accepting a key that was removed. */
  async #reloadKeys(): Promise<void> {
    const keyring = await existingKeyring(this.#home);
    const { link } = this;
    if (keyringText(keyring) === keyringText(link.keyring)) return;
    this.options.log('info', 'keys changed', { keys: keyring.map(({ id }) => id) });
    for (const taskQueue of this.#executors.keys()) this.#retire(taskQueue);
    this.link = new TemporalConnection(link.server, keyring, login());
    await link.close();
  }

  async #serve(group: ServedGroup, keyId: string): Promise<string> {
    const { link, bundle } = this;
    const { env, log, graceMs, signal } = this.options;
    const taskQueue = workersQueue(group.key, keyId, bundle);
    const failure = this.#executors.get(taskQueue)?.failure();
    if (failure) {
      this.#retire(taskQueue);
      throw new Error(`The executor for ${group.key} failed: ${messageOf(failure)}`);
    }
    if (this.#executors.has(taskQueue) || signal.aborted) return taskQueue;
    const executor = await startExecutor({
      server: link.server,
      taskQueue,
      identity: `${login()}:${process.pid}`,
      dataConverter: sealingConverter(sealingWith(link.keyring, keyId)),
      bundle,
      activities: groupActivities(group, {
        env,
        depsFor: this.depsFor,
        server: () => this.link.serverId(),
        reload: () => group.reload(log),
      }),
      observer: this.telemetry.observerFor(group.files.map(({ name }) => name)),
      log,
      graceMs,
    });
    this.#executors.set(taskQueue, executor);
    // Nothing has been polled for yet, and `stop` may have come and gone.
    if (this.options.signal.aborted) this.#retire(taskQueue);
    else
      log('info', 'serving', {
        ...(group.fleet ? { fleet: group.fleet.name } : { cluster: group.key }),
        key: keyId,
        taskQueue,
      });
    return taskQueue;
  }

  readonly depsFor = (file: ServedFile): ActivityDeps => {
    const { hosts = (contact: Contact) => this.#pool.host(contact), pollMs = 300 } = this.options;
    const host = (contact: Contact) => hosts(file.contactFor(contact));
    return { host, cache: join(this.#home, 'downloads'), pollMs, locate: file.locate, locateAddon: file.locateAddon };
  };

  #retire(taskQueue: string): void {
    const stopped = this.#executors.get(taskQueue)?.stop();
    this.#executors.delete(taskQueue);
    if (!stopped) return;
    this.#stopping.add(stopped);
    void stopped.finally(() => this.#stopping.delete(stopped));
  }
}

/** A refusal at the first look is a wrong setting, and is thrown. Every later fault is waited out. */
async function keepLooking(worker: OperatorWorker): Promise<void> {
  const { telemetry, options } = worker;
  const { log, signal } = options;
  for (let first = true; !signal.aborted; first = false) {
    const complaint = await worker.look().then(
      () => undefined,
      (error: unknown) => {
        if (first && error instanceof Failure && error.kind === 'refused') throw error;
        return messageOf(error);
      },
    );
    if (options.signal.aborted) return;
    if (complaint === undefined && telemetry.complaint !== undefined) log('info', 'healthy');
    if (complaint !== undefined && complaint !== telemetry.complaint) log('error', 'unhealthy', { reason: complaint });
    telemetry.complaint = complaint;
    await sleep(Math.max(LOOK_EVERY_MS, worker.kept.length * LOOK_MS_PER_CLUSTER), undefined, { signal }).catch(
      () => undefined,
    );
  }
}

/** Resolves once it has been told to stop and has done so. */
export async function runWorker(options: WorkerOptions): Promise<void> {
  const { env, log, signal, listen } = options;
  const groups = await openGroups(options);
  const [keyring, bundle] = await Promise.all([existingKeyring(homeOf(env)), workflowBundle()]);
  const telemetry = new Telemetry(log);
  const endpoint = listen && (await telemetry.listen(listen.host, listen.port));
  try {
    const server = await useServer(env);
    if (server.warning) log('warn', server.warning.reason, { remedy: server.warning.remedy });
    const worker = new OperatorWorker(
      options,
      groups,
      bundle,
      telemetry,
      new TemporalConnection(server, keyring, login()),
    );
    const temporal = { address: server.connection.address, namespace: server.namespace };
    log('info', 'started', { version: manifest.version, build: bundle.hash, url: endpoint?.url, temporal });
    const over = new AbortController();
    try {
      const told = new Promise((resolve) => signal.addEventListener('abort', resolve));
      const { vitals } = telemetry;
      const setup = { env, log, vitals, depsFor: worker.depsFor, clusters: () => worker.kept, link: () => worker.link };
      await Promise.race([keepLooking(worker), told, ...(listen ? [keepUp({ ...setup, signal: over.signal })] : [])]);
      log('info', 'stopping', { graceSeconds: options.graceMs / 1000 });
    } finally {
      over.abort();
      telemetry.complaint = 'It is stopping.';
      await worker.stop().finally(() => server.release());
    }
    log('info', 'stopped');
  } finally {
    endpoint?.close();
  }
}
