// One fleet, as the console watches, plans and steers it.
import { planToKeep } from '../audit/origin.ts';
import type { ClientOptions } from '../client/cluster.ts';
import { FleetClient } from '../client/fleet/index.ts';
import { readFleet } from '../client/fleet/members.ts';
import { changes, plansIn } from '../client/fleet/plan.ts';
import type { KnownCluster } from '../client/known.ts';
import { problemsOf } from '../client/problems.ts';
import type { Actor } from '../cluster/audit.ts';
import { type Problem, refusal } from '../cluster/problem.ts';
import type { FleetSteering, FleetView, Proposed, Start } from './api.ts';
import { Cached } from './cached.ts';
import { stalePlan } from './watcher.ts';

const FILES_EVERY_MS = 30_000;
const TEMPORAL_EVERY_MS = 500;

export class FleetWatcher {
  readonly #client: FleetClient;
  readonly #files;
  readonly #rollout;

  static async open(path: string, options: ClientOptions): Promise<FleetWatcher> {
    return new FleetWatcher(await FleetClient.open(path, options));
  }

  private constructor(client: FleetClient) {
    this.#client = client;
    this.#files = new Cached(FILES_EVERY_MS, () =>
      readFleet(client.path).then(
        ({ waves, members }) => ({ waves, members, problems: [] as Problem[] }),
        (error: unknown) => ({ waves: client.waves, members: client.members, problems: problemsOf(error) }),
      ),
    );
    this.#rollout = new Cached(TEMPORAL_EVERY_MS, () => client.current());
  }

  get name(): string {
    return this.#client.name;
  }

  async members(): Promise<KnownCluster[]> {
    return (await this.#files.fresh()).members;
  }

  async view(): Promise<FleetView> {
    const { waves, members, problems } = await this.#files.fresh();
    const view = {
      name: this.name,
      waves: waves.map(({ files, ...wave }) => ({
        ...wave,
        clusters: members.filter((each) => each.wave === wave.name).map(({ name }) => name),
      })),
    };
    return this.#rollout.fresh().then(
      (rollout) => ({ ...view, rollout, problems }),
      (error: unknown) => ({ ...view, problems: [...problems, ...problemsOf(error)] }),
    );
  }

  async plan(): Promise<Proposed> {
    const plan = await this.#client.plan();
    const all = plansIn(plan);
    return {
      digest: plan.digest,
      plans: all.flatMap((each) => (each.value && changes(each) ? planToKeep(each.value.plan) : [])),
      problems: all.flatMap((each) =>
        'problems' in each ? each.problems.map((one) => ({ ...one, reason: `${each.name}: ${one.reason}` })) : [],
      ),
    };
  }

  /** A rollout takes days, so it is always left to a worker. */
  async start({ digest, reason }: Start, actor: Actor): Promise<void> {
    const plan = await this.#client.plan();
    if (plan.digest !== digest) throw stalePlan();
    await (await this.#client.rollouts()).start(plan, { actor, reason, confirmation: 'prompt', detach: true });
    this.#rollout.expire();
  }

  async steer({ rollout, waiting, ...command }: FleetSteering, actor: Actor): Promise<void> {
    const open = await this.#client.current();
    if (open?.id !== rollout || (command.command === 'approve' && open.waiting?.reason !== waiting))
      throw refusal('NoOperation', `Rollout ${rollout} has moved on.`, 'Look at the fleet again.');
    await (await this.#client.rollouts()).steer({ ...command, actor });
    this.#rollout.expire();
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}
