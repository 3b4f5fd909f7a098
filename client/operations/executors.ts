// Which command may run an operation, and whether one is running it now.
import { realpath } from 'node:fs/promises';
import { join } from 'node:path';
import manifest from '../../package.json' with { type: 'json' };
import { sealingConverter } from '../../workers/codec/codec.ts';
import { sealingWith } from '../../workers/codec/keyring.ts';
import { homeId, privateFolder } from '../../workers/home/home.ts';
import { announce, othersPresent, type Presence } from '../../workers/home/presence.ts';
import { workflowBundle } from '../../workers/operator/bundle.ts';
import type { WorkflowBundle } from '../../workers/operator/bundler.ts';
import type { Executor } from '../../workers/operator/executor.ts';
import { digest, workersQueue } from '../../workers/operator/queues.ts';
import { executorFailure, type TemporalConnection } from '../../workers/server/connection.ts';
import { queueKeyFor } from '../../workers/server/schedules.ts';
import type { WorkflowRun } from '../../workers/server/workflow-run.ts';
import type { Runner } from './follow.ts';

export interface ExecutorSetup {
  cluster: string;
  home: string;
  serverId: string;
  activities: object;
  bundle?: WorkflowBundle;
}

/** This command's executor, and the others of its home. It serves one task queue at a time. */
export class Executors {
  readonly #temporal: TemporalConnection;
  readonly #setup: ExecutorSetup;
  readonly #homePrefix: string;
  #bundle?: Promise<WorkflowBundle>;
  #own?: { taskQueue: string; presence: Presence; started?: Promise<Executor> };
  #warm?: { taskQueue: string; ready: Promise<() => Executor> };
  #leaving: Promise<unknown> = Promise.resolve();

  static async of(temporal: TemporalConnection, setup: ExecutorSetup): Promise<Executors> {
    return new Executors(temporal, setup, `slipway-${digest(await homeId(setup.home), await realpath(setup.home))}-`);
  }

  private constructor(temporal: TemporalConnection, setup: ExecutorSetup, homePrefix: string) {
    this.#temporal = temporal;
    this.#setup = setup;
    this.#homePrefix = homePrefix;
  }

  #workflows(): Promise<WorkflowBundle> {
    return (this.#bundle ??= this.#setup.bundle ? Promise.resolve(this.#setup.bundle) : workflowBundle());
  }

  #records(taskQueue: string): string {
    return join(this.#setup.home, 'executors', digest(this.#setup.serverId, taskQueue));
  }

  /** With the intent in the name, a superseded command that has not yet noticed gets none of its successor's work. */
  async queueFor(intent: string, keyId = this.#temporal.keyring[0].id): Promise<string> {
    const { cluster } = this.#setup;
    return this.#homePrefix + digest(keyId, manifest.version, (await this.#workflows()).hash, cluster, intent);
  }

  async workersQueue(): Promise<string> {
    return workersQueue(
      await queueKeyFor(this.#temporal, this.#setup.cluster),
      this.#temporal.keyring[0].id,
      await this.#workflows(),
    );
  }

  /** Whether this command has the run's keys, files and code. */
  async canRun(run: WorkflowRun): Promise<boolean> {
    return run.intent !== undefined && run.taskQueue === (await this.queueFor(run.intent, run.keyId));
  }

  /** Whether a command is running it. Undefined for a run from another home, where only a query can tell. */
  async attend({ taskQueue }: WorkflowRun): Promise<boolean | undefined> {
    if (!taskQueue.startsWith(this.#homePrefix)) return undefined;
    if (this.#own?.taskQueue === taskQueue && this.#own.started) return true;
    return (await othersPresent(this.#records(taskQueue), this.#own?.presence)).length > 0;
  }

  /** From now on, other commands count this one as the queue's executor, though its worker is yet to start. */
  async enlist(taskQueue: string): Promise<{ start(keyId: string): Promise<Executor> }> {
    if (this.#own?.taskQueue !== taskQueue) await this.leave();
    const own = (this.#own ??= { taskQueue, presence: await announce(this.#records(taskQueue)) });
    return { start: (keyId) => (own.started ??= this.#start(taskQueue, keyId)) };
  }

  /** Gets an executor for this request ready, which takes no work yet. One that is never used is never freed. */
  async warm(intent: string): Promise<void> {
    const taskQueue = await this.queueFor(intent);
    this.#warm = { taskQueue, ready: this.#prepare(taskQueue, this.#temporal.keyring[0].id) };
    await this.#warm.ready;
  }

  async #prepare(taskQueue: string, keyId: string): Promise<() => Executor> {
    const { server, keyring, workflows } = this.#temporal;
    const { prepareExecutor } = await import('../../workers/operator/executor.ts');
    return prepareExecutor({
      server,
      dataConverter: sealingConverter(sealingWith(keyring, keyId)),
      taskQueue,
      identity: `${workflows.options.identity}:${process.pid}`,
      bundle: await this.#workflows(),
      activities: this.#setup.activities,
      log: join(await privateFolder(this.#setup.home, 'logs'), 'executor.log'),
    });
  }

  /** A queue's name holds its key's id, so one that is warm has the right key. */
  async #start(taskQueue: string, keyId: string): Promise<Executor> {
    const warm = this.#warm?.taskQueue === taskQueue ? this.#warm.ready : undefined;
    this.#warm = undefined;
    const run = await (warm ?? this.#prepare(taskQueue, keyId)).catch(async () => {
      await this.#temporal.server.revive();
      return this.#prepare(taskQueue, keyId).catch((error: unknown) => {
        throw executorFailure(error);
      });
    });
    return run();
  }

  /** A worker that is stopping still takes a task, and then drops it until it times out. So nothing is sent before this. */
  async settled(): Promise<void> {
    await this.#leaving.catch(() => undefined);
  }

  /** Also waits for an earlier call to finish. */
  async leave(): Promise<void> {
    const own = this.#own;
    this.#own = undefined;
    const stopped = own?.started?.then(
      (executor) => executor.stop(),
      () => undefined,
    );
    this.#leaving = Promise.all([this.#leaving, own?.presence.withdraw(), stopped]);
    await this.#leaving;
  }
}

export function ownRunner(executor: Executor): Runner {
  return {
    owns: true,
    hasLeft: () => (executor.failure() ? Promise.reject(executorFailure(executor.failure())) : Promise.resolve(false)),
    silence: () => executorFailure('the workflow does not answer'),
  };
}
