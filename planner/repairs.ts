// What `remove`, `reset` and `certs renew` would do, from a survey.
import { whyNoMajority } from '../cluster/gates/lifecycle.ts';
import { hostProblems } from '../cluster/gates/ownership.ts';
import type { RemoveParams, OperationParams, ResetParams } from '../cluster/inputs.ts';
import type { Intent } from '../cluster/intent.ts';
import { count } from '../cluster/lists.ts';
import { movesIn } from '../cluster/move.ts';
import { canonicalIp, isIp } from '../cluster/net.ts';
import { trailFolder } from '../cluster/paths.ts';
import type { Plan } from '../cluster/plan.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import type { ClusterRecord, Member } from '../cluster/records.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Cluster, HostSpec } from '../cluster/spec.ts';
import type { HostObservation, Survey } from '../cluster/survey.ts';
import { basisOf, membersOf } from '../inspect/survey.ts';

export interface Draft<R extends OperationParams> {
  summary: string[];
  warnings: Problem[];
  empty: boolean;
  params: Omit<R, 'backoffMs' | 'audit'>;
  plan?: Plan;
  /** Without it, no other home can carry the operation on. */
  invoked?: Intent;
}

/** The record of a cluster that runs, read from a majority. */
export function runningRecord(cluster: Cluster, survey: Survey): ClusterRecord {
  const problems = whyNoMajority(survey);
  if (problems.length > 0) throw new Failure('refused', ...problems);
  if (survey.record?.stage === 'running') return survey.record;
  const next = survey.record?.stage === 'restoring' ? 'restore' : 'apply';
  const reason = `No cluster ${cluster.name} runs on these hosts yet.`;
  throw refusal('NoCluster', reason, `Check the file, or run \`slipway ${next}\` first.`);
}

/** As `runningRecord`, for work that would restart a member with the address that it has left. */
export function settledRecord(cluster: Cluster, survey: Survey): ClusterRecord {
  const record = runningRecord(cluster, survey);
  const [move] = movesIn(record);
  if (move) throw refusal('Moved', `${move.name} has moved from ${move.from}.`, 'Run `slipway apply` first.', move.to);
  return record;
}

/** `word` is an address or a node name, as a user types it. */
export function memberNamed<M extends { address: string; name?: string }>(members: M[], word: string): M | undefined {
  const text = word.trim().toLowerCase();
  return members.find(({ address, name }) => name === text || (isIp(text) && address === canonicalIp(text)));
}

/** A member that the file no longer lists is reached as it was before, with the key of the hosts that are listed. */
export function withMemberListed(cluster: Cluster, { address, name, role, ssh, queue }: Member): Cluster {
  const [model] = [...cluster.hosts.filter((host) => host.role === role), ...cluster.hosts];
  if (!model || cluster.hosts.some((host) => host.address === address)) return cluster;
  const host: HostSpec = {
    ...model,
    address,
    name,
    role,
    secondAddress: undefined,
    pool: undefined,
    hold: undefined,
    queue,
    ssh: { ...model.ssh, ...ssh, hostKey: undefined },
  };
  return { ...cluster, hosts: [...cluster.hosts, host] };
}

/** For a host that an earlier removal could not wipe. */
function draftLateWipe(
  cluster: Cluster,
  survey: Survey,
  { name, role }: Member,
  { spec, seen, problems }: HostObservation,
): Draft<RemoveParams> {
  if (!seen) {
    const reason = `${name} is out of the cluster already. It cannot be wiped, as it still does not answer.`;
    throw new Failure(
      'refused',
      { name: 'DeadHost', host: spec.address, reason, remedy: 'Run this again once it does.' },
      ...problems,
    );
  }
  const gone = seen.record?.cluster.id !== survey.record?.id;
  const summary = gone
    ? [`Forget ${name}: nothing of ${cluster.name} is left at ${spec.address}.`]
    : [`Wipe ${name} (${spec.address}), which was removed from ${cluster.name} while it did not answer.`];
  const others = membersOf(cluster, survey).filter(({ node }) => node.address !== spec.address);
  const params = {
    cluster,
    basis: basisOf(survey, others),
    host: { ...spec, name, role },
    dead: gone,
    replaced: gone,
  };
  return { summary, warnings: [], empty: false, params };
}

export function draftRemoval(file: Cluster, cluster: Cluster, survey: Survey, member: Member): Draft<RemoveParams> {
  const record = runningRecord(cluster, survey);
  const { address, name, role } = member;
  const { external } = record.applied.kubeadm.etcd;
  const observed = survey.hosts.find(({ spec }) => spec.address === address);
  if (!observed) throw new Error(`${address} was not surveyed.`);
  if (
    role === 'control-plane' &&
    !record.members.some((other) => other.address !== address && isControlPlane(other) && other.joined)
  ) {
    const reason = `${name} is the last control-plane host: the cluster's ${external ? 'CAs' : 'data'} would go with it.`;
    throw refusal('Quorum', reason, 'Join another first, or use `slipway reset`.', address);
  }
  const known = membersOf(cluster, survey);
  const dead = !known.some(({ node }) => node.address === address);
  const replaced = dead && observed.seen !== undefined;
  if (!record.members.some((each) => each.address === address)) return draftLateWipe(cluster, survey, member, observed);
  const ready = survey.nodes?.find((node) => node.name === name)?.ready ?? true;
  const summary = [
    `Remove ${name} (${address}, ${role}) from ${cluster.name}:`,
    ready
      ? `  drain it${dead ? ' if its kubelet still answers' : ''}, honouring disruption budgets`
      : '  it is not Ready, so it is not drained; its pods are deleted with its Node',
    ...(role === 'control-plane' && !external
      ? ['  drop its etcd member, moving the leadership first if it has it']
      : []),
    dead
      ? '  leave its disk as it is'
      : `  wipe it: the kubelet, certificates${external ? ' and pods' : ', pods and any etcd data'}`,
    '  delete its Node',
  ];
  const warnings: Problem[] = [];
  if (dead) {
    const reason = `${name} is taken for dead and will not be wiped. ${observed.problems[0]?.reason ?? 'Another machine answers at its address.'}`;
    warnings.push({
      name: 'DeadHost',
      host: address,
      reason,
      remedy: `Its disk still holds the cluster's keys. Destroy it, or run \`slipway remove ${name}\` again if the host comes back.`,
    });
  }
  if (file.hosts.some((host) => host.address === address)) {
    warnings.push({
      name: 'StillListed',
      host: address,
      reason: `The file still lists ${name}.`,
      remedy: 'Take it out, or the next `apply` joins it again.',
    });
  }
  const params = { cluster, basis: basisOf(survey, known), host: { ...observed.spec, name, role }, dead, replaced };
  return { summary, warnings, empty: false, params };
}

/** A listed host that missed the reset of an earlier cluster of this name. */
export function draftLeftover(cluster: Cluster, survey: Survey, word: string): Draft<ResetParams> | undefined {
  const leftovers = survey.hosts.flatMap(({ spec: { address }, seen }) => {
    const owner = seen?.record?.cluster;
    return seen?.record && owner?.name === cluster.name && owner.id !== survey.record?.id
      ? [{ address, name: seen.record.name, former: owner.id }]
      : [];
  });
  const host = memberNamed(leftovers, word);
  if (!host) return undefined;
  const summary = [
    `Wipe ${host.name} (${host.address}). It belongs to another cluster called ${cluster.name} (${host.former}), and not to this one.`,
  ];
  const params = {
    cluster,
    basis: basisOf(survey, membersOf(cluster, survey)),
    hosts: [host.address],
    former: host.former,
  };
  return { summary, warnings: [], empty: false, params };
}

export function draftReset(cluster: Cluster, survey: Survey): Draft<ResetParams> {
  const present = survey.hosts.filter(({ spec }) => spec.hold === undefined);
  const known = membersOf(cluster, survey).filter(({ node }) => node.hold === undefined);
  const refusals = present.flatMap(({ spec, seen, refused, problems }) => {
    const member = survey.record?.members.find(({ address }) => address === spec.address);
    const asJoined = { ...spec, name: undefined, role: seen?.record?.role ?? member?.role ?? spec.role };
    return seen
      ? hostProblems(asJoined, seen, { id: survey.record?.id, name: cluster.name }, member)
      : refused
        ? problems
        : [];
  });
  if (refusals.length > 0) throw new Failure('refused', ...refusals);
  const targets = present.filter(({ seen }) => !seen || (seen.record ?? seen.cluster ?? seen.claim));
  const listed = new Set(cluster.hosts.map(({ address }) => address));
  const spared = [
    ...survey.hosts.filter(({ spec }) => spec.hold !== undefined).map(({ spec }) => `${spec.address} is held`),
    ...present
      .filter(({ seen }) => seen && !seen.record && seen.facts.kubeletKubeconfigs.length > 0)
      .map(({ spec }) => `${spec.address} has an install that is not Slipway's`),
    ...(survey.record?.members ?? [])
      .filter(({ address }) => !listed.has(address))
      .map(({ name }) => `${name} is not in the file`),
  ];
  const { external } = (survey.record?.applied ?? cluster.settings).kubeadm.etcd;
  const summary = [
    `Destroy the cluster ${cluster.name}${external ? '' : ', with all its data,'} by wiping:`,
    ...targets.map(
      ({ spec, seen }) =>
        `  ${seen?.record?.name ?? spec.name ?? ''} ${spec.address} (${spec.role}${seen ? '' : ', does not answer'})`,
    ),
    ...(external
      ? [
          "The external etcd keeps the cluster's data, and the hosts keep its client files. The CAs and any key to its Secrets go.",
        ]
      : []),
    `The audit trail stays in ${trailFolder(cluster.name)} on the control-plane hosts. Before they go, save it with \`slipway history --export jsonl\`.`,
  ];
  return {
    summary: targets.length > 0 ? summary : [],
    warnings: spared.map((reason) => ({
      name: 'LeftAlone',
      reason: `${reason}, so it is not wiped.`,
      remedy: 'Wipe it by other means if it should be.',
    })),
    empty: targets.length === 0,
    invoked: { command: 'reset' },
    params: { cluster, basis: basisOf(survey, known), hosts: targets.map(({ spec }) => spec.address) },
  };
}

export function draftRenewal(cluster: Cluster, survey: Survey): Draft<OperationParams> {
  const { certFile } = settledRecord(cluster, survey).applied.kubeadm.etcd.external ?? {};
  const known = membersOf(cluster, survey);
  const hosts = known.filter(({ node, member }) => member.joined && node.hold === undefined);
  const servers = hosts.filter(({ node }) => isControlPlane(node)).length;
  const summary = [
    `Renew the certificates of ${cluster.name}. The CAs stay as they are.`,
    `  on ${count(servers, 'control-plane host')}: every leaf certificate and kubeconfig, then restart the components, host by host`,
    `  on ${count(hosts.length, 'host')}: the kubelet's client certificate, then restart the kubelet`,
    ...(certFile ? [`  not ${certFile}: replace that yourself, and \`slipway apply\` restarts the API servers`] : []),
  ];
  return {
    summary,
    warnings: survey.hosts.flatMap(({ problems }) => problems),
    empty: false,
    invoked: { command: 'renew' },
    params: { cluster, basis: basisOf(survey, known) },
  };
}
