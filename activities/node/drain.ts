// Emptying a node, without taking the cluster's DNS with it.
import type { Kubernetes } from '../../access/host.ts';
import { cordon, drainOnce, drainPermission, STAND_IN } from '../../access/kubernetes/drain.ts';
import { isReady, nodeSchema } from '../../access/kubernetes/objects.ts';
import { KUBELET_PORT } from '../../cluster/net.ts';
import { Failure, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { DrainPolicy } from '../../cluster/spec.ts';
import type { LiveNode } from '../../cluster/survey.ts';
import { minorOf } from '../../cluster/versions.ts';
import { readyDnsPods, systemPodRef, systemPods } from '../addons/system-pods.ts';
import { assertPodsCanBeCreated } from '../control-plane/pod-creation.ts';
import { drainEvidence } from '../describe/evidence.ts';
import { type Attempt, until } from '../runtime/attempt.ts';
import { apiOf, apiToChange } from '../runtime/clients.ts';
import { findNode, uncordon } from './nodes.ts';

/**
 * kubelet: only if it changes minor. checkpoints: for the kubelet's CPU or memory manager. remove: also for
 * maintenance. silent: the removal of a host that does not answer Slipway.
 */
export type DrainReason = 'kubelet' | 'checkpoints' | 'remove' | 'silent';

const TOLERATED = ['CriticalAddonsOnly', 'node-role.kubernetes.io/control-plane'];

async function isDue(at: Attempt, site: Site, node: LiveNode, why: DrainReason): Promise<boolean> {
  if (why === 'kubelet') return minorOf(node.version) !== minorOf(site.settings.version);
  // The Node of a host that is down says Ready for a minute more.
  return why !== 'silent' || (await at.host.probe(node.addresses[0] ?? node.name, KUBELET_PORT)) === 'open';
}

async function hasRoomForDns(api: Kubernetes): Promise<boolean> {
  const nodes = (await api.list({ apiVersion: 'v1', kind: 'Node' })).map((node) => nodeSchema.parse(node));
  return nodes.some(
    (node) =>
      isReady(node) &&
      !node.spec.unschedulable &&
      node.spec.taints.every(({ key, effect }) => effect === 'PreferNoSchedule' || TOLERATED.includes(key)),
  );
}

/** The last Ready CoreDNS pod, if it is on this node and another node could run one. */
async function lastDnsPod(api: Kubernetes, name: string): Promise<Record<string, string>> {
  const pods = await systemPods(api, 'kube-dns');
  const ready = pods.filter(isReady);
  const [last] = ready;
  if (!last || ready.some(({ spec }) => spec.nodeName !== name) || !(await hasRoomForDns(api))) return {};
  // With one replica, no other is made for as long as the ReplicaSet counts this one.
  if (pods.length === 1 && !(STAND_IN in last.metadata.annotations)) {
    const metadata = { labels: { 'pod-template-hash': null }, annotations: { [STAND_IN]: 'true' } };
    await api.patch(systemPodRef(last.metadata.name), { metadata });
  }
  return { [last.metadata.uid]: 'the last Ready CoreDNS pod, which stays until another is Ready' };
}

/** Two drains at once must not each count on the other's CoreDNS pod, so their rounds take turns. */
let dnsRound: Promise<unknown> = Promise.resolve();

async function round(api: Kubernetes, name: string, policy: DrainPolicy): Promise<Verdict> {
  if ((await systemPods(api, 'kube-dns', name)).length === 0) return drainOnce(api, name, policy);
  const verdict = dnsRound.then(async () => drainOnce(api, name, policy, await lastDnsPod(api, name)));
  dnsRound = verdict.catch(() => undefined);
  return verdict;
}

/** `readyDns`: if the node runs CoreDNS, how many of its pods are Ready in the cluster, and otherwise 0. */
export async function checkDrain(
  at: Attempt,
  site: Site,
  name: string,
  policy: DrainPolicy,
  why: DrainReason,
): Promise<{ due: boolean; readyDns: number }> {
  const api = await apiOf(at, site);
  const [node, dns] = await Promise.all([findNode(api, name), readyDnsPods(api)]);
  const readyDns = dns.some(({ spec }) => spec.nodeName === name) ? dns.length : 0;
  if (!node || !(await isDue(at, site, node, why))) return { due: false, readyDns };
  if (node.ready || why === 'kubelet') return { due: true, readyDns };
  // Without a kubelet, pods never finish leaving. Their data is still on the host, so the policy holds.
  await until(
    at,
    0,
    () => drainPermission(api, name, policy),
    () => drainEvidence(api, name, policy),
  );
  return { due: false, readyDns: 0 };
}

/** A drain that cannot finish gives the node back, so that a parked host keeps taking pods. */
export async function drain(
  at: Attempt,
  site: Site,
  name: string,
  policy: DrainPolicy,
  why: DrainReason,
): Promise<void> {
  const [api, { due }] = await Promise.all([apiToChange(at, site), checkDrain(at, site, name, policy, why)]);
  if (!due) return;
  const evidence = () => drainEvidence(api, name, policy);
  try {
    await assertPodsCanBeCreated(api);
    if (await cordon(api, name, at.operation)) at.did(`cordoned ${name}`);
    await until(at, policy.timeoutSeconds, () => round(api, name, policy), evidence);
  } catch (error) {
    if (error instanceof Failure && (error.kind === 'refused' || error.kind === 'not-ready'))
      await uncordon(at, site, name);
    throw error;
  }
  at.did(`drained ${name}`);
}
