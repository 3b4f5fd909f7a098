// Signs from the cluster's own pods: CoreDNS, kube-proxy and the addons.
import { saying } from '../../cluster/cause.ts';
import { cureFor } from '../../cluster/cures.ts';
import type { Problem } from '../../cluster/problem.ts';
import type { ClusterState, PodTrouble, Symptom, Workload } from './examination.ts';

export function explained<P extends Problem>(problem: P, trouble: PodTrouble | undefined, unmade?: string): P {
  const cause = trouble ? trouble.cause : unmade;
  const subject = trouble
    ? ` Its pod ${trouble.pod} ${trouble.state}.`
    : unmade
      ? ' Its controller cannot make a pod.'
      : '';
  return {
    ...problem,
    reason: problem.reason + subject + saying(cause),
    remedy: cureFor(cause ?? trouble?.output?.at(-1)) ?? problem.remedy,
    evidence: trouble?.log,
    output: trouble?.output,
  };
}

function signsOf(
  { name, title, absent, wanted, ready, nodes, troubles, unmade }: Workload,
  { hosts }: ClusterState,
): Symptom[] {
  if (absent) return [{ name, reason: `${title} is not installed.`, remedy: 'Run `slipway apply`.' }];
  if (name === 'CoreDNS' && wanted === 0) {
    const remedy =
      'Scale it up: `kubectl -n kube-system scale deployment coredns --replicas=2`. With a DNS of your own, set dns.disabled.';
    return [{ name, reason: 'CoreDNS is scaled to 0, so no name resolves in pods.', remedy }];
  }
  const remedy = 'Read its pods with `slipway describe pod NAME -n NAMESPACE`, and their logs.';
  const byName = new Map(hosts.map((host) => [host.name, host]));
  const isDown = ({ node }: PodTrouble) => node !== undefined && byName.get(node)?.node?.ready === false;
  const onDownNodes = troubles.filter(isDown);
  const own = troubles.filter((trouble) => !isDown(trouble));
  if (name !== 'KubeProxy') {
    const reason = `${title} has ${ready} of ${wanted} pods Ready.`;
    if (ready >= wanted) return [];
    const [stranded] = onDownNodes;
    if (ready > 0 && stranded && ready + onDownNodes.length >= wanted)
      return [{ name, reason, remedy, host: byName.get(stranded.node)?.address, is: 'node' }];
    return [explained({ name, reason, remedy }, own[0] ?? stranded, unmade)];
  }
  const served = new Set(nodes);
  const unserved = hosts.filter((host) => host.node?.ready && host.name !== undefined && !served.has(host.name));
  const missing = 'Run `slipway plan`, which shows whether its DaemonSet was edited.';
  return [
    ...own.map((trouble) =>
      explained({ name, host: byName.get(trouble.node)?.address, reason: 'kube-proxy is not Ready.', remedy }, trouble),
    ),
    ...unserved.map(({ address: host }) =>
      explained(
        { name, host, reason: 'It has no kube-proxy pod, so its Services go stale.', remedy: missing },
        undefined,
        unmade,
      ),
    ),
  ];
}

export function workloadSigns(cluster: ClusterState): Symptom[] {
  if (!(cluster.workloads instanceof Error)) return (cluster.workloads ?? []).flatMap((each) => signsOf(each, cluster));
  const reason = `CoreDNS, kube-proxy and the addons could not be examined: ${cluster.workloads.message}`;
  return [{ name: 'Workloads', reason, remedy: 'Run `slipway status` again.', unknown: true }];
}
