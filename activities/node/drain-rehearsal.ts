import pLimit from 'p-limit';
import { listBudgets } from '../../access/kubernetes/budgets.ts';
import { rehearseDrain } from '../../access/kubernetes/drain.ts';
import { firstLines, groupedBy, some } from '../../cluster/lists.ts';
import type { Problem } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { DrainPolicy } from '../../cluster/spec.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';

const NODES_AT_ONCE = 8;

/** What would park a drain of these nodes now. A budget is named once, however many nodes it would hold. */
export async function drainObstacles(
  at: Attempt,
  site: Site,
  nodes: { name: string; host: string; policy: DrainPolicy }[],
): Promise<Problem[]> {
  const api = await apiOf(at, site);
  const budgets = await listBudgets(api);
  const found = await pLimit(NODES_AT_ONCE).map(nodes, async (node) => ({
    ...node,
    ...(await rehearseDrain(api, node.name, node.policy, budgets)),
  }));
  const forbidden = found.flatMap(({ host, permission }) =>
    permission.verdict === 'go' ? [] : [{ name: 'Drain', host, reason: permission.reason, remedy: permission.remedy }],
  );
  const held = found.flatMap(({ name, held }) => held.map((each) => ({ ...each, node: name })));
  const blocked = groupedBy(held, ({ why }) => why).map((group) => ({
    name: 'DisruptionBudget',
    reason: `The drain of ${some([...new Set(group.map(({ node }) => node))], 8)} would park: ${group[0].why}.`,
    evidence: firstLines(
      group.map(({ pod, node }) => `${pod} on ${node}`),
      8,
    ),
    remedy: 'Add healthy replicas on other nodes, or relax the budget. Slipway never overrides one.',
  }));
  return [...forbidden, ...blocked];
}
