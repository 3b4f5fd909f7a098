// The first half of a plan: from a survey, what is to happen to each host, or why nothing may.
import { whyNotLowerQuota, whyNotUnderAlarm } from '../../cluster/gates/etcd-space.ts';
import { etcdPath, leftOutOfCreation, objection, whyNotChange, whyNotCreate } from '../../cluster/gates/lifecycle.ts';
import { whyNotDropOwnEncryption } from '../../cluster/gates/own-encryption.ts';
import { hostProblems } from '../../cluster/gates/ownership.ts';
import { duplicateIdentities, strayManifests } from '../../cluster/gates/preflight.ts';
import { hopsOf, kubeletSkew } from '../../cluster/gates/skew.ts';
import { hostWord, isChosen, matchesNoHost, namesOfHost } from '../../cluster/host-words.ts';
import type { PlanOptions } from '../../cluster/intent.ts';
import { whyNotMove } from '../../cluster/move.ts';
import { ALL_PHASES, isVital, type Phase, phasesIn, skippedPhases } from '../../cluster/phases.ts';
import type { Change, HostPlan } from '../../cluster/plan.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import type { ClusterRecord, Member } from '../../cluster/records.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { Cluster, Node } from '../../cluster/spec.ts';
import { etcdMemberAt, type HostObservation, identified, type Survey } from '../../cluster/survey.ts';
import { whyNotTry } from '../../cluster/trial.ts';
import { minorOf } from '../../cluster/versions.ts';

export interface AssessedHost extends HostObservation {
  /** `change` stands for every member in scope, until a closer look shows that it needs none. */
  plan: HostPlan;
  /** Absent unless it answered and is, or is about to be, the cluster's. */
  known?: { node: Node; member: Member };
}

export interface Assessment {
  hosts: AssessedHost[];
  /** The version at which hosts are repaired and control-plane hosts join, ahead of any upgrade. */
  present: string;
  upgrades: string[];
  skip: Phase[];
  unlisted: { address: string; name: string }[];
  errors: Problem[];
  warnings: Problem[];
  etcdStopovers?: Change[];
}

/** An unfinished upgrade is finished first. Within its minor, the file may still correct the release. */
function upgradesOf(record: ClusterRecord, { settings: { version }, upgradePath }: Cluster): string[] {
  const ahead = hopsOf(record.started, version, upgradePath);
  if (!record.upgrade) return ahead;
  return minorOf(record.started) === minorOf(version) ? [version] : [record.started, ...ahead];
}

function whyJoin(
  { spec, seen }: HostObservation,
  node: Node,
  survey: Survey,
): Pick<HostPlan, 'note' | 'dropsMember'> | undefined {
  const member = etcdMemberAt(survey.etcd, spec.address);
  const runsEtcd = isControlPlane(spec) && !survey.record?.applied.kubeadm.etcd.external;
  if (runsEtcd && !seen?.etcdData && member?.name) {
    return { note: 'It has lost its etcd data, and rejoins.', dropsMember: member.id };
  }
  if (!seen?.record) return {};
  if (!seen.record.joined) return { note: 'An earlier join did not finish.' };
  const quorum = survey.etcd?.some(({ healthy }) => healthy);
  if (runsEtcd && (!seen.etcdData || (quorum && (!member || member.learner)))) return { note: 'It is no etcd voter.' };
  return survey.nodes && !survey.nodes.some(({ name }) => name === node.name)
    ? { note: 'Its Node is gone.' }
    : undefined;
}

function nameOf({ spec, seen }: HostObservation, member: Member | undefined): string | undefined {
  return seen?.record?.name ?? spec.name ?? member?.name ?? seen?.facts.hostname.trim().toLowerCase();
}

export function assess(cluster: Cluster, survey: Survey, options: PlanOptions): Assessment {
  const { record } = survey;
  const { settings } = cluster;
  const errors: Problem[] = [];
  const members = new Map(record?.members.map((member) => [member.address, member]));
  const limit = options.limit.map(hostWord);
  const skip = skippedPhases({ only: options.phases, skip: options.skipPhases, skippedInFile: settings.skipPhases });
  const partial = skip.some(isVital);
  const matched = new Set<string | undefined>();

  const hosts = survey.hosts.map((observed): AssessedHost => {
    const { spec, seen } = observed;
    const member = members.get(spec.address);
    const name = nameOf(observed, member);
    for (const word of namesOfHost({ ...spec, name })) matched.add(word);
    const inScope = isChosen({ ...spec, name }, limit);
    const aside = spec.hold === undefined ? (inScope ? undefined : 'excluded') : 'hold';
    const plan = (action: HostPlan['action'], more?: Partial<HostPlan>): HostPlan => {
      const { address, role, pool } = spec;
      return { address, name, role, pool, action, changes: [], drain: false, ...more };
    };
    const problems = seen
      ? hostProblems(spec, seen, { id: record?.id, name: cluster.name }, member)
      : observed.problems;
    let known: AssessedHost['known'];
    try {
      if (seen && problems.length === 0 && (!aside || seen.record)) known = identified(spec, seen, member);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      problems.push(...error.problems);
    }
    if (aside) return { ...observed, known, plan: plan(aside, { note: spec.hold }) };
    if (!seen || !known) {
      if (seen || observed.refused) errors.push(...problems);
      return {
        ...observed,
        plan: plan(partial && !member?.joined ? 'excluded' : 'unreachable', { note: problems[0]?.reason }),
      };
    }
    if (seen.record?.joined) errors.push(...strayManifests(spec, seen.facts));
    if (member?.movedFrom !== undefined) {
      const note = `${member.name} has moved from ${member.movedFrom}. It keeps its data, and its certificates and Node follow at once.`;
      return { ...observed, known, plan: plan(partial ? 'excluded' : 'move', { note }) };
    }
    const join = whyJoin(observed, known.node, survey);
    if (join && partial)
      return {
        ...observed,
        known: seen.record && known,
        plan: plan('excluded', { note: 'A join needs every phase.' }),
      };
    return { ...observed, known, plan: join ? plan('join', join) : plan('change') };
  });

  for (const word of limit.filter((each) => !matched.has(each))) errors.push(matchesNoHost('Limit', `--limit ${word}`));

  const listed = new Set(cluster.hosts.map(({ address }) => address));
  const strangers = (survey.nodes ?? []).flatMap(({ name, addresses }) => {
    const [address] = addresses;
    const accounted =
      addresses.some((each) => listed.has(each) || members.has(each)) ||
      [...members.values()].some((member) => member.name === name);
    return address === undefined || accounted ? [] : [{ address, name, machineId: '' }];
  });
  const identities = new Map(
    [...strangers, ...members.values(), ...hosts.flatMap(({ known }) => known?.member ?? [])].map((each) => [
      each.address,
      each,
    ]),
  );
  errors.push(...duplicateIdentities([...identities.values()]));
  const unlisted = [...identities.values()]
    .filter(({ address }) => !listed.has(address))
    .map(({ address, name }) => ({ address, name }));

  const isAside = ({ plan }: AssessedHost) => plan.action === 'hold' || plan.action === 'excluded';
  const founded = record !== undefined && record.stage !== 'new';
  const upgrades = founded && minorOf(settings.version) >= minorOf(record.started) ? upgradesOf(record, cluster) : [];
  if (partial && (record?.stage !== 'running' || upgrades.length > 0)) {
    const reason = `Creating or upgrading a cluster cannot leave out ${skip.filter(isVital).join(', ')}.`;
    errors.push({
      name: 'Phase',
      reason,
      remedy: `Drop --phase, and skip none but these: ${ALL_PHASES.filter((phase) => !isVital(phase)).join(', ')}.`,
    });
  }
  if (!founded) {
    const aside = new Set(hosts.filter(isAside).map(({ spec }) => spec));
    errors.push(...whyNotCreate(survey, ({ spec }) => !partial && aside.has(spec)));
    return { hosts, present: settings.version, upgrades, skip, unlisted, errors, warnings: [] };
  }

  errors.push(
    ...whyNotChange(survey, record, settings),
    ...whyNotTry(record, cluster),
    ...whyNotMove(survey, record, settings),
    ...whyNotUnderAlarm(
      survey.etcd,
      settings,
      upgrades.some((version) => version !== record.upgrade?.to),
    ),
    ...whyNotLowerQuota(survey.etcd, record.applied, settings),
  );
  const joining = hosts
    .filter(({ spec, plan }) => isControlPlane(spec) && plan.action === 'join')
    .map(({ spec }) => spec);
  if (!record.applied.encryptSecrets) errors.push(...whyNotDropOwnEncryption(survey.hosts, joining, settings));
  if (record.stage === 'founded' && !partial) {
    errors.push(
      ...hosts
        .filter((host) => isControlPlane(host.spec) && isAside(host))
        .map(({ spec }) => leftOutOfCreation(spec.address)),
    );
  }
  const stops = upgrades.length > 0 ? upgrades.map((version) => ({ ...settings, version })) : [settings];
  const etcd = errors.length === 0 ? etcdPath(record.applied, stops) : { errors: [], stopovers: [] };
  errors.push(...etcd.errors);
  if (upgrades.length > 0) errors.push(...whyNotUpgrade(cluster, survey, hosts));
  const narrowed =
    record.stage === 'running' &&
    hosts.some(({ spec, plan }) => isControlPlane(spec) && plan.action === 'excluded') &&
    limit.length > 0;
  return {
    hosts,
    present: record.started,
    upgrades,
    skip: narrowed ? [...new Set([...skip, ...phasesIn('config', 'addon', 'cluster')])] : skip,
    unlisted,
    errors,
    warnings: [],
    etcdStopovers: skip.includes('etcd/local') ? [] : etcd.stopovers,
  };
}

function whyNotUpgrade(cluster: Cluster, { record, nodes = [] }: Survey, hosts: AssessedHost[]): Problem[] {
  const plans = new Map(hosts.map(({ plan }) => [plan.address, plan]));
  const absences: Partial<Record<HostPlan['action'] | 'unlisted', string>> = {
    unreachable: 'does not answer',
    hold: 'is held',
    excluded: 'is outside --limit',
    unlisted: 'is not in the file',
  };
  const controlPlane = (record?.members ?? []).filter(isControlPlane).flatMap(({ address, name }): Problem[] => {
    const absence = absences[plans.get(address)?.action ?? 'unlisted'];
    const remedy = 'Bring it in. `slipway status` says what is known of it.';
    return absence
      ? [
          {
            name: 'ControlPlaneAbsent',
            host: address,
            reason: `An upgrade needs every control-plane host, and ${name} ${absence}.`,
            remedy,
          },
        ]
      : [];
  });
  const upgraded = new Set(
    hosts.filter(({ plan }) => !['hold', 'excluded'].includes(plan.action)).map(({ plan }) => plan.name),
  );
  const behind = nodes
    .filter(({ name }) => !upgraded.has(name))
    .map(({ name, version, addresses }) => ({ name, version, host: addresses[0] ?? name }));
  return [...controlPlane, ...objection(kubeletSkew(cluster.settings.version, behind))];
}
