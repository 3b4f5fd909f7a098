// A member at a new address. From the survey on, all speaks of it by that address, and its member says where it was.
import { hostPort } from './net.ts';
import type { Problem } from './problem.ts';
import { sameSettings, type ClusterRecord } from './records.ts';
import { isControlPlane } from './site.ts';
import type { Settings } from './spec.ts';
import type { Survey } from './survey.ts';

export interface Move {
  name: string;
  from: string;
  to: string;
}

export function movesIn(record: ClusterRecord | undefined): Move[] {
  return (
    record?.members.flatMap(({ name, movedFrom: from, address: to }) =>
      from === undefined ? [] : { name, from, to },
    ) ?? []
  );
}

/** The same machine, with the same record, at an address of no member, while the file no longer lists its own. */
export function newMoves({ hosts, record }: Pick<Survey, 'hosts' | 'record'>): Move[] {
  if (record?.stage !== 'running') return [];
  const listed = new Set(hosts.map(({ spec }) => spec.address));
  const members = new Set(record.members.map(({ address }) => address));
  const unlisted = record.members.filter(({ address, joined }) => joined && !listed.has(address));
  return unlisted.flatMap(({ name, address: from, machineId }) => {
    const [host, ...twins] = hosts.filter(
      ({ spec, seen }) =>
        !members.has(spec.address) &&
        seen?.record?.cluster.id === record.id &&
        seen.record.name === name &&
        seen.facts.machineId === machineId,
    );
    return host && twins.length === 0 ? { name, from, to: host.spec.address } : [];
  });
}

export function withMoves<R extends ClusterRecord | undefined>(record: R, moves: Move[] = []): R {
  if (!record || moves.length === 0) return record;
  const moveOf = (name: string) => moves.find((move) => move.name === name);
  const members = record.members.map((member) => {
    const to = moveOf(member.name)?.to ?? member.address;
    return to === member.address ? member : { ...member, address: to, movedFrom: member.movedFrom ?? member.address };
  });
  const follow = (address: string) =>
    members[record.members.findIndex((each) => each.address === address)]?.address ?? address;
  const unapproved = record.unapproved?.map((canary) => ({ ...canary, hosts: canary.hosts.map(follow) }));
  return { ...record, members, seed: follow(record.seed), unapproved };
}

/** As it will be once its members have followed. */
export function afterMoves(survey: Survey, moves: Move[]): Survey {
  const record = withMoves(survey.record, moves);
  const pending = new Map(movesIn(record).map((move) => [move.name, move]));
  if (pending.size === 0) return survey;
  return {
    ...survey,
    record,
    nodes: survey.nodes?.map((node) => {
      const move = pending.get(node.name);
      return move
        ? { ...node, addresses: [...new Set([move.to, ...node.addresses.filter((each) => each !== move.from)])] }
        : node;
    }),
    etcd: survey.etcd?.map((member) => {
      const move = member.external ? undefined : pending.get(member.name);
      return move ? { ...member, peerUrls: [`https://${hostPort(move.to, 2380)}`] } : member;
    }),
  };
}

/** A move restarts its host's components at once and under no policy, so it may bring no other change with it. */
export function whyNotMove({ hosts, nodes }: Survey, record: ClusterRecord, wanted: Settings): Problem[] {
  const moves = movesIn(record);
  const { applied } = record;
  const { controlPlaneEndpoint } = wanted.kubeadm;
  const followed = { ...applied, kubeadm: { ...applied.kubeadm, controlPlaneEndpoint } };
  const voters = applied.kubeadm.etcd.external
    ? []
    : record.members.filter((member) => isControlPlane(member) && member.joined);
  const unmoved = voters.filter(({ movedFrom }) => movedFrom === undefined).length;
  return moves.flatMap(({ name, from, to: host }): Problem[] => {
    const problem = (why: string, remedy: string) => [
      { name: 'Move', host, reason: `${name} has moved from ${from}, but ${why}.`, remedy },
    ];
    const seen = hosts.find(({ spec }) => spec.address === host)?.seen;
    const isVoter = voters.some(({ address }) => address === host);
    const anew = `Run \`slipway remove ${name}\`, then apply, to have it join anew.`;
    if (seen?.facts.network?.addresses.includes(host) === false)
      return problem(
        `the host does not have the address ${host}`,
        'Give it that address first. To log in through another, set its ssh.host.',
      );
    if (record.upgrade)
      return problem('an upgrade is under way', `Give it its former address until that has ended. Or: ${anew}`);
    if (!sameSettings(followed, wanted))
      return problem('the file has other changes too', 'Apply the new address alone first.');
    if ((nodes?.find((node) => node.name === name)?.version ?? applied.version) !== applied.version)
      return problem(`its kubelet is not ${applied.version}`, anew);
    if (isVoter && seen?.etcdData === false) return problem('it has lost its etcd data', anew);
    if (!isVoter || (unmoved + 1) * 2 > voters.length) return [];
    return problem(
      'so have too many other etcd members for a quorum',
      'Give all but one their former addresses, and move one at a time.',
    );
  });
}
