// What `remove` would do.
import type { Read } from '../activities/runtime/contract.ts';
import type { RemoveParams, ResetParams } from '../cluster/inputs.ts';
import { membersOf } from '../cluster/members.ts';
import { KUBELET_PORT, SSH_PORT } from '../cluster/net.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import type { Member } from '../cluster/records.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Cluster, HostSpec } from '../cluster/spec.ts';
import type { HostObservation, Survey } from '../cluster/survey.ts';
import { basisOf, survey } from '../inspect/survey.ts';
import { type Draft, memberNamed, type Planning, runningRecord } from './draft.ts';
import { draftLeftover } from './reset.ts';

type Removal = Omit<Draft<RemoveParams>, 'kind' | 'detail'>;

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
): Removal {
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

function draftFor(file: Cluster, cluster: Cluster, survey: Survey, member: Member): Removal {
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

/** One failed login is no proof. A system with another host key is not the member, unless a kubelet runs there too. */
async function assertDead(read: Read, { hosts }: Survey, { address, name, ssh }: Member): Promise<void> {
  const { problems = [], refused = false } = hosts.find(({ spec }) => spec.address === address) ?? {};
  const stranger = problems.some((problem) => problem.name === 'HostKeyChanged');
  const witness = hosts.find(({ spec, seen }) => seen?.record && isControlPlane(spec));
  const ports = stranger ? [KUBELET_PORT] : [KUBELET_PORT, ssh.host === address ? ssh.port : SSH_PORT];
  const open = witness ? await read(witness.spec, 'openPorts', address, ports) : [];
  if (open.length === 0 && (stranger || !refused)) return;
  const reason = `${name} cannot be wiped, and is not dead: its ${open.includes(KUBELET_PORT) ? 'kubelet' : 'sshd'} answers. It would keep the cluster's keys.`;
  const remedy = 'Mend the login and run this again, or shut the host down first.';
  throw new Failure('refused', { name: 'HostAlive', host: address, reason, remedy }, ...problems);
}

export async function draftRemoval(
  { cluster, read }: Planning,
  first: Survey,
  host: string,
): Promise<Draft<RemoveParams | ResetParams>> {
  const members = first.record?.members ?? runningRecord(cluster, first).members;
  const unwiped = (first.record?.unwiped ?? []).filter(
    (old) => !members.some(({ address }) => address === old.address),
  );
  const member = memberNamed([...members, ...unwiped], host);
  if (!member) {
    const leftover = draftLeftover(cluster, first, host);
    if (leftover) return leftover;
    const remedy = `Its members are ${members.map(({ name }) => name).join(', ')}.`;
    throw refusal('UnknownHost', `${host} is no member of ${cluster.name}.`, remedy);
  }
  const listed = withMemberListed(cluster, member);
  const found = listed === cluster ? first : await survey(read, listed);
  const removal = draftFor(cluster, listed, found, member);
  const { dead, replaced } = removal.params;
  if (dead && !replaced) await assertDead(read, found, member);
  const invoked = {
    command: 'remove',
    host: member.address,
    dead: removal.warnings.some(({ name }) => name === 'DeadHost'),
  } as const;
  return { ...removal, kind: 'remove', detail: [member.address, dead], invoked };
}
