import type { Membership } from '../etcd.ts';
import { alarmProblems } from '../gates/etcd-space.ts';
import { etcdMemberAt } from '../survey.ts';
import { awaitsQuorum } from './components.ts';
import { type Chart, DEPENDANTS, healthOfPart, type Patient, type Sign } from './examination.ts';

type Seat = Membership[number] & { host?: Patient };

/** An external member has no host. */
function votersOf({ etcd = [], hosts }: Chart): Seat[] {
  const seats = new Map(hosts.map((host) => [etcdMemberAt(etcd, host.address), host]));
  return etcd.filter(({ learner }) => !learner).map((member) => ({ ...member, host: seats.get(member) }));
}

const etcdOn = ({ host }: Seat) => host && healthOfPart(host, 'etcd');

/** By name: etcd's own order of members is one of chance. */
const titles = (seats: Seat[]) =>
  seats
    .map(({ name, host, peerUrls }) => `${name} (${host?.address ?? peerUrls.join(', ')})`)
    .sort()
    .join(', ');

const RESTORE = 'If a majority is lost for good, run `slipway restore` with the latest backup.';

/** Without a quorum no member is healthy, so only a look at each host tells the lost members from the survivors. */
export function quorumSigns(chart: Chart): Sign[] {
  const sign = { name: 'Quorum', explains: ['etcd', ...DEPENDANTS.etcd] } as const;
  const voters = votersOf(chart);
  if (!chart.etcd) {
    const reason = 'No etcd member answers.';
    const remedy = `Bring back a majority of the members. ${RESTORE}`;
    if (!chart.apiAnswers) return [{ ...sign, reason, remedy }];
    const unseen = 'Check that the control-plane hosts reach port 2379 of the members, with valid certificates.';
    return [{ name: 'EtcdUnseen', reason: 'The API answers, but no etcd member answers Slipway.', remedy: unseen }];
  }
  const needed = Math.floor(voters.length / 2) + 1;
  if (voters.filter((seat) => seat.healthy).length >= needed) return [];
  const left = voters.filter((seat) => seat.healthy || awaitsQuorum(etcdOn(seat)) || etcdOn(seat)?.state === 'up');
  const lost = voters.filter((seat) => !left.includes(seat));
  const verdict = voters.some(({ host }) => host) ? 'down' : 'not serving';
  const reason = [
    `etcd has lost its quorum, which takes ${needed} of its ${voters.length} voters.`,
    ...(lost.length > 0 ? [`These are ${verdict}: ${titles(lost)}.`] : []),
    ...(left.length > 0 ? [`Still running: ${titles(left)}.`] : []),
  ].join(' ');
  const remedy =
    left.length >= needed
      ? 'Enough members run, but they have no leader. Check that they reach each other on port 2380, and read their logs.'
      : `Bring back ${needed - left.length} of them with its data, and etcd recovers by itself. ${RESTORE}`;
  return [{ ...sign, reason, remedy }];
}

export function alarmSigns({ etcd }: Chart): Sign[] {
  return alarmProblems(etcd).map((problem) => ({ ...problem, explains: DEPENDANTS['kube-apiserver'] }));
}

export function memberSigns(chart: Chart): Sign[] {
  return votersOf(chart)
    .filter(({ healthy }) => !healthy)
    .map((seat) => ({
      name: 'EtcdMember',
      host: seat.host?.address,
      reason: `The etcd member ${titles([seat])} is unhealthy.`,
      remedy: 'Check that it runs, and that the other members and control-plane hosts reach its ports 2379 and 2380.',
      is: 'member',
    }));
}
