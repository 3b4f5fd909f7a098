// The plans of all the clusters of a fleet.
import type { ConfirmedCluster, WavePolicy } from '../../cluster/fleet.ts';
import { EVERYTHING } from '../../cluster/intent.ts';
import { hasWork, type Plan } from '../../cluster/plan.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import { digestOf } from '../../planner/draft.ts';
import type { ClientOptions } from '../cluster.ts';
import { type Answer, askEach, membersNamed, readFleet } from './members.ts';

export type ClusterPlan = Answer<{ plan: Plan; pools: string[]; hostKeys: ConfirmedCluster['hostKeys'] }>;

export interface FleetPlan {
  fleet: string;
  /** Changes with the waves, and with any cluster's plan. */
  digest: string;
  waves: (WavePolicy & { clusters: ClusterPlan[] })[];
}

export const plansIn = ({ waves }: FleetPlan) => waves.flatMap(({ clusters }) => clusters);

export const changes = ({ value }: ClusterPlan) => value !== undefined && hasWork(value.plan);

/** It only reads. `limit` names clusters and waves. */
export async function planFleet(path: string, options: ClientOptions, limit: string[] = []): Promise<FleetPlan> {
  const { name, waves, members } = await readFleet(path);
  const plans = await askEach(membersNamed(members, limit), options, async (client) => {
    const { plan, hostKeys } = await client.proposeApply(EVERYTHING, { readOnly: true });
    if (plan.adopts)
      throw refusal('Adoption', 'It has hosts to adopt.', 'Run `slipway apply` with its own file first.');
    return { plan, hostKeys, pools: client.cluster.pools.map((pool) => pool.name) };
  });
  const planned = waves
    .map(({ files, ...wave }) => ({ ...wave, clusters: plans.filter((each) => each.wave === wave.name) }))
    .filter(({ clusters }) => clusters.length > 0);
  const digests = planned.map(({ clusters, ...wave }) => [
    wave,
    clusters.map(({ name, value }) => [name, value?.plan.digest]),
  ]);
  return { fleet: name, digest: digestOf([name, digests]), waves: planned };
}

/** A rollout begins only if every cluster could be planned. */
export function assertPlanned(plan: FleetPlan): void {
  const problems = plansIn(plan).flatMap((each) =>
    'problems' in each
      ? each.problems.map((problem) => ({ ...problem, reason: `${each.name}: ${problem.reason}` }))
      : [],
  );
  const [reason, remedy] = ['Not every cluster could be planned.', 'Mend those, or name the others in --limit.'];
  if (problems.length > 0) throw new Failure('refused', ...problems, { name: 'Fleet', reason, remedy });
}
