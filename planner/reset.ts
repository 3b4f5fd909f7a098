// What `reset` would do.
import { hostProblems } from '../cluster/gates/ownership.ts';
import type { ResetParams } from '../cluster/inputs.ts';
import { membersOf } from '../cluster/members.ts';
import { trailFolder } from '../cluster/paths.ts';
import { Failure } from '../cluster/problem.ts';
import type { Cluster } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';
import { basisOf } from '../inspect/survey.ts';
import { type Draft, memberNamed } from './draft.ts';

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
  const invoked = { command: 'remove', host: word, dead: false } as const;
  return { kind: 'reset', detail: params.hosts, summary, warnings: [], empty: false, params, invoked };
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
    kind: 'reset',
    detail: [],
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
