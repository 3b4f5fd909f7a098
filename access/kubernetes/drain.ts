// Cordon and drain by eviction. Every function observes first, so any of them may run again.
import { drained, type DrainPod, inTheWay, mayDrain, mustLeave } from '../../cluster/gates/drain.ts';
import type { Verdict } from '../../cluster/problem.ts';
import type { DrainPolicy } from '../../cluster/spec.ts';
import type { Kubernetes } from '../host.ts';
import { type Budget, budgetObjection } from './budgets.ts';
import { nodeRef, nodeSchema, type NodeView, podSchema, type PodView } from './objects.ts';

/** Holds the id of the operation that cordoned the node. */
export const CORDONED_BY = 'slipway.io/cordoned-by';
/** Marks a pod that was taken from its controller, to serve until the controller's next one does. */
export const STAND_IN = 'slipway.io/stand-in';
const MIRROR = 'kubernetes.io/config.mirror';

/** True if it changed the node. One that someone else cordoned stays unmarked, and so stays cordoned afterwards. */
export async function cordon(api: Kubernetes, nodeName: string, operationId: string): Promise<boolean> {
  const node = nodeSchema.optional().parse(await api.get(nodeRef(nodeName)));
  if (!node || node.spec.unschedulable) return false;
  await markCordon(api, node, operationId);
  return true;
}

/** True if it changed the node. It lifts the cordon of any Slipway operation, and nobody else's. */
export async function uncordon(api: Kubernetes, nodeName: string): Promise<boolean> {
  const node = nodeSchema.optional().parse(await api.get(nodeRef(nodeName)));
  if (node?.metadata.annotations[CORDONED_BY] === undefined) return false;
  await markCordon(api, node, null);
  return true;
}

/** The resource version keeps a cordon that someone has set since our read from being taken for ours. */
function markCordon(api: Kubernetes, { metadata }: NodeView, operationId: string | null): Promise<void> {
  return api.patch(nodeRef(metadata.name), {
    metadata: { resourceVersion: metadata.resourceVersion, annotations: { [CORDONED_BY]: operationId } },
    spec: { unschedulable: operationId === null ? null : true },
  });
}

export async function drainPermission(api: Kubernetes, nodeName: string, policy: DrainPolicy): Promise<Verdict> {
  return mayDrain(nodeName, await podsOn(api, nodeName), policy);
}

/**
 * One round on a cordoned node; repeat it while it says `wait`. A round that refuses has evicted nothing. `held` has,
 * by uid, why a pod must stay for now.
 */
export async function drainOnce(
  api: Kubernetes,
  nodeName: string,
  policy: DrainPolicy,
  held: Record<string, string> = {},
): Promise<Verdict> {
  const pods = await podsOn(api, nodeName);
  const permission = mayDrain(nodeName, pods, policy);
  if (permission.verdict !== 'go') return permission;
  const evictable = pods.filter((pod) => mustLeave(pod) && !pod.terminating && !(pod.uid in held));
  const blocked = { ...held };
  for (const { namespace, name, uid } of evictable) {
    const outcome = await api.evict({ namespace, name, uid });
    if (!outcome.evicted) blocked[uid] = outcome.reason;
  }
  return drained(nodeName, evictable.length > 0 ? await podsOn(api, nodeName) : pods, blocked);
}

export async function podsInTheWay(api: Kubernetes, nodeName: string, policy: DrainPolicy): Promise<DrainPod[]> {
  return inTheWay(await podsOn(api, nodeName), policy);
}

/** A drain that evicts nothing: the policy's verdict, and the pods that these budgets would hold, by why. */
export async function rehearseDrain(api: Kubernetes, nodeName: string, policy: DrainPolicy, budgets: Budget[]) {
  const pods = await podsOn(api, nodeName);
  const held = pods.filter(mustLeave).flatMap(({ namespace, name, view }) => {
    const why = budgetObjection(budgets, view);
    return why === undefined ? [] : [{ why, pod: `${namespace}/${name}` }];
  });
  return { permission: mayDrain(nodeName, pods, policy), held };
}

async function podsOn(api: Kubernetes, nodeName: string): Promise<(DrainPod & { view: PodView })[]> {
  const objects = await api.list({ apiVersion: 'v1', kind: 'Pod' }, { fields: `spec.nodeName=${nodeName}` });
  const pods = objects.map((object) => podSchema.parse(object));
  return Promise.all(
    pods.map(async (pod) => ({
      namespace: pod.metadata.namespace,
      name: pod.metadata.name,
      uid: pod.metadata.uid,
      owner: await ownerOf(api, pod),
      emptyDir: pod.spec.volumes.some((volume) => volume.emptyDir),
      finished: pod.status.phase === 'Succeeded' || pod.status.phase === 'Failed',
      terminating: pod.metadata.deletionTimestamp !== undefined,
      finalizers: pod.metadata.finalizers,
      view: pod,
    })),
  );
}

async function ownerOf(api: Kubernetes, { metadata }: PodView): Promise<DrainPod['owner']> {
  if (MIRROR in metadata.annotations) return 'kubelet';
  if (STAND_IN in metadata.annotations) return 'controller';
  const owner = metadata.ownerReferences.find(({ controller }) => controller);
  if (owner?.kind !== 'DaemonSet') return owner ? 'controller' : 'none';
  const { apiVersion, kind, name } = owner;
  return (await api.get({ apiVersion, kind, name, namespace: metadata.namespace })) ? 'daemon-set' : 'none';
}
