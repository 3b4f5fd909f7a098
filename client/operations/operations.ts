// The operations on one cluster. They share a workflow id, so the server lets only one be open.
import { WorkflowNotFoundError } from '@temporalio/client';
import { randomUUID } from 'node:crypto';
import { login, newRecordId } from '../../audit/origin.ts';
import type { Note, Steering } from '../../cluster/audit.ts';
import {
  firstProgress,
  INTENT,
  type OperationInput,
  type OperationKind,
  PROGRESS,
  type Progress,
  searchAttributesOf,
  type Signal,
  STEER,
  workflowIdOf,
  workflowTaskTimeoutMs,
} from '../../cluster/operation.ts';
import type { Needs } from '../../cluster/probe.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Claim } from '../../cluster/records.ts';
import type { RequestInput } from '../../cluster/request.ts';
import type { Cluster } from '../../cluster/spec.ts';
import type { ScheduleStanding } from '../../cluster/upkeep.ts';
import { isOvertaken } from '../../inspect/operation-on-hosts.ts';
import { openKeyring } from '../../workers/codec/keyring.ts';
import { isDetached } from '../../workers/operator/queues.ts';
import { TemporalConnection } from '../../workers/server/connection.ts';
import { scheduleStandings } from '../../workers/server/schedules.ts';
import type { TemporalServer } from '../../workers/server/temporal-server.ts';
import {
  ask,
  describe,
  outcome,
  startedBy,
  startWorkflow,
  SUPERSEDED,
  terminate,
  withHeartbeats,
  type WorkflowRun,
} from '../../workers/server/workflow-run.ts';
import { withBatches } from './batches.ts';
import { assertServed, runRequest } from './detached.ts';
import { Executors, type ExecutorSetup, ownRunner } from './executors.ts';
import { type FollowOptions, needsOperator, type Runner, watch } from './follow.ts';
import { reclaim } from './reclaim.ts';
import {
  heldBy,
  heldUnreadably,
  heldWaiting,
  losesItsWait,
  nothingOpen,
  notOurs,
  steeringProblems,
  unattended,
} from './steering.ts';

/** Long enough for an executor that has just started an operation to bring up its worker. */
const LIVENESS_PATIENCE_MS = 5000;

export interface Purpose {
  kind: OperationKind;
  /** A digest of what is asked for. An open operation with the same one is resumed. */
  intent: string;
  /** The same without what belongs to one machine. It is the intent of a detached operation. */
  portableIntent?: string;
  /** Leave it to the long-lived workers. */
  detach?: boolean;
  /** Who resumes it, if it comes to that, and why. */
  note?: Note;
}

export interface StartOptions extends Purpose {
  /** The workflow gets this, with the fields of OperationInput added. */
  input: object;
  /** How many the cluster has. */
  hosts?: number;
  /** For a detached one: the worker plans it again from this, and starts it if the plan is the same. */
  request?: (id: string) => RequestInput;
  takeOver: boolean;
  /** The id of the open operation that a person has agreed to replace. */
  replacing?: string;
}

const intentOf = ({ intent, portableIntent = intent }: Purpose, detached = false) =>
  detached ? portableIntent : intent;

export class Operations {
  /** Names the Temporal server and namespace. That of an embedded server is lost with its database. */
  readonly server: string;
  readonly #cluster: string;
  readonly #workflowId: string;
  readonly #temporal: TemporalConnection;
  readonly #executors: Executors;
  /** The run that this command started or steered. It keeps to that one, even when another takes its place. */
  #runId?: string;
  /** A run that this command has just started, which no executor can have left anything of. */
  #untouched?: string;
  #closed?: Promise<void>;

  /** The caller must `close` the result, which releases the server. So does a failure. */
  static async connect(server: TemporalServer, setup: Omit<ExecutorSetup, 'serverId'>): Promise<Operations> {
    let temporal: TemporalConnection | undefined;
    try {
      temporal = new TemporalConnection(server, await openKeyring(setup.home), login());
      const serverId = await temporal.serverId();
      return new Operations(setup.cluster, serverId, temporal, await Executors.of(temporal, { ...setup, serverId }));
    } catch (error) {
      await temporal?.close();
      await server.release();
      throw error;
    }
  }

  private constructor(cluster: string, server: string, temporal: TemporalConnection, executors: Executors) {
    this.server = server;
    this.#cluster = cluster;
    this.#workflowId = workflowIdOf(cluster);
    this.#temporal = temporal;
    this.#executors = executors;
  }

  /** The open operation, else the latest. While no command runs an open one, its finished steps are left out. */
  async current(): Promise<Progress | undefined> {
    return (await this.observe())?.progress;
  }

  /** As `current`. It is `live` if it comes from a worker, and not from the memo. */
  async observe(): Promise<{ progress: Progress; live: boolean } | undefined> {
    const run = await describe(this.#temporal, this.#workflowId);
    if (!run) return undefined;
    if (!run.open) return run.progress && { progress: await outcome(this.#temporal, run, run.progress), live: false };
    const { progress } = await this.#observe(run);
    return { progress, live: progress !== run.progress };
  }

  /** The open operation, if `start` would resume it. */
  async resumable(purpose: Purpose): Promise<Progress | undefined> {
    const run = await describe(this.#temporal, this.#workflowId);
    return run && (await this.#resumes(run, purpose)) ? (await this.#observe(run)).progress : undefined;
  }

  /** The open operation, if `start` would replace it. */
  async replaced(purpose: Purpose): Promise<Progress | undefined> {
    const run = await describe(this.#temporal, this.#workflowId);
    return run?.open && !(await this.#resumes(run, purpose)) ? run.progress : undefined;
  }

  /** Like `start`, but needs no input, as it never starts anything. False if there is nothing to resume. */
  async resume(purpose: Purpose): Promise<boolean> {
    const run = await describe(this.#temporal, this.#workflowId);
    return run !== undefined && (await this.#resumes(run, purpose)) && this.#attach(run, purpose);
  }

  /** Whether this command can steer an operation that is open here. */
  async steersOpen(): Promise<boolean> {
    const run = await describe(this.#temporal, this.#workflowId);
    return run?.open === true && this.#maySteer(run);
  }

  /** Ends an open operation whose place another home has taken. `claimed` is asked only if there is one. */
  async endIfOvertaken(claimed: () => Promise<Claim | undefined>): Promise<void> {
    const run = await describe(this.#temporal, this.#workflowId);
    if (!run?.open || !run.progress || run.progress.state === 'running') return;
    const claim = await claimed();
    if (isOvertaken(run.progress, claim))
      await terminate(this.#temporal, run, `${SUPERSEDED} operation ${claim.operation}.`);
  }

  /** Refuses unless a long-lived worker answers, and has what it takes. */
  async assertServed(needs: Needs): Promise<void> {
    await assertServed(this.#temporal, this.#cluster, await this.#executors.workersQueue(), needs);
  }

  schedules(cluster: Cluster): Promise<ScheduleStanding[]> {
    return scheduleStandings(this.#temporal, cluster);
  }

  /** For a program that exits when it is done: `follow` then begins sooner. */
  warm({ intent }: Purpose): Promise<void> {
    return this.#executors.warm(intent);
  }

  /** Unless it is detached, nothing happens on a host until `follow`. */
  async start(options: StartOptions): Promise<{ resumed: boolean; superseded?: string }> {
    const id = newRecordId(Date.now());
    const taskQueue = await (options.detach
      ? this.#executors.workersQueue()
      : this.#executors.queueFor(options.intent));
    let superseded: string | undefined;
    for (;;) {
      if (!options.detach) await this.#executors.enlist(taskQueue);
      this.#untouched = this.#runId = await this.#create(id, taskQueue, options);
      if (this.#runId) return { resumed: false, superseded };

      const run = await describe(this.#temporal, this.#workflowId);
      if (!run?.open) continue;
      if (run.progress?.id === id) {
        // The server took this command's request, and its answer was lost.
        this.#runId = run.runId;
        return { resumed: false, superseded };
      }
      if (await this.#resumes(run, options)) {
        if (await this.#attach(run, options)) return { resumed: true, superseded };
        continue;
      }
      await this.#executors.leave();
      await this.#mayReplace(run, options);
      await terminate(this.#temporal, run, `${SUPERSEDED} operation ${id} (${options.kind}) of ${this.#actor}.`);
      superseded = run.progress?.id ?? run.runId;
    }
  }

  /** If no command is running the operation, this takes effect at the next `follow`. */
  async steer(command: Steering): Promise<void> {
    const run = await describe(this.#temporal, this.#workflowId);
    if (!run?.open) throw nothingOpen(this.#cluster);
    if (!(await this.#maySteer(run))) throw notOurs(this.#cluster);
    const { progress, attended } = await this.#observe(run);
    const problems = steeringProblems(command, progress, attended);
    if (problems.length > 0) throw new Failure('refused', ...problems);
    if (!(await this.#signal(run, command))) throw nothingOpen(this.#cluster);
    this.#runId = run.runId;
  }

  /**
   * Runs the operation, or watches a detached one, until it ends, parks or waits. On abort it stays open, and the last
   * Progress is returned.
   */
  async follow(onProgress: (progress: Progress) => void, options: FollowOptions = {}): Promise<Progress> {
    const run = await describe(this.#temporal, this.#workflowId, this.#runId);
    if (!run) throw nothingOpen(this.#cluster);
    if (!run.progress || (run.open && !options.onlyWatch && !(await this.#maySteer(run)))) throw notOurs(this.#cluster);
    const { signal } = options;
    let last = run.progress;
    if (!run.open) {
      onProgress((last = await outcome(this.#temporal, run, last)));
      return last;
    }
    const own = options.onlyWatch || isDetached(run) ? undefined : await this.#executors.enlist(run.taskQueue);
    if (own && this.#untouched !== run.runId && (await this.#executors.attend(run)) === false)
      await reclaim(this.#temporal, run);
    this.#untouched = undefined;
    if (signal?.aborted) return last;

    const followed = async () => {
      const runner = own ? ownRunner(await own.start(run.keyId)) : this.#otherRunner(run, options);
      for await (const progress of watch(this.#temporal, runner, run, last, options)) {
        if (!signal?.aborted) onProgress((last = progress));
      }
    };
    const over = new AbortController();
    const aborted = new Promise((resolve) => signal?.addEventListener('abort', resolve, { signal: over.signal }));
    try {
      await Promise.race([aborted, followed()]);
      return last;
    } finally {
      over.abort();
      // `close` waits for the worker to stop, and reports a failure to do so.
      this.#executors.leave().catch(() => undefined);
    }
  }

  /** Stops the worker, and the embedded server if no other command is using it. */
  close(): Promise<void> {
    return (this.#closed ??= this.#executors
      .leave()
      .finally(() => this.#temporal.close())
      .finally(() => this.#temporal.server.release()));
  }

  get certificate(): Uint8Array | undefined {
    return this.#temporal.certificate;
  }

  get #actor(): string {
    return this.#temporal.workflows.options.identity;
  }

  /** The new run's id. Undefined if an operation is open. */
  async #create(id: string, taskQueue: string, options: StartOptions): Promise<string | undefined> {
    const { kind, input, takeOver, request } = options;
    const attributes = searchAttributesOf(this.#cluster, kind);
    if (request) {
      if ((await describe(this.#temporal, this.#workflowId))?.open) return undefined;
      return runRequest(this.#temporal, taskQueue, request(id), attributes);
    }
    const actor = options.note?.actor?.name ?? this.#actor;
    const fields: OperationInput = { format: 1, id, actor, server: this.server, takeOver, kind };
    return startWorkflow(this.#temporal, kind, {
      workflowId: this.#workflowId,
      taskQueue,
      workflowTaskTimeout: workflowTaskTimeoutMs(options.hosts),
      args: [{ ...input, ...fields }],
      memo: { [PROGRESS]: firstProgress(fields), [INTENT]: intentOf(options, options.detach) },
      typedSearchAttributes: attributes,
    });
  }

  /** A detached run that no worker answers for is superseded instead, so that lost workers block nothing. */
  async #resumes(run: WorkflowRun, purpose: Purpose): Promise<boolean> {
    if (!run.open || run.progress?.kind !== purpose.kind) return false;
    if (run.intent !== intentOf(purpose, isDetached(run))) return false;
    return isDetached(run) ? (await this.#observe(run)).attended : !purpose.detach && this.#executors.canRun(run);
  }

  async #maySteer(run: WorkflowRun): Promise<boolean> {
    return isDetached(run) ? run.progress !== undefined : this.#executors.canRun(run);
  }

  #otherRunner({ keyId }: WorkflowRun, options: FollowOptions): Runner {
    return {
      hasLeft: async (run, unanswered) => {
        // After a command of one's own, the memo may be older than that command.
        const rests = options.onlyWatch && run.progress && needsOperator(run.progress, options);
        if (rests || (await this.#executors.attend(run)) === false) return true;
        if (unanswered === 2) options.onSilence?.();
        return false;
      },
      owns: false,
      silence: () => unattended(this.#cluster, keyId),
    };
  }

  /** False if the run has closed. */
  async #attach(run: WorkflowRun, { note }: Purpose): Promise<boolean> {
    if (!(await this.#signal(run, { command: 'retry', hosts: [], ...note }))) return false;
    if (!isDetached(run)) await this.#executors.enlist(run.taskQueue);
    this.#runId = run.runId;
    return true;
  }

  /**
   * An open operation is replaced only if it is parked or waiting, or no command is running it. One that waits is in
   * nobody's way, so a command of another kind needs a person's word for it.
   */
  async #mayReplace(run: WorkflowRun, { takeOver, kind, replacing }: StartOptions): Promise<void> {
    if (takeOver) return;
    const { progress, attended } = await this.#observe(run);
    if (attended && progress.state === 'running') throw heldBy(this.#cluster, progress);
    if (losesItsWait(progress) && progress.kind !== kind && progress.id !== replacing)
      throw heldWaiting(this.#cluster, progress);
  }

  /** The freshest Progress of an open run that can be had without a worker, and whether a command is running it. */
  async #observe(run: WorkflowRun): Promise<{ progress: Progress; attended: boolean }> {
    if (!run.progress) throw heldUnreadably(this.#cluster, await startedBy(this.#temporal, run));
    const local = await this.#executors.attend(run);
    const answer = local === false ? undefined : await ask(this.#temporal, run, LIVENESS_PATIENCE_MS);
    const progress = answer ? await withBatches(this.#temporal, withHeartbeats(answer, run)) : run.progress;
    return { progress, attended: local ?? answer !== undefined };
  }

  /** False if the run has closed. */
  async #signal({ workflowId, runId, keyId }: WorkflowRun, command: Steering): Promise<boolean> {
    await this.#executors.settled();
    const signal: Signal = { ...command, run: runId, nonce: randomUUID() };
    return this.#temporal.call(async () => {
      try {
        await this.#temporal.sealingWith(keyId).getHandle(workflowId, runId).signal(STEER, signal);
        return true;
      } catch (error) {
        if (error instanceof WorkflowNotFoundError) return false;
        throw error;
      }
    });
  }
}
