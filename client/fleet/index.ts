// One fleet's file, and everything that can be done with it.
import { resolve } from 'node:path';
import type { Fleet, RolloutProgress, WavePolicy } from '../../cluster/fleet.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import type { Overview } from '../../inspect/overview.ts';
import { hasHistory } from '../../workers/server/choose.ts';
import type { ClientOptions, ClusterClient } from '../cluster.ts';
import { overviewOf, unknownOverview } from '../overview.ts';
import { problemsOf } from '../problems.ts';
import { type Answer, askEach, type FleetMember, readFleet } from './members.ts';
import { type FleetPlan, planFleet } from './plan.ts';
import type { Rollouts } from './rollouts.ts';

export interface FleetStatus {
  fleet: string;
  waves: (WavePolicy & { clusters: Overview[] })[];
  /** The open one, or else the latest. */
  rollout?: RolloutProgress;
  warnings: Problem[];
}

export class FleetClient {
  readonly path: string;
  readonly name: string;
  readonly waves: Fleet['waves'];
  readonly members: FleetMember[];
  readonly #options: ClientOptions;
  #rollouts?: Promise<Rollouts>;

  static async open(path: string, options: ClientOptions): Promise<FleetClient> {
    return new FleetClient(resolve(path), await readFleet(path), options);
  }

  private constructor(
    path: string,
    { name, waves, members }: Awaited<ReturnType<typeof readFleet>>,
    options: ClientOptions,
  ) {
    [this.path, this.name, this.waves, this.members, this.#options] = [path, name, waves, members, options];
  }

  each<T>(work: (client: ClusterClient, member: FleetMember) => Promise<T>): Promise<Answer<T>[]> {
    return askEach(this.members, this.#options, work);
  }

  plan(limit?: string[]): Promise<FleetPlan> {
    return planFleet(this.path, this.#options, limit);
  }

  async current(): Promise<RolloutProgress | undefined> {
    return hasHistory(this.#options.env) ? (await this.rollouts()).current() : undefined;
  }

  async status(): Promise<FleetStatus> {
    const warnings: Problem[] = [];
    // First, so that an embedded server stays up for all the clusters.
    const rollout = await this.current().catch((error: unknown) => void warnings.push(...problemsOf(error)));
    const answers = await this.each((client, { file }) => overviewOf(client, file));
    const overviewIn = (answer: Answer<Overview>) =>
      'problems' in answer ? unknownOverview(answer, new Failure('transient', ...answer.problems)) : answer.value;
    const waves = this.waves.map(({ files, ...wave }) => ({
      ...wave,
      clusters: answers.filter((answer) => answer.wave === wave.name).map(overviewIn),
    }));
    return { fleet: this.name, waves, rollout, warnings };
  }

  /** It starts the embedded server if need be. */
  rollouts(): Promise<Rollouts> {
    return (this.#rollouts ??= import('./rollouts.ts')
      .then(({ Rollouts }) => Rollouts.connect({ name: this.name, path: this.path }, this.#options))
      .catch((error: unknown) => {
        this.#rollouts = undefined;
        throw error;
      }));
  }

  async close(): Promise<void> {
    await (await this.#rollouts?.catch(() => undefined))?.close();
  }
}
