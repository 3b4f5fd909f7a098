// The approval that a canary owes. It is in the cluster's record, and so outlives the operation that began it.
import type { Canary } from '../../cluster/records.ts';
import { canaryAmong } from '../../cluster/rollout.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { listOf } from '../../cluster/words.ts';
import { saveRecord } from '../runtime/claim.ts';
import type { Operation } from '../runtime/operation.ts';

function saveCanaries(op: Operation, change: (canaries: Canary[]) => Canary[]): Promise<void> {
  return saveRecord(op, ({ unapproved = [] }) => {
    const left = change(unapproved);
    return { unapproved: left.length > 0 ? left : undefined };
  });
}

/** As `canaryAmong`, and it records that the approval is owed. */
export async function canaryOf(op: Operation, group: string, hosts: HostSpec[], size: number) {
  const { status } = op;
  const { kind } = status.progress;
  const isOurs = (canary: Canary) => canary.kind === kind && canary.group === group;
  const owed = op.record.unapproved?.find(isOurs);
  const canary = canaryAmong(hosts, size, owed);
  if (!canary) return undefined;
  const { addresses, due } = canary;
  if (!owed) await saveCanaries(op, (all) => [...all, { kind, group, hosts: addresses }]);

  async function awaitApproval(): Promise<void> {
    const names = addresses.map((address) => op.hosts.get(address)?.node.name ?? address);
    const reason = `The canary of ${group} has had its turn (${listOf(names)}); ${hosts.length - due.length} more to go.`;
    const given = status.approvals;
    const approved = owed !== undefined && status.approvedAhead;
    status.approvedAhead = false;
    await status.waitFor({ for: 'approval', reason }, () => approved || status.approvals > given);
    await saveCanaries(op, (all) => all.filter((canary) => !isOurs(canary)));
  }
  return { due, awaitApproval };
}

/** For an operation that has left no host behind: a canary that it did not meet was taken back. */
export async function forgetApprovals(op: Operation): Promise<void> {
  const isOthers = ({ kind }: Canary) => kind !== op.status.progress.kind;
  if (op.record.unapproved && !op.record.unapproved.every(isOthers))
    await saveCanaries(op, (all) => all.filter(isOthers));
}
