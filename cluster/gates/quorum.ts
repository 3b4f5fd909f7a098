// Whether etcd can bear a change. Each gate judges the live membership as it will be after the change, and members
// are matched by peer URL, because a learner that has not started has no name.
import { majorityOf, type Membership } from '../etcd.ts';
import { GO, type Verdict } from '../problem.ts';

type Member = Membership[number];

const find = (membership: Membership, peerUrl: string) => membership.find(({ peerUrls }) => peerUrls.includes(peerUrl));
const votersOf = (membership: Membership) => membership.filter(({ learner }) => !learner);
const downOf = (members: Membership) => members.filter(({ healthy }) => !healthy);
const labelOf = (member: Member) => member.name || member.peerUrls.join(',');
const listOf = (members: Membership) => members.map(labelOf).join(', ');

function wait(reason: string, remedy: string): Verdict {
  return { verdict: 'wait', name: 'Quorum', reason, remedy };
}

const REPAIR = 'Bring the unhealthy members back. `slipway status` says what is wrong with each.';

/** An empty list is a failed observation, and never proof that the way is clear. */
const UNKNOWN = wait('No etcd member has told who the voters are.', REPAIR);

/** A change of membership is itself a write, so it needs a majority now. */
function quorumNow(membership: Membership): Verdict {
  const voters = votersOf(membership);
  const down = downOf(voters);
  if (voters.length === 0) return UNKNOWN;
  if (voters.length - down.length >= majorityOf(voters)) return GO;
  return wait(`etcd has no quorum. Of ${voters.length} voters, these are unhealthy: ${listOf(down)}.`, REPAIR);
}

/**
 * For anything that restarts a member, its kubelet or its host.
 *
 * Stopping a member that is down, a learner or no member takes no healthy vote away, and may be the very repair that
 * is needed. A healthy voter goes only while every other voter is healthy, so this gate never makes two be down at
 * once. With three or more voters that keeps a majority. With one or two it means a short outage, which no order of
 * restarts avoids.
 */
export function mayTakeDown(membership: Membership, peerUrl: string): Verdict {
  const voters = votersOf(membership);
  if (voters.length === 0) return UNKNOWN;
  const member = find(voters, peerUrl);
  const down = downOf(voters);
  if (!member?.healthy || down.length === 0) return GO;
  return wait(`etcd member ${labelOf(member)} must stay up while others are unhealthy: ${listOf(down)}.`, REPAIR);
}

/**
 * A learner has no vote, so one that never starts costs nothing. etcd admits one at a time. If the peer is a member
 * already, an earlier attempt added it and there is nothing left to guard.
 */
export function mayAddLearner(membership: Membership, peerUrl: string): Verdict {
  if (find(membership, peerUrl)) return GO;
  const learner = membership.find((member) => member.learner);
  if (!learner) return quorumNow(membership);
  return wait(
    `etcd admits one learner at a time, and ${labelOf(learner)} is one.`,
    'Let that host finish joining, or drop it with `slipway remove HOST`.',
  );
}

/**
 * Promotion can raise the majority by one, so the new voter must be there to supply that vote: with one voter,
 * promoting a dead learner would stop the cluster for good. A voter passes, since the reply to an earlier promotion
 * may have been lost.
 */
export function mayPromote(membership: Membership, peerUrl: string): Verdict {
  if (votersOf(membership).length === 0) return UNKNOWN;
  const member = find(membership, peerUrl);
  if (!member) {
    const reason = `${peerUrl} is not an etcd member, so it cannot be promoted.`;
    return { verdict: 'refuse', name: 'Quorum', reason, remedy: 'Run `slipway apply` to join the host again.' };
  }
  if (!member.learner) return GO;
  const now = quorumNow(membership);
  if (now.verdict !== 'go' || member.healthy) return now;
  return wait(
    `The etcd learner ${labelOf(member)} ${member.name === '' ? 'has not started' : 'is unhealthy'}.`,
    "Read etcd's log on that host, and check that the other members can reach its peer port.",
  );
}

/**
 * Needs a majority before and after. Of three voters with one down, the one that is down may go (2 of 2 remain), but
 * a healthy one may not (1 of 2). Of two voters with one down neither may go: the removal could not be committed.
 */
export function mayRemove(membership: Membership, peerUrl: string): Verdict {
  if (votersOf(membership).length === 0) return UNKNOWN;
  const member = find(membership, peerUrl);
  if (!member) return GO;
  const left = votersOf(membership).filter((voter) => voter !== member);
  if (left.length === 0) {
    return {
      verdict: 'refuse',
      name: 'Quorum',
      reason: `${labelOf(member)} is the last etcd voter: the cluster's data would go with it.`,
      remedy: 'Add another control-plane host first, or use `slipway reset` to destroy the cluster.',
    };
  }
  const now = quorumNow(membership);
  const down = downOf(left);
  if (now.verdict !== 'go' || left.length - down.length >= majorityOf(left)) return now;
  return wait(`Without ${labelOf(member)}, etcd would have no quorum. Unhealthy: ${listOf(down)}.`, REPAIR);
}
