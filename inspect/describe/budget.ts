import { z } from 'zod';
import { type Fact, fact, section } from './description.ts';
import { conditionFacts, conditions, identityFacts, metadata, metadataOf, statusFacts, text } from './metadata.ts';
import { selector, selectorText, selects } from './selector.ts';

const amount = z.union([z.number(), z.string()]).optional();
const count = z.number().default(0);

const budget = z.object({
  metadata,
  spec: z
    .object({
      minAvailable: amount,
      maxUnavailable: amount,
      selector: selector.nullish(),
      unhealthyPodEvictionPolicy: text,
    })
    .prefault({}),
  status: z
    .object({
      disruptionsAllowed: count,
      currentHealthy: count,
      desiredHealthy: count,
      expectedPods: count,
      conditions,
    })
    .prefault({}),
});

/** A budget with no selector covers no pod, and one with an empty selector every pod of its namespace. */
export function covers(object: unknown, pod: unknown): boolean {
  const [{ metadata: meta, spec }, { namespace, labels }] = [budget.parse(object), metadataOf(pod)];
  return meta.namespace === namespace && !!spec.selector && selects(spec.selector, labels);
}

export const allowance = (object: unknown): number => budget.parse(object).status.disruptionsAllowed;

export function budgetSummary(object: unknown): string {
  const { metadata: meta, status } = budget.parse(object);
  const { disruptionsAllowed, currentHealthy, desiredHealthy } = status;
  return `${meta.name} (allowed disruptions ${disruptionsAllowed}, healthy ${currentHealthy}, needed ${desiredHealthy})`;
}

const placed = z.object({
  metadata,
  spec: z.object({ nodeName: z.string().default('no node') }).prefault({}),
  status: z.object({ conditions }).prefault({}),
});

/** `pods` are those of its namespace. */
export function budgetFacts(object: unknown, { pods }: { pods: unknown[] }, now: number): Fact[] {
  const { metadata: meta, spec, status } = budget.parse(object);
  const covered = pods
    .filter((pod) => covers(object, pod))
    .map((each) => {
      const pod = placed.parse(each);
      const ready = pod.status.conditions.some((one) => one.type === 'Ready' && one.status === 'True');
      return `${pod.metadata.name} (${ready ? 'Ready' : 'not Ready'}, on ${pod.spec.nodeName})`;
    });
  return [
    identityFacts(meta),
    statusFacts(meta, undefined, now),
    fact('Min available', spec.minAvailable),
    fact('Max unavailable', spec.maxUnavailable),
    fact('Selector', spec.selector ? selectorText(spec.selector) : '<unset>'),
    fact('Unhealthy Pod Eviction', spec.unhealthyPodEvictionPolicy || 'IfHealthyBudget'),
    section(
      'Health',
      fact('Allowed disruptions', status.disruptionsAllowed),
      fact('Current', status.currentHealthy),
      fact('Desired', status.desiredHealthy),
      fact('Total', status.expectedPods),
    ),
    conditionFacts(status.conditions),
    fact('Pods', covered),
  ].flat();
}
