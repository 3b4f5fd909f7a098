// The parts of a plan that come from no resource.
import { OLD_REVISIONS } from '../../cluster/encryption.ts';
import { canonical } from '../../cluster/json.ts';
import type { Change, HostPlan } from '../../cluster/plan.ts';
import type { Problem } from '../../cluster/problem.ts';
import { type ClusterRecord, type Member, sameSettings } from '../../cluster/records.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { Cluster } from '../../cluster/spec.ts';
import type { Survey } from '../../cluster/survey.ts';
import type { AssessedHost } from './assess.ts';

const identity = ({ name, joined, hostKey, machineId, queue }: Member) =>
  canonical({ name, joined, hostKey, machineId, queue });

export function recordChanges(cluster: Cluster, record: ClusterRecord | undefined, hosts: AssessedHost[]): Change[] {
  if (record?.stage !== 'running') return [];
  const recorded = new Map(record.members.map((member) => [member.address, identity(member)]));
  const outdated = hosts.flatMap(({ known, plan }) => {
    const current =
      !known ||
      plan.action === 'join' ||
      plan.action === 'move' ||
      recorded.get(plan.address) === identity(known.member);
    return current ? [] : [`the identity of ${known.node.name}`];
  });
  if (!sameSettings(record.applied, cluster.settings)) outdated.unshift("the file's settings");
  return outdated.length > 0
    ? [{ phase: 'upload-config', what: "Slipway's record", reason: `takes ${outdated.join(', ')}` }]
    : [];
}

const DISRUPTIVE = ['etcd', 'kube-apiserver', 'kubelet'];

export function cautions(cluster: Cluster, { etcd = [], nodes = [], record }: Survey, hosts: HostPlan[]): Problem[] {
  const warnings: Problem[] = [];
  if (cluster.settings.encryptSecrets && record?.stage === 'running' && !record.applied.encryptSecrets)
    warnings.push(OLD_REVISIONS);
  const { external } = cluster.settings.kubeadm.etcd;
  const servers = record?.members.filter((member) => isControlPlane(member) && member.joined) ?? [];
  const voters = (external ? servers : etcd.filter(({ learner }) => !learner)).length;
  const restarts = hosts
    .filter(isControlPlane)
    .flatMap(({ changes }) => changes.flatMap((change) => change.restarts ?? []));
  const outage = voters === 1 ? DISRUPTIVE : voters === 2 && !external ? ['etcd', 'kubelet'] : [];
  if (restarts.some((component) => outage.includes(component))) {
    warnings.push({
      name: 'Outage',
      reason: `With ${voters === 1 ? 'one control-plane host' : 'two etcd voters'}, a restart means a short outage of the API.`,
      remedy: 'Running pods are not affected. Three control-plane hosts avoid it.',
    });
  }
  const joining = cluster.settings.network === 'builtin' && hosts.some(({ action }) => action === 'join');
  const live = new Map(nodes.map((node) => [node.name, node]));
  for (const { address: host, name = '', action } of hosts) {
    const node = live.get(name);
    if (node && action === 'hold' && joining) {
      const reason = `${name} is held, so it gets no route to the pods of the hosts that join.`;
      warnings.push({ name: 'HeldRoutes', host, reason, remedy: 'Apply again once the hold is lifted.' });
    }
    if (node && !node.ready && action === 'none') {
      const reason = `${name} is as the file wants it, but is not Ready: ${node.complaint ?? 'it has not reported'}`;
      warnings.push({ name: 'NodeReady', host, reason, remedy: 'Read `journalctl -u kubelet` on the host.' });
    }
  }
  return warnings;
}
