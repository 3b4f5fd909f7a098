// Changes to etcd's membership, made from any control-plane host. Each observes first, so a lost reply does no harm.
import type { Etcd } from '../../access/host.ts';
import type { Membership } from '../../cluster/etcd.ts';
import { alarmProblems } from '../../cluster/gates/etcd-space.ts';
import { mayAddLearner, mayPromote, mayRemove } from '../../cluster/gates/quorum.ts';
import { Failure, GO, messageOf, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { peerUrl } from '../../render/static-pods.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { etcdOf } from '../runtime/clients.ts';
import { assertClaim } from '../state/claim.ts';
import type { Peers } from './member.ts';
import { addressOf, observeEtcd } from './membership.ts';

type Member = Membership[number];

/** Only a cluster with a quorum can say that a host is no member. */
export async function findMember(at: Attempt, site: Site, address: string): Promise<Member | null> {
  const membership = await observeEtcd(at, site);
  if (!membership.some(({ healthy, learner }) => healthy && !learner)) {
    const remedy = 'Bring its members back. `slipway status` says what is wrong with each.';
    throw new Failure('transient', { name: 'Quorum', reason: 'etcd has no quorum.', remedy });
  }
  return membership.find((member) => addressOf(member) === address) ?? null;
}

interface Round {
  membership: Membership;
  member: Member | undefined;
  /** Makes one change through the leader if the gate allows it. The next round sees whether it took. */
  act: (gate: Verdict, what: string, change: (leader: Etcd) => Promise<unknown>) => Promise<Verdict>;
}

async function rounds(
  at: Attempt,
  site: Site,
  address: string,
  round: (round: Round) => Promise<Verdict> | Verdict,
): Promise<void> {
  // Even a member that runs on one of the cluster's hosts is not Slipway's to change.
  if (site.settings.kubeadm.etcd.external) return;
  const etcd = await etcdOf(at, site);
  async function look(again: boolean): Promise<Verdict> {
    const membership = await observeEtcd(at, site);
    const leader = membership.find((member) => member.leader);
    return round({
      membership,
      member: membership.find((member) => addressOf(member) === address),
      async act(gate, what, change) {
        if (gate.verdict !== 'go') return gate;
        const remedy = "Check that the control-plane hosts reach each other on port 2380, and read etcd's log.";
        if (!leader) return wait('Etcd', `etcd has no leader to ${what}.`, remedy);
        await assertClaim(at);
        // etcd itself holds a change back until its members have been connected for some seconds.
        const objection = await change(etcd(addressOf(leader))).then(
          () => '',
          (error: unknown) => ` ${messageOf(error)}`,
        );
        return again && objection === '' ? look(false) : wait('Etcd', `etcd has yet to ${what}.${objection}`, remedy);
      },
    });
  }
  await until(at, site.settings.timeouts.etcdAPICall, () => look(true));
}

/** Adds the host as a learner unless it is a member, and gives the `--initial-cluster` to start it with. */
export async function addLearner(at: Attempt, site: Site, address: string, name: string): Promise<Peers> {
  const url = peerUrl(address);
  let peers: Peers = [];
  await rounds(at, site, address, ({ membership, member, act }) => {
    if (!member) return act(mayAddLearner(membership, url), `add ${name} as a learner`, (etcd) => etcd.addLearner(url));
    peers = membership.map((each) => ({
      name: each === member ? name : each.name || each.id,
      peerUrl: peerUrl(addressOf(each)),
    }));
    return GO;
  });
  return peers;
}

export async function promote(at: Attempt, site: Site, address: string): Promise<void> {
  await rounds(at, site, address, ({ membership, member, act }) => {
    const gate = mayPromote(membership, peerUrl(address));
    return member?.learner ? act(gate, `promote ${member.name}`, (etcd) => etcd.promote(member.id)) : gate;
  });
}

/** With an id, only that very member goes: whatever has taken its place at the address stays. */
export async function dropMember(at: Attempt, site: Site, address: string, id: string | null): Promise<void> {
  await rounds(at, site, address, ({ membership, member, act }) => {
    if (!member || (id !== null && member.id !== id)) return GO;
    const gate = mayRemove(membership, peerUrl(address));
    const heir = membership.find((other) => other !== member && other.healthy && !other.learner);
    if (member.leader && heir)
      return act(gate, `move its leadership to ${heir.name}`, (etcd) => etcd.moveLeader(heir.id));
    return act(gate, `drop the member at ${address}`, async (etcd) => {
      await etcd.remove(member.id);
      at.did(`dropped etcd member ${member.name || address}`);
    });
  });
}

/** Undoes a join that was skipped or cancelled, so that its learner does not block the next one. True if there was one. */
export async function dropLearner(at: Attempt, site: Site, address: string): Promise<boolean> {
  if (site.settings.kubeadm.etcd.external) return false;
  const member = await findMember(at, site, address);
  if (member?.learner) await dropMember(at, site, address, member.id);
  return member?.learner ?? false;
}

/** An upgrade starts only on a cluster that can lose a member. */
export async function assertEtcdHealthy(at: Attempt, site: Site): Promise<void> {
  await until(at, site.settings.timeouts.etcdAPICall, async () => {
    const membership = await observeEtcd(at, site);
    const [alarm] = alarmProblems(membership);
    if (alarm) return { verdict: 'refuse', ...alarm };
    const down = membership.filter(({ healthy }) => !healthy);
    if (down.length === 0) return GO;
    const names = down.map((member) => member.name || addressOf(member)).join(', ');
    return wait(
      'EtcdHealth',
      `These etcd members are unhealthy: ${names}.`,
      'Bring them back. `slipway status` says what is wrong with each.',
    );
  });
}
