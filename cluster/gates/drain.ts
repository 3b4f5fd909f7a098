// Which pods a drain may evict, and when it is over.
import { GO, type Verdict } from '../problem.ts';
import type { DrainPolicy } from '../spec.ts';

export interface DrainPod {
  namespace: string;
  name: string;
  uid: string;
  /** `kubelet` for the mirror of a static pod. `none` also for a pod whose DaemonSet is gone. */
  owner: 'kubelet' | 'daemon-set' | 'controller' | 'none';
  emptyDir: boolean;
  /** Succeeded or Failed. */
  finished: boolean;
  terminating: boolean;
  finalizers: string[];
}

interface Objection {
  setting: Exclude<keyof DrainPolicy, 'timeoutSeconds'>;
  allow: string;
  pods: string;
  applies: (pod: DrainPod) => boolean;
}

const OBJECTIONS: Objection[] = [
  { setting: 'daemonSets', allow: 'ignore', pods: 'pods of a DaemonSet', applies: (pod) => pod.owner === 'daemon-set' },
  {
    setting: 'emptyDir',
    allow: 'delete',
    pods: 'pods whose emptyDir data would be lost',
    applies: (pod) => pod.emptyDir && mustLeave(pod),
  },
  {
    setting: 'barePods',
    allow: 'delete',
    pods: 'pods that no controller would replace',
    applies: (pod) => pod.owner === 'none',
  },
];

const nameOf = (pod: DrainPod) => `${pod.namespace}/${pod.name}`;

/** A DaemonSet would put its pod straight back, and evicting a mirror does not stop the static pod. */
export function mustLeave(pod: DrainPod): boolean {
  return pod.owner !== 'kubelet' && (pod.owner !== 'daemon-set' || pod.finished);
}

/** Refuses if the policy forbids any pod, naming them all. A pod that has finished or is ending has nothing to lose. */
export function mayDrain(node: string, pods: DrainPod[], policy: DrainPolicy): Verdict {
  const running = pods.filter((pod) => !pod.finished && !pod.terminating);
  const found = OBJECTIONS.filter(({ setting }) => policy[setting] === 'refuse')
    .map((objection) => ({ ...objection, names: running.filter(objection.applies).map(nameOf) }))
    .filter(({ names }) => names.length > 0);
  if (found.length === 0) return GO;
  const findings = found.map(({ pods, names }) => `${pods} (${names.join(', ')})`);
  const settings = found.map(({ setting, allow }) => `rollout.drain.${setting} to ${allow}`);
  return {
    verdict: 'refuse',
    name: 'Drain',
    reason: `Node ${node} cannot be drained. It runs ${findings.join(' and ')}.`,
    remedy: `Move or delete these pods, or set ${settings.join(' and ')}.`,
  };
}

/** The pods that the policy forbids a drain for. If there are none, those that it waits for, the ending ones last. */
export function inTheWay(pods: DrainPod[], policy: DrainPolicy): DrainPod[] {
  const forbidden = pods.filter((pod) => mayDrain('', [pod], policy).verdict !== 'go');
  if (forbidden.length > 0) return forbidden;
  return pods.filter(mustLeave).sort((a, b) => Number(a.terminating) - Number(b.terminating));
}

/** `blocked` has, by pod uid, the API server's reason for declining an eviction. It names the budget. */
export function drained(node: string, pods: DrainPod[], blocked: Record<string, string>): Verdict {
  const left = pods.filter(mustLeave);
  if (left.length === 0) return GO;
  const stateOf = (pod: DrainPod) => {
    if (!pod.terminating) return blocked[pod.uid] ?? 'not evicted yet';
    return pod.finalizers.length > 0 ? `terminating, with finalizers ${pod.finalizers.join(', ')}` : 'terminating';
  };
  return {
    verdict: 'wait',
    name: 'Drain',
    reason: `Node ${node} still has ${left.map((pod) => `${nameOf(pod)} (${stateOf(pod)})`).join(', ')}.`,
    remedy: left.some((pod) => !pod.terminating && pod.uid in blocked)
      ? 'Slipway never overrides a disruption budget. Add healthy replicas on other nodes, or relax the budget.'
      : "Check that the node's kubelet is running, or raise rollout.drain.timeout.",
  };
}
