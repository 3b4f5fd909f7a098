// Whose a host is, and who may change the cluster.
import { Failure, type Problem } from '../problem.ts';
import type { Claim, Member } from '../records.ts';
import type { HostSpec } from '../spec.ts';
import type { Observation } from '../survey.ts';

/** `holder` is unknown when another operation won the race for the claim. */
export function heldBy(holder: Claim | undefined): Failure {
  const who = holder
    ? `Operation ${holder.operation} of ${holder.actor} has held the cluster since ${new Date(holder.since).toISOString()}, through another Temporal server.`
    : 'Another operation has just claimed the cluster.';
  return new Failure('held', {
    name: 'Held',
    reason: who,
    remedy:
      'Let it finish or come to rest (`slipway status`). If it is gone for good, such as with a lost SLIPWAY_HOME, run `slipway apply --take-over`.',
  });
}

export function wiped(host: string): Failure {
  const reason = 'It has been wiped since this operation was planned, so it must join anew.';
  return new Failure('outdated', { name: 'Wiped', host, reason, remedy: 'Run `slipway apply` again.' });
}

/** Why a host may not be treated as the file describes it. `cluster.id` is absent while no record of it has been seen. */
export function hostProblems(
  spec: HostSpec,
  { record, cluster: kept, hostKey }: Observation,
  cluster: { id?: string; name: string },
  member: Member | undefined,
): Problem[] {
  const problem = (name: string, reason: string, remedy: string) => [{ name, host: spec.address, reason, remedy }];
  if (member?.hostKey && hostKey && hostKey !== member.hostKey && spec.ssh.hostKey === undefined) {
    return problem(
      'HostKey',
      `Its SSH host key is ${hostKey}, but the cluster has pinned ${member.hostKey}.`,
      `If the host was reinstalled, check the key on its console and set ssh.hostKey: ${hostKey} for it.`,
    );
  }
  const other = [record?.cluster, kept].find(
    (owner) => owner && (owner.name !== cluster.name || owner.id !== (cluster.id ?? owner.id)),
  );
  if (other) {
    return problem(
      'OtherCluster',
      `It belongs to the cluster ${other.name} (${other.id}), not to ${cluster.name}${cluster.id ? ` (${cluster.id})` : ''}.`,
      other.name === cluster.name
        ? `If it only missed the reset of an earlier cluster, \`slipway remove ${spec.address}\` wipes it.`
        : "Check the address and the cluster's name in the file. To reuse the host, reset it with that cluster's file.",
    );
  }
  const replace = `Run \`slipway remove ${spec.address}\`, then apply, to have it join anew.`;
  const role = record?.role ?? member?.role ?? spec.role;
  if (role !== spec.role)
    return problem('Role', `It joined as a ${role} host, but the file says ${spec.role}.`, replace);
  if (member?.joined && record && record.name !== member.name) {
    return problem('NodeName', `It joined as ${member.name}, but now calls itself ${record.name}.`, replace);
  }
  const name = record?.name ?? (member?.joined ? member.name : undefined);
  if (name !== undefined && spec.name !== undefined && name !== spec.name) {
    return problem(
      'NodeName',
      `It joined as ${name}, and a node's name is fixed, but the file says ${spec.name}.`,
      replace,
    );
  }
  return [];
}
