// How a plan's changes will roll, as `workflows/steps/reconfigure.ts` rolls them.
import { withoutCredentials } from '../../cluster/log-text.ts';
import { type Phase, phasesIn } from '../../cluster/phases.ts';
import type { HostPlan, RolloutStage } from '../../cluster/plan.ts';
import type { Canary } from '../../cluster/records.ts';
import { canaryAmong, controlPlaneGroup, slotsOf, workerGroups } from '../../cluster/rollout.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { Cluster } from '../../cluster/spec.ts';

export function rolloutStages(
  cluster: Cluster,
  plans: HostPlan[],
  hops: number,
  unapproved: Canary[] = [],
  workersJoinFirst = false,
): RolloutStage[] {
  const planOf = new Map(plans.map((plan) => [plan.address, plan]));
  const due = (scope: 'control-plane' | 'node') =>
    cluster.hosts.filter((host) => {
      const { action, changes = [] } = planOf.get(host.address) ?? {};
      if (action === 'unreachable') return true;
      if (action === 'join') return hops > 0 && (workersJoinFirst || isControlPlane(host));
      const phases: Phase[] = phasesIn(scope);
      return action === 'change' && (hops > 1 || changes.some(({ phase }) => phases.includes(phase)));
    });
  const [servers, nodes] = [due('control-plane').filter(isControlPlane), due('node')];
  const { canary } = cluster.rollout;
  const kubelets = controlPlaneGroup(cluster, nodes.filter(isControlPlane), servers.length > 0 ? 0 : canary);
  const groups = [controlPlaneGroup(cluster, servers, canary), kubelets, ...workerGroups(cluster, nodes)];

  return groups.flatMap((group) => {
    const { title, hosts, rollout } = group;
    const isAnswered = group === kubelets && servers.length > 0;
    const owed = isAnswered ? undefined : unapproved.find((each) => each.kind === 'apply' && each.group === title);
    const first = canaryAmong(hosts, rollout.canary, owed)?.due;
    const ordered = [...new Set([...(first ?? []), ...hosts])];
    const hooks = Object.entries(rollout.hooks).map(
      ([when, hook]) => [when, { ...hook, run: withoutCredentials(hook.run) }] as const,
    );
    const stage = {
      title: group === kubelets ? "the control plane's nodes" : title,
      hosts: ordered.map(({ address }) => planOf.get(address)?.name ?? address),
      atOnce: Math.min(slotsOf(group), hosts.length),
      maxFailures: rollout.maxFailures,
      ...(first && { approveAfter: first.length }),
      windows: rollout.windows,
      hooks: Object.fromEntries(hooks),
    };
    return hosts.length > 0 ? [stage] : [];
  });
}
