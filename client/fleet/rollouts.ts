// Starting, watching and steering the rollouts of one fleet. They share a workflow id, so only one is open.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { actorOf, login, newRecordId, reasonOf } from '../../audit/origin.ts';
import type { Actor, Confirmation, Note } from '../../cluster/audit.ts';
import {
  clustersIn,
  type ConfirmedWave,
  firstRolloutProgress,
  queueKeyOf,
  type RolloutCommand,
  rolloutIdOf,
  type RolloutInput,
  type RolloutProgress,
  turnsMovedBy,
} from '../../cluster/fleet.ts';
import { INTENT, isOpen, PROGRESS, STEER, workflowIdOf } from '../../cluster/operation.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import { listOf } from '../../cluster/words.ts';
import manifest from '../../package.json' with { type: 'json' };
import { openKeyring } from '../../workers/codec/keyring.ts';
import { homeOf } from '../../workers/home/home.ts';
import { workflowBundle } from '../../workers/operator/bundle.ts';
import { workersQueue } from '../../workers/operator/queues.ts';
import { useServer } from '../../workers/server/choose.ts';
import { TemporalConnection } from '../../workers/server/connection.ts';
import { describe, startWorkflow, SUPERSEDED, terminate, type WorkflowRun } from '../../workers/server/workflow-run.ts';
import type { ClientOptions } from '../cluster.ts';
import { probe } from '../operations/detached.ts';
import { assertPlanned, changes, type FleetPlan, plansIn } from './plan.ts';

const LOOK_EVERY_MS = 400;

type Run = Omit<WorkflowRun, 'progress'> & { progress?: RolloutProgress };

export interface RolloutFollowing {
  signal?: AbortSignal;
  /** Stays through a soak or a change window. */
  waitForWindow?: boolean;
  /** Never runs it here. */
  onlyWatch?: boolean;
}

function misfit({ id, waiting }: RolloutProgress, { command, clusters }: RolloutCommand): Failure {
  const about = clusters.length > 0 ? `for ${listOf(clusters)}` : 'here';
  const reason = `Rollout ${id} has nothing to ${command} ${about}. ${waiting?.reason ?? ''}`.trim();
  return refusal(
    'Steering',
    reason,
    'See how it stands with `slipway status`. To skip a cluster that runs, cancel it first.',
  );
}

export class Rollouts {
  readonly #temporal: TemporalConnection;
  readonly #fleet: { name: string; path: string };
  readonly #options: ClientOptions;
  /** A command has been sent, and this rollout had last obeyed this one before. */
  #unheard?: Pick<RolloutProgress, 'id' | 'obeyed'>;

  /** The caller must `close` the result. */
  static async connect(fleet: { name: string; path: string }, options: ClientOptions): Promise<Rollouts> {
    const keyring = await openKeyring(homeOf(options.env));
    const server = await useServer(options.env);
    if (server.warning) options.warn?.(server.warning);
    return new Rollouts(new TemporalConnection(server, keyring, login()), fleet, options);
  }

  private constructor(temporal: TemporalConnection, fleet: { name: string; path: string }, options: ClientOptions) {
    [this.#temporal, this.#fleet, this.#options] = [temporal, fleet, options];
  }

  /** The open rollout, or else the latest. */
  async current(): Promise<RolloutProgress | undefined> {
    const run = await this.#run();
    if (!run?.progress || run.open || !isOpen(run.progress.state)) return run?.progress;
    return { ...run.progress, state: 'failed', endedAt: run.endedAt, waiting: undefined };
  }

  /** With `detach`, it is refused unless a worker serves the fleet. Gives the id of a resting rollout that it replaces. */
  async start(
    plan: FleetPlan,
    how: Note & { confirmation?: Confirmation; detach?: boolean; takeOver?: boolean },
  ): Promise<string | undefined> {
    assertPlanned(plan);
    const temporal = this.#temporal;
    const { name: fleet, path } = this.#fleet;
    const taskQueue = await this.#queue(temporal.keyring[0].id);
    if (how.detach && !(await this.#isServed(taskQueue))) {
      const reason = `No worker with sealing key ${temporal.keyring[0].id} and this build of Slipway serves fleet ${fleet}.`;
      throw refusal('NoWorker', reason, `Start \`slipway worker ${path}\` ${manifest.version}, or leave out --detach.`);
    }
    const id = newRecordId(Date.now());
    const earlier = await this.#run();
    const displaced = earlier?.open
      ? await this.#supersede(earlier, plan, id, how.takeOver)
      : new Map<string, string>();
    const waves = plan.waves.map(({ clusters, ...wave }): ConfirmedWave => {
      const former = earlier?.progress?.waves.find(({ name }) => name === wave.name);
      const owesSoak =
        former?.state === 'running' || former?.state === 'soaking' ? { until: former.soakUntil } : undefined;
      const confirmed = clusters.map((each) => ({
        name: each.name,
        plan: changes(each) ? each.value?.plan.digest : undefined,
        hostKeys: each.value?.hostKeys ?? {},
        displaces: displaced.get(each.name),
      }));
      return { ...wave, clusters: confirmed, owesSoak };
    });
    const { backoffMs, batchSize } = this.#options;
    const terms = { ...this.#signed(how), confirmation: how.confirmation ?? 'program', backoffMs, batchSize };
    const input: RolloutInput = { format: 1, id, fleet, confirmedAt: Date.now(), waves, terms };
    const memo = { [PROGRESS]: firstRolloutProgress(input), [INTENT]: plan.digest };
    const started = await startWorkflow(temporal, 'rollout', {
      workflowId: rolloutIdOf(fleet),
      taskQueue,
      args: [input],
      memo,
    });
    const now = started ? undefined : await this.current();
    if (now && now.id !== id) throw this.#held(now);
    return earlier?.open ? earlier.progress?.id : undefined;
  }

  async steer(given: RolloutCommand): Promise<void> {
    const run = await this.#run();
    if (!run?.open || !run.progress)
      throw refusal(
        'NoOperation',
        `Fleet ${this.#fleet.name} has no open rollout that this key can read.`,
        'Start one with `slipway apply`.',
      );
    const { progress, workflowId, runId, keyId } = run;
    const said = {
      ...given,
      ...this.#signed(given),
      clusters: given.clusters.map((name) => name.trim().toLowerCase()),
    };
    const moved = turnsMovedBy(said, progress).map(({ name }) => name);
    const strays = said.clusters.filter((name) => !moved.includes(name));
    if (strays.length > 0) throw misfit(progress, { ...said, clusters: strays });
    const awaited = said.command === 'approve' && progress.waiting?.for === 'approval';
    const whole = said.clusters.length === 0 && ['pause', 'resume', 'cancel'].includes(said.command);
    if (!whole && !awaited && (moved.length === 0 || (said.command === 'skip' && said.clusters.length === 0)))
      throw misfit(progress, said);
    const signal = { ...said, run: runId, nonce: randomUUID() };
    this.#unheard = progress;
    await this.#temporal.call(() =>
      this.#temporal.sealingWith(keyId).getHandle(workflowId, runId).signal(STEER, signal),
    );
  }

  /** Until it ends, parks or waits. If no worker serves the fleet, this process does so meanwhile. */
  async follow(
    onProgress: (progress: RolloutProgress) => void,
    { signal, waitForWindow, onlyWatch }: RolloutFollowing = {},
  ): Promise<RolloutProgress> {
    const first = await this.#run();
    const over = new AbortController();
    const lent = first?.open && !onlyWatch ? this.#lendAHand(first, over.signal) : undefined;
    const failed = new Promise<never>((_, reject) => {
      lent?.catch(reject);
    });
    failed.catch(() => undefined);
    try {
      for (;;) {
        const progress = await this.current();
        if (!progress)
          throw refusal(
            'NoOperation',
            `Fleet ${this.#fleet.name} has had no rollout.`,
            'Start one with `slipway apply`.',
          );
        onProgress(progress);
        const obeyed = progress.id !== this.#unheard?.id || progress.obeyed !== this.#unheard.obeyed;
        const { state, waiting } = progress;
        const goesOn =
          waiting?.for === 'window' &&
          state === 'waiting' &&
          (waitForWindow === true || (waiting.until ?? 0) <= Date.now());
        if (signal?.aborted || !isOpen(state) || (obeyed && state !== 'running' && !goesOn)) return progress;
        await Promise.race([failed, sleep(LOOK_EVERY_MS)]);
      }
    } finally {
      over.abort();
      await lent?.catch(() => undefined);
    }
  }

  async close(): Promise<void> {
    await this.#temporal.close();
    await this.#temporal.server.release();
  }

  async #run(): Promise<Run | undefined> {
    // A rollout's memo holds its own kind of progress.
    return (await describe(this.#temporal, rolloutIdOf(this.#fleet.name))) as Run | undefined;
  }

  async #queue(keyId: string): Promise<string> {
    return workersQueue(queueKeyOf(this.#fleet.name), keyId, await workflowBundle());
  }

  async #isServed(taskQueue: string, patienceMs?: number): Promise<boolean> {
    return (
      (await probe(this.#temporal, '', taskQueue, { format: 1, hosts: [], kubelets: [], addons: [] }, patienceMs)) !==
      undefined
    );
  }

  /** A second worker beside a slow one does no harm, so the first is not waited for long. */
  async #lendAHand({ taskQueue, keyId }: Run, signal: AbortSignal): Promise<void> {
    if (await this.#isServed(taskQueue, 3000)) return;
    if (taskQueue !== (await this.#queue(keyId))) {
      const reason = 'The open rollout was started with another version of Slipway, and no worker runs it.';
      throw refusal(
        'OtherExecutor',
        reason,
        'Start a worker of that version, or replace it with `slipway apply --take-over`.',
      );
    }
    const { runWorker } = await import('../../workers/operator/worker.ts');
    const { env, hosts, pollMs } = this.#options;
    if (!signal.aborted)
      await runWorker({ env, hosts, pollMs, files: [this.#fleet.path], graceMs: 0, log: () => undefined, signal });
  }

  #signed({ actor = this.#options.actor, reason }: Note): Note & { actor: Actor } {
    return { actor: actor ?? actorOf(this.#options.env, this.#temporal.certificate), reason: reasonOf(reason) };
  }

  #held(progress: RolloutProgress | undefined): Failure {
    const reason = `${progress ? `Rollout ${progress.id} of ${progress.actor}` : 'A rollout'} is under way on fleet ${this.#fleet.name}.`;
    const remedy =
      'Carry it on (`slipway resume`), have it stopped (`slipway cancel`), or replace it with --take-over.';
    return new Failure('held', { name: 'Held', reason, remedy });
  }

  /** Ends it, and those of its operations that the new one plans anew. Gives their ids by cluster. */
  async #supersede(earlier: Run, plan: FleetPlan, id: string, takeOver = false): Promise<Map<string, string>> {
    const { progress } = earlier;
    if (!takeOver && (progress?.state ?? 'running') === 'running') throw this.#held(progress);
    const reason = `${SUPERSEDED} rollout ${id}.`;
    await terminate(this.#temporal, earlier, reason);
    const displaced = new Map<string, string>();
    for (const { name, operation } of progress ? clustersIn(progress) : []) {
      if (operation === undefined || !plansIn(plan).some((each) => each.name === name && changes(each))) continue;
      const run = await describe(this.#temporal, workflowIdOf(name));
      if (run?.open && run.progress?.id === operation) await terminate(this.#temporal, run, reason);
      displaced.set(name, operation);
    }
    return displaced;
  }
}
