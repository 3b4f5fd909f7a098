import { alarmsOf, majorityOf, type Membership } from '../../cluster/etcd.ts';
import { alarmProblems } from '../../cluster/gates/etcd-space.ts';
import { SILENCE_REMEDY } from '../../cluster/problem.ts';
import { isControlPlane } from '../../cluster/site.ts';
import { etcdMemberAt } from '../../cluster/survey.ts';
import { awaitsQuorum } from './components.ts';
import { type ClusterState, DEPENDANTS, healthOfPart, type ExaminedHost, type Symptom } from './examination.ts';

type Seat = Membership[number] & { host?: ExaminedHost };

/** An external member has no host. */
function votersOf({ etcd = [], hosts }: ClusterState): Seat[] {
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

export type EtcdState = 'healthy' | 'degraded' | 'slow' | 'alarmed' | 'no-quorum' | 'unknown';

/** Nothing is known of it: its host did not answer, or is not in the file. */
const isUnseen = (seat: Seat) => !seat.healthy && !seat.external && (etcdOn(seat)?.state ?? 'unknown') === 'unknown';

/** An API server that lists Nodes has a quorum behind it, and so may the members that nobody could look at. */
export function etcdStateOf(cluster: ClusterState): EtcdState {
  const voters = votersOf(cluster);
  const healthy = voters.filter((seat) => seat.healthy).length;
  if (alarmsOf(cluster.etcd).length > 0) return 'alarmed';
  if (healthy >= majorityOf(voters))
    return healthy < voters.length ? 'degraded' : voters.some(({ slow }) => slow) ? 'slow' : 'healthy';
  if (cluster.apiAnswers) return 'unknown';
  if (cluster.etcd) return voters.filter(isUnseen).length >= majorityOf(voters) ? 'unknown' : 'no-quorum';
  const servers = cluster.hosts.filter((host) => isControlPlane(host) && host.joined !== false);
  const down = servers.filter((host) => /stopped|exiting/.test(healthOfPart(host, 'etcd')?.state ?? ''));
  return servers.length - down.length < majorityOf(servers) ? 'no-quorum' : 'unknown';
}

/** Only hosts that have answered, and have no data, count as lost for good. */
function restoreAdvice({ hosts }: ClusterState): string {
  const servers = hosts.filter((host) => isControlPlane(host) && healthOfPart(host, 'etcd') !== undefined);
  const kept = hosts.filter(isControlPlane).filter((host) => !servers.includes(host) || host.etcdData !== false);
  return kept.length < majorityOf(hosts.filter(isControlPlane))
    ? 'A majority has lost its data: run `slipway restore` with the latest backup.'
    : '';
}

/** Without a quorum no member is healthy, so only a look at each host tells the lost members from the survivors. */
export function quorumSigns(cluster: ClusterState): Symptom[] {
  const voters = votersOf(cluster);
  const needed = majorityOf(voters);
  if (voters.filter((seat) => seat.healthy).length >= needed) return [];
  const sign = { name: 'Quorum', explains: ['etcd', ...DEPENDANTS.etcd] } as const;
  if (cluster.apiAnswers) {
    const remedy = 'Check that the control-plane hosts reach port 2379 of the members, with valid certificates.';
    const reason = 'The API answers, so etcd has a quorum. But too few of its members answer Slipway.';
    return [{ ...sign, name: 'EtcdUnseen', reason, remedy, unknown: true }];
  }
  if (etcdStateOf(cluster) === 'unknown') {
    const reason = 'Whether etcd has a quorum is not known: too few of its members could be asked.';
    return [{ ...sign, name: 'EtcdUnseen', reason, remedy: SILENCE_REMEDY, unknown: true }];
  }
  if (!cluster.etcd)
    return [
      {
        ...sign,
        reason: 'No etcd member answers.',
        remedy: restoreAdvice(cluster) || 'Bring back a majority of the members.',
      },
    ];
  const left = voters.filter((seat) => seat.healthy || awaitsQuorum(etcdOn(seat)) || etcdOn(seat)?.state === 'up');
  const unseen = voters.filter(isUnseen);
  const lost = voters.filter((seat) => !left.includes(seat) && !unseen.includes(seat));
  const verdict = voters.some(({ host }) => host) ? 'down' : 'not serving';
  const reason = [
    `etcd has lost its quorum, which takes ${needed} of its ${voters.length} voters.`,
    ...(lost.length > 0 ? [`These are ${verdict}: ${titles(lost)}.`] : []),
    ...(unseen.length > 0 ? [`These do not answer: ${titles(unseen)}.`] : []),
    ...(left.length > 0 ? [`Still running: ${titles(left)}.`] : []),
  ].join(' ');
  const remedy =
    left.length >= needed
      ? 'Enough members run, but they have no leader. Check that they reach each other on port 2380, and read their logs.'
      : restoreAdvice(cluster) ||
        `Bring back ${needed - left.length} of them with its data, and etcd recovers by itself.`;
  return [{ ...sign, reason, remedy }];
}

export function slowSigns(cluster: ClusterState): Symptom[] {
  const slow = votersOf(cluster).filter((seat) => seat.slow);
  if (slow.length === 0) return [];
  const reason = `etcd has its quorum, but these members take seconds for a read: ${titles(slow)}.`;
  const remedy = "Look for a busy disk or processor on the control-plane hosts. etcd's log says what took too long.";
  return [{ name: 'EtcdSlow', reason, remedy, explains: DEPENDANTS.etcd }];
}

export function alarmSigns({ etcd }: ClusterState): Symptom[] {
  return alarmProblems(etcd).map((problem) => ({ ...problem, explains: DEPENDANTS['kube-apiserver'] }));
}

export function memberSigns(cluster: ClusterState): Symptom[] {
  return votersOf(cluster)
    .filter(({ healthy }) => !healthy)
    .map((seat) => ({
      name: 'EtcdMember',
      host: seat.host?.address,
      reason: `The etcd member ${titles([seat])} is unhealthy.`,
      remedy: 'Check that it runs, and that the other members and control-plane hosts reach its ports 2379 and 2380.',
      is: 'member',
    }));
}
