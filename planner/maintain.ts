// What `maintain` would do, from a survey and the hosts' own records of the latest round.
import { createHash } from 'node:crypto';
import { hostWord, isChosen, matchesNoHost } from '../cluster/host-words.ts';
import type { MaintenanceOptions } from '../cluster/intent.ts';
import { type MaintainParams, stageOf, type TurnStage, unfinishedRound } from '../cluster/maintenance.ts';
import { membersOf } from '../cluster/members.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import { type ClusterRecord, isMajority, recordHoldersOf } from '../cluster/records.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Cluster, HostSpec } from '../cluster/spec.ts';
import { etcdMemberAt, type Survey } from '../cluster/survey.ts';
import { listOf } from '../cluster/words.ts';
import { basisOf, eachHost } from '../inspect/survey.ts';
import { digestOf, type Draft, type Planning, settledRecord } from './draft.ts';
import { rehearseDrains } from './drains.ts';

type Named = HostSpec & { name: string };

const wordsOf = (given: string[] = []) => [...new Set(given.map(hostWord))].sort();

const namesOf = (hosts: Named[]) => listOf(hosts.map(({ name }) => name));

function chosenHosts(cluster: Cluster, { members }: ClusterRecord, pools: string[], limit: string[]): Named[] {
  const names = new Map(members.map(({ address, name }) => [address, name]));
  const hosts = cluster.hosts.map((host) => ({ ...host, name: names.get(host.address) ?? host.name ?? host.address }));
  const poolOf = ({ pool = '' }: HostSpec) => pool.toLowerCase();

  for (const word of pools.filter((pool) => !hosts.some((host) => poolOf(host) === pool))) {
    const known = [...new Set(hosts.flatMap(({ pool }) => pool ?? []))].join(', ');
    throw refusal(
      'Pool',
      `No host is in a pool ${word}.`,
      known ? `Choose from ${known}.` : 'The file has no pools: use --limit.',
    );
  }
  for (const word of limit.filter((each) => !hosts.some((host) => isChosen(host, [each]))))
    throw new Failure('refused', matchesNoHost('Limit', `--limit ${word}`));
  const chosen = hosts
    .filter((host) => pools.length === 0 || pools.includes(poolOf(host)))
    .filter((host) => isChosen(host, limit));
  if (chosen.length > 0) return chosen;
  throw refusal('Limit', 'No host matches both --pool and --limit.', 'Leave one of them out.');
}

function summaryOf(cluster: Cluster, hosts: Named[], { script, reboot }: MaintenanceOptions): string[] {
  const digest = script && createHash('sha256').update(script.text).digest('hex');
  const servers = hosts.filter(isControlPlane);
  const workers = hosts.filter((host) => !isControlPlane(host));
  return [
    `Maintain ${hosts.length} of the hosts of ${cluster.name}:`,
    ...(servers.length > 0 ? [`  one at a time, while etcd can spare it: ${namesOf(servers)}`] : []),
    ...(workers.length > 0 ? [`  by the rollout policy: ${namesOf(workers)}`] : []),
    'On each:',
    '  drain it, honouring disruption budgets',
    ...(script
      ? [`  run ${script.title} as root, for at most ${script.timeoutSeconds} s (SHA-256 ${digest ?? ''})`]
      : []),
    ...(reboot ? ['  reboot it'] : []),
    '  wait until it is healthy, and uncordon it',
  ];
}

/** The unfinished round of this task, if there is one, and how far it got on each host that answers. */
async function progressOf(planning: Planning, survey: Survey, hosts: Named[], task: string) {
  const known = membersOf(planning.cluster, survey).map(({ node }) => node);
  const keepers = known.filter(isControlPlane);
  const books = await Promise.allSettled(keepers.map((host) => planning.read(host, 'readMaintenance')));
  const heard = keepers.filter((_, index) => books[index]?.status === 'fulfilled').map(({ address }) => address);
  for (const book of books) {
    if (book.status === 'rejected' && !isMajority(heard, recordHoldersOf(survey.record, heard))) throw book.reason;
  }
  const copies = books.map((book) => (book.status === 'fulfilled' ? book.value.round : undefined));
  const round = unfinishedRound(copies, task, survey.claim);
  const chosen = new Set(hosts.map(({ address }) => address));
  const asked = round === undefined ? [] : known.filter(({ address }) => chosen.has(address));
  const stages = await eachHost(asked, async (host): Promise<[string, TurnStage][]> => {
    // The workflow asks again, and parks a host that cannot say.
    const book = await planning.read(host, 'readMaintenance').catch(() => undefined);
    return book ? [[host.address, stageOf(book.turn, round)]] : [];
  });
  return { round, stages: new Map(stages.flat()) };
}

export async function draftMaintenance(
  planning: Planning,
  options: MaintenanceOptions,
): Promise<Draft<MaintainParams>> {
  const { cluster } = planning;
  const { reboot = false, afresh = false } = options;
  const script = options.script && { text: options.script.text, timeoutSeconds: options.script.timeoutSeconds };
  if (!script && !reboot) throw refusal('Maintain', 'There is nothing to do.', 'Give --run SCRIPT, --reboot or both.');
  const survey = await planning.survey();
  const record = settledRecord(cluster, survey);
  const [pools, limit] = [wordsOf(options.pools), wordsOf(options.limit)];
  const chosen = chosenHosts(cluster, record, pools, limit);
  const joined = new Set(record.members.filter((member) => member.joined).map(({ address }) => address));
  const eligible = chosen.filter(({ address, hold }) => joined.has(address) && hold === undefined);
  const task = digestOf([record.id, pools, limit, script?.text ?? null, reboot]);
  const { round, stages } = afresh
    ? { stages: new Map<string, TurnStage>(), round: undefined }
    : await progressOf(planning, survey, eligible, task);
  const basis = basisOf(survey, membersOf(cluster, survey));
  const answered = new Set(basis.hosts.map(({ node }) => node.address));

  /** A host that may be out of service already goes first, so that no other joins it there. */
  function rank(host: Named): number {
    if (round !== undefined && stages.get(host.address) !== 'due') return 0;
    if (!isControlPlane(host)) return answered.has(host.address) ? 2 : 3;
    return etcdMemberAt(survey.etcd, host.address)?.healthy === false ? 1 : 2;
  }

  const done = eligible.filter(({ address }) => stages.get(address) === 'done');
  const hosts = eligible.filter((host) => !done.includes(host)).sort((a, b) => rank(a) - rank(b));
  const warnings: Problem[] = [
    ...survey.hosts.flatMap(({ problems }) => problems),
    ...(await rehearseDrains(planning.read, cluster, survey, hosts)),
    ...chosen
      .filter((host) => !eligible.includes(host))
      .map(({ address, name, hold }) => ({
        name: 'LeftAlone',
        host: address,
        reason: `${name} is left alone: ${hold === undefined ? 'it has not joined' : `it is held (${hold})`}.`,
        remedy: '',
      })),
  ];
  if (round !== undefined) {
    const reason = `This carries on the unfinished round ${round}${done.length > 0 ? `, in which these have had their turn: ${namesOf(done)}` : ''}.`;
    warnings.push({ name: 'Round', reason, remedy: 'To give every host a new turn, add --afresh.' });
  }
  if (
    hosts.some(isControlPlane) &&
    recordHoldersOf(record, []).length < (record.applied.kubeadm.etcd.external ? 2 : 3)
  ) {
    const reason = 'With so few control-plane hosts, the API is down while one of them is.';
    warnings.push({ name: 'Outage', reason, remedy: 'Workloads keep running. Three control-plane hosts avoid this.' });
  }
  const empty = hosts.length === 0 && round === undefined;
  return {
    kind: 'maintain',
    detail: [task, script?.timeoutSeconds ?? null, afresh],
    summary: empty ? ['No host is left to maintain.'] : summaryOf(cluster, hosts, options),
    warnings,
    empty,
    invoked: { command: 'maintain', options: { pools, limit, script: options.script, reboot } },
    params: { cluster, basis, hosts: hosts.map(({ address }) => address), script, reboot, task, round },
  };
}
