import { canonical } from '../../cluster/json.ts';
import { CLAIM, CLUSTER_RECORD, FENCE } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Claim } from '../../cluster/records.ts';
import type { Bookkeeping } from '../../cluster/survey.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { claimIn, clusterRecordIn, fenceIn, recordFile } from './records.ts';

export async function readBookkeeping(at: Attempt): Promise<Bookkeeping> {
  const found = await at.host.read([CLAIM, CLUSTER_RECORD, FENCE]);
  return { cluster: clusterRecordIn(found), claim: claimIn(found), epoch: fenceIn(found)?.epoch ?? 0 };
}

/** Replaces the claim that was read earlier. Null if another operation has claimed the host since. */
export async function claim(at: Attempt, mine: Claim, earlier: Claim | null): Promise<Bookkeeping | null> {
  const found = await at.host.read([CLAIM]);
  const present = claimIn(found);
  if (present?.operation !== mine.operation && canonical(present ?? null) !== canonical(earlier)) return null;
  return (await at.change.swap(recordFile(CLAIM, mine), found.get(CLAIM)?.content)) ? readBookkeeping(at) : null;
}

/** Leaves alone a host that was wiped, or that another operation has claimed. */
export async function release(at: Attempt): Promise<void> {
  const found = await at.host.read([CLAIM]);
  const present = claimIn(found);
  if (present?.operation !== at.operation) return;
  await at.change.swap(recordFile(CLAIM, { ...present, released: true }), found.get(CLAIM)?.content);
}

/**
 * The fence for changes to etcd and the API, which cannot check a token themselves. It records nothing, so it does
 * not shut out this operation's own work on the host.
 */
export async function assertClaim(at: Attempt): Promise<void> {
  const present = claimIn(await at.host.read([CLAIM]));
  if (!present || present.epoch <= at.epoch) return;
  throw new Failure('held', {
    name: 'Fenced',
    reason: `Operation ${present.operation} of ${present.actor} has taken over the cluster.`,
    remedy: 'Let it finish, then plan again.',
  });
}
