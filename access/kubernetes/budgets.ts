// The disruption budgets that would decline an eviction now.
import { z } from 'zod';
import type { Kubernetes } from '../host.ts';
import { isReady, type PodView } from './objects.ts';

const expression = z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).default([]) });
const selectorSchema = z.object({
  matchLabels: z.record(z.string(), z.string()).default({}),
  matchExpressions: z.array(expression).default([]),
});
const amount = z.number().default(0);
const budgetSchema = z.object({
  metadata: z.object({ namespace: z.string(), name: z.string() }),
  spec: z.object({ selector: selectorSchema.optional(), unhealthyPodEvictionPolicy: z.string().optional() }),
  status: z.object({ disruptionsAllowed: amount, currentHealthy: amount, desiredHealthy: amount }).prefault({}),
});
export type Budget = z.output<typeof budgetSchema>;

export async function listBudgets(api: Kubernetes): Promise<Budget[]> {
  return (await api.list({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' })).map((each) =>
    budgetSchema.parse(each),
  );
}

function covers({ metadata, spec: { selector } }: Budget, { namespace, labels }: PodView['metadata']): boolean {
  if (!selector || metadata.namespace !== namespace) return false;
  const holds = ({ key, operator, values }: z.output<typeof expression>) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
    return (value !== undefined && values.includes(value)) === (operator === 'In');
  };
  return (
    Object.entries(selector.matchLabels).every(([key, value]) => labels[key] === value) &&
    selector.matchExpressions.every(holds)
  );
}

/** Why the API server would not evict this pod, by the rules of its eviction API. */
export function budgetObjection(budgets: Budget[], pod: PodView): string | undefined {
  if (pod.metadata.deletionTimestamp !== undefined || ['Pending', 'Succeeded', 'Failed'].includes(pod.status.phase))
    return undefined;
  const covering = budgets.filter((budget) => covers(budget, pod.metadata));
  const names = covering.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
  const [budget, second] = covering;
  if (second) return `the disruption budgets ${names.join(' and ')} overlap, which forbids any eviction`;
  if (!budget || budget.status.disruptionsAllowed > 0) return undefined;
  const { currentHealthy, desiredHealthy } = budget.status;
  const mayLoseUnready =
    budget.spec.unhealthyPodEvictionPolicy === 'AlwaysAllow' ||
    (currentHealthy >= desiredHealthy && desiredHealthy > 0);
  if (!isReady(pod) && mayLoseUnready) return undefined;
  return `the disruption budget ${names.join()} allows no eviction (${currentHealthy} healthy, ${desiredHealthy} needed)`;
}
