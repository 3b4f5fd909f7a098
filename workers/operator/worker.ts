// The long-lived worker, which runs the detached operations of some clusters.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Host } from '../../access/host.ts';
import { type HostPool, hostPool } from '../../access/pool.ts';
import { createActivities } from '../../activities/index.ts';
import { login } from '../../audit/origin.ts';
import type { Env } from '../../cluster/env.ts';
import { workflowIdOf } from '../../cluster/operation.ts';
import type { Needs } from '../../cluster/probe.ts';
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
import { workersQueue } from './queues.ts';
import { ServedFile } from './served-file.ts';
import { type Log, Telemetry } from './telemetry.ts';
import { unattendedActivities } from './unattended.ts';

const LOOK_EVERY_MS = 2000;

export interface WorkerOptions {
  env: Env;
  /** Hosts to use in place of SSH, and the pace to match them. */
  hosts?: (contact: Contact) => Host;
  pollMs?: number;
  files: string[];
  listen: { host: string; port: number };
  /** How long running steps get to finish when it stops. */
  graceMs: number;
  log: Log;
  /** Stops it. */
  signal: AbortSignal;
}

async function openFiles(paths: string[]): Promise<ServedFile[]> {
  const files = await Promise.all([...new Set(paths)].map((path) => ServedFile.open(path)));
  for (const file of files) {
    const twin = files.find((other) => other !== file && other.name === file.name);
    if (!twin) continue;
    const reason = `${file.path} and ${twin.path} both describe cluster ${file.name}.`;
    throw new Failure('refused', { name: 'SameCluster', reason, remedy: 'Give only one of them.' });
  }
  return files;
}

class OperatorWorker {
  readonly #home: string;
  readonly #pool: HostPool;
  /** By task queue. */
  readonly #executors = new Map<string, Executor>();
  readonly #stopping = new Set<Promise<void>>();

  constructor(
    readonly options: WorkerOptions,
    readonly files: ServedFile[],
    readonly bundle: WorkflowBundle,
    readonly telemetry: Telemetry,
    public link: TemporalConnection,
  ) {
    this.#home = homeOf(options.env);
    this.#pool = hostPool({ home: this.#home });
  }

  /** For each cluster it polls the queue of the sealing key, and that of an operation still open under an older key. */
  async look(): Promise<void> {
    await this.#reloadKeys();
    const { link, bundle } = this;
    const wanted = new Set<string>();
    const states = [];
    for (const file of this.files) {
      await this.#reload(file);
      const cluster = file.name;
      const run = await describe(link, workflowIdOf(cluster));
      const keyIds = [link.keyring[0].id];
      if (run?.progress) {
        states.push({ cluster, state: (run.open ? run.progress : await outcome(link, run, run.progress)).state });
        if (run.open && run.taskQueue === workersQueue(cluster, run.keyId, bundle)) keyIds.push(run.keyId);
      }
      for (const keyId of keyIds) wanted.add(await this.#serve(file, keyId));
    }
    for (const taskQueue of this.#executors.keys()) if (!wanted.has(taskQueue)) this.#retire(taskQueue);
    this.telemetry.operationsAre(states);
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

  async #reload(file: ServedFile): Promise<void> {
    const fields = { cluster: file.name, file: file.path };
    try {
      if (await file.reload()) this.options.log('info', 'file changed', fields);
    } catch (error) {
      this.options.log('error', 'file ignored', { ...fields, reason: messageOf(error) });
    }
  }

  async #serve(file: ServedFile, keyId: string): Promise<string> {
    const { link, bundle } = this;
    const { log, graceMs, signal } = this.options;
    const taskQueue = workersQueue(file.name, keyId, bundle);
    const failure = this.#executors.get(taskQueue)?.failure();
    if (failure) {
      this.#retire(taskQueue);
      throw new Error(`The executor for cluster ${file.name} failed: ${messageOf(failure)}`);
    }
    if (this.#executors.has(taskQueue) || signal.aborted) return taskQueue;
    const executor = await startExecutor({
      server: link.server,
      taskQueue,
      identity: `${login()}:${process.pid}`,
      dataConverter: sealingConverter(sealingWith(link.keyring, keyId)),
      bundle,
      activities: this.#activitiesFor(file),
      observer: this.telemetry.observerFor(file.name),
      log,
      graceMs,
    });
    this.#executors.set(taskQueue, executor);
    // Nothing has been polled for yet, and `stop` may have come and gone.
    if (this.options.signal.aborted) this.#retire(taskQueue);
    else log('info', 'serving', { cluster: file.name, key: keyId, taskQueue });
    return taskQueue;
  }

  #activitiesFor(file: ServedFile): object {
    const { hosts = (contact: Contact) => this.#pool.host(contact), pollMs = 300 } = this.options;
    const cache = join(this.#home, 'downloads');
    const host = (contact: Contact) => hosts(file.contactFor(contact));
    const checkNeeds = async (needs: Needs) => {
      await this.#reload(file);
      return file.lacks(needs, cache);
    };
    const deps = { host, cache, pollMs, locate: file.locate, locateAddon: file.locateAddon };
    const unattended = unattendedActivities(file, deps, this.options.env, () => this.link.serverId());
    return { ...createActivities(deps), ...unattended, checkNeeds };
  }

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
    await sleep(LOOK_EVERY_MS, undefined, { signal }).catch(() => undefined);
  }
}

/** Resolves once it has been told to stop and has done so. */
export async function runWorker(options: WorkerOptions): Promise<void> {
  const { env, log, signal, listen } = options;
  const files = await openFiles(options.files);
  const [keyring, bundle] = await Promise.all([existingKeyring(homeOf(env)), workflowBundle()]);
  const telemetry = new Telemetry(log);
  const endpoint = await telemetry.listen(listen.host, listen.port);
  try {
    const server = await useServer(env);
    if (server.warning) log('warn', server.warning.reason, { remedy: server.warning.remedy });
    const worker = new OperatorWorker(
      options,
      files,
      bundle,
      telemetry,
      new TemporalConnection(server, keyring, login()),
    );
    const temporal = { address: server.connection.address, namespace: server.namespace };
    log('info', 'started', { version: manifest.version, build: bundle.hash, url: endpoint.url, temporal });
    try {
      const told = new Promise((resolve) => signal.addEventListener('abort', resolve));
      await Promise.race([keepLooking(worker), told]);
      log('info', 'stopping', { graceSeconds: options.graceMs / 1000 });
    } finally {
      telemetry.complaint = 'It is stopping.';
      await worker.stop().finally(() => server.release());
    }
    log('info', 'stopped');
  } finally {
    endpoint.close();
  }
}
