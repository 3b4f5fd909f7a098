// Puts a plan together, with the input of the operation that carries it out.
import { isEncrypted, withEncryptionDefault } from '../../cluster/encryption.ts';
import { etcdCure } from '../../cluster/gates/etcd-space.ts';
import { unknownChecks } from '../../cluster/gates/preflight.ts';
import type { ApplyParams } from '../../cluster/inputs.ts';
import type { PlanOptions } from '../../cluster/intent.ts';
import { isVital, type Phase } from '../../cluster/phases.ts';
import { type Change, type Plan, RefusedPlan, removalsIn } from '../../cluster/plan.ts';
import { isControlPlane } from '../../cluster/site.ts';
import { etcdMemberAt, type Survey } from '../../cluster/survey.ts';
import { isTried } from '../../cluster/trial.ts';
import { checkComponents } from '../../config/components/check.ts';
import { basisOf, eachHost } from '../../inspect/survey.ts';
import { digestOf, distinct, type Planning, refuseIfAny } from '../draft.ts';
import { rehearseDrains } from '../drains.ts';
import { portable } from '../portable.ts';
import { addonChanges } from './addons.ts';
import { assess, type AssessedHost } from './assess.ts';
import { CloserLook } from './closer-look.ts';
import { cautions, recordChanges } from './notes.ts';
import { checkPrerequisites } from './prerequisites.ts';
import { rolloutStages } from './rollout.ts';

/** A move makes the host's other changes itself. */
const AFTER_A_MOVE: Phase[] = ['files', 'prepare', 'mark-control-plane', 'addon/network'];

export async function makePlan(
  { read, cluster: file, addonsUnchanged }: Omit<Planning, 'survey' | 'cache'>,
  survey: Survey,
  options: PlanOptions,
  adoptees: string[] = [],
): Promise<{ plan: Plan; params: Omit<ApplyParams, 'backoffMs' | 'audit'> }> {
  const cluster = withEncryptionDefault(file, isEncrypted(survey.record));
  const found = assess(cluster, survey, options);
  const isNewcomer = ({ spec }: AssessedHost) =>
    (!isControlPlane(spec) || survey.record?.stage === 'running') &&
    !survey.record?.members.some(({ address, joined }) => joined && address === spec.address);
  const newcomers = new Set<string | undefined>(found.hosts.filter(isNewcomer).map(({ spec }) => spec.address));
  // The others can be planned without a new host that is unfit.
  const refuseUnlessNewcomers = () =>
    refuseIfAny(found.errors.every(({ host }) => newcomers.has(host)) ? [] : found.errors);
  refuseUnlessNewcomers();
  const closer = new CloserLook(read, cluster, survey, found, options, adoptees);
  closer.note(await checkPrerequisites(read, closer.site, survey.record, found.hosts));
  await closer.managedFiles();
  closer.note(checkComponents(cluster, found.upgrades, closer.ignore));
  refuseUnlessNewcomers();
  const [builtin, custom] = await Promise.all([
    closer.objects(),
    addonChanges(read, cluster, survey, addonsUnchanged ? [...found.skip, 'addon/custom'] : found.skip),
    eachHost(found.hosts, (host) => closer.look(host)),
    closer.removedApis(),
    closer.podCreation(),
    closer.emulation(),
    closer.foreignEndpoint(),
  ]);
  const faulty = new Set(found.errors.map(({ host }) => host));
  if (faulty.has(undefined)) refuseIfAny(found.errors);
  for (const { plan } of found.hosts)
    if (faulty.has(plan.address)) Object.assign(plan, { action: 'refused', note: undefined, changes: [] });

  const cure = found.skip.includes('etcd/local') ? [] : etcdCure(survey.etcd);
  const objects = [...cure, ...builtin, ...custom];
  const { record, claim } = survey;
  const { upgrades, skip, unlisted } = found;
  const known = found.hosts.flatMap((host) => host.known ?? []);
  const whole = !skip.some(isVital);
  const hosts = found.hosts.map(({ plan }) => plan);
  const owned = found.hosts.filter(({ spec }) => !adoptees.includes(spec.address));
  const adopts = adoptees.length > 0 ? adoptees : undefined;
  const changes = [...(found.etcdStopovers ?? []), ...objects, ...(whole ? recordChanges(cluster, record, owned) : [])];
  const create = record?.stage !== 'running';
  const from = create ? found.present : record.applied.version;
  const lasts = cluster.rollout.trial;
  const trial = lasts && isTried(lasts, found.present, upgrades.at(-1)) ? { lasts, begun: record?.trial } : undefined;
  const body = {
    cluster: cluster.name,
    options,
    create,
    from,
    upgrades,
    ...(trial && { trial }),
    hosts,
    changes,
    unlisted,
    adopts,
  };
  const unknown = unknownChecks(
    options.ignorePreflightErrors.filter((name) => !/^(RemovedAPIs|ComponentSettings)$/i.test(name)),
  ).map((name) => ({
    name: 'UnknownCheck',
    reason: `--ignore-preflight-errors names ${name}, which is no check of Slipway's.`,
    remedy: 'Use the name that a failed check prints.',
  }));
  const rollout = create ? [] : rolloutStages(cluster, hosts, upgrades.length, record.unapproved, closer.joinsFirst);
  const drained = cluster.hosts.flatMap((spec, index) =>
    hosts[index]?.drain ? [{ ...spec, name: hosts[index].name }] : [],
  );
  const obstacles = await rehearseDrains(read, cluster, survey, drained);
  const plan: Plan = {
    format: 1,
    digest: digestOf([body, portable(cluster), record?.id]),
    ...body,
    ...(rollout.length > 0 && { rollout }),
    unfinished: claim && { operation: claim.operation, actor: claim.actor, kind: claim.kind },
    warnings: [...found.warnings, ...unknown, ...obstacles, ...cautions(cluster, survey, hosts)],
  };
  if (faulty.size > 0) throw new RefusedPlan(plan, distinct(found.errors));
  const phasesOf = (all: Change[]) => [...new Set(all.map(({ phase }) => phase))];
  const params = {
    cluster,
    basis: basisOf(survey, known, closer.unhealthy),
    hosts: hosts.map(({ address, action, dropsMember, changes }) => ({
      address,
      action,
      dropsMember,
      ...(etcdMemberAt(survey.etcd, address)?.learner && { learner: true as const }),
      phases: phasesOf(changes).filter((phase) => action !== 'move' || AFTER_A_MOVE.includes(phase)),
      ...(changes.some(({ what }) => what === 'firewalld' || what === 'ufw') && { firewall: true as const }),
      ...(changes.some(({ what }) => cluster.settings.files?.some(({ path }) => path === what)) && {
        files: true as const,
      }),
    })),
    upgrades,
    objects: phasesOf(objects),
    removals: removalsIn(objects),
    skip,
    whole,
    ignorePreflightErrors: closer.ignore,
  };
  return { plan, params };
}
