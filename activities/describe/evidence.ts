// The descriptions that a parked drain or join carries.
import type { Kubernetes } from '../../access/host.ts';
import { podsInTheWay } from '../../access/kubernetes/drain.ts';
import type { DrainPolicy } from '../../cluster/spec.ts';
import { allowance, covers } from '../../inspect/describe/budget.ts';
import { evidenceLines } from '../../inspect/describe/description.ts';
import type { Subject } from '../../inspect/describe/kinds.ts';
import { descriptionOf, typeOf } from './gather.ts';

/** Of pods, and of budgets. The problem's reason names them all. */
const MOST_DESCRIBED = 2;

/** Nothing for an object that is not there. */
export async function evidenceOn(api: Kubernetes, subject: Subject): Promise<string[]> {
  const description = await descriptionOf(api, subject);
  return description ? evidenceLines(description, Date.now()) : [];
}

/** Those that allow least come first. */
async function budgetsOver(api: Kubernetes, { name, namespace }: Subject): Promise<Subject[]> {
  const kind = 'PodDisruptionBudget';
  const pod = await api.get({ ...typeOf('Pod', namespace), name });
  const budgets = await api.list(typeOf(kind, namespace));
  return budgets
    .filter((each) => pod && covers(each, pod))
    .sort((a, b) => allowance(a) - allowance(b))
    .map((each) => ({ kind, name: each.metadata.name, namespace }));
}

export async function drainEvidence(api: Kubernetes, node: string, policy: DrainPolicy): Promise<string[]> {
  const all = await podsInTheWay(api, node, policy);
  const pods = all.slice(0, MOST_DESCRIBED).map(({ name, namespace }): Subject => ({ kind: 'Pod', name, namespace }));
  const covering = (await Promise.all(pods.map((pod) => budgetsOver(api, pod)))).flat();
  const budgets = [...new Map(covering.map((each) => [`${each.namespace}/${each.name}`, each])).values()];
  const lines = await Promise.all([...pods, ...budgets.slice(0, MOST_DESCRIBED)].map((each) => evidenceOn(api, each)));
  return [...lines.flat(), ...(all.length > pods.length ? [`Pods not described: ${all.length - pods.length}`] : [])];
}
