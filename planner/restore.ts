// What `restore` would do, from a backup and a survey.
import { resolve } from 'node:path';
import { type Backup, flagFilesFor, openBackup } from '../activities/backup/archive.ts';
import { localBackup } from '../activities/backup/stored.ts';
import { needsSsh } from '../activities/backup/take.ts';
import { sha256 } from '../activities/resources/converge.ts';
import type { Read } from '../activities/runtime/contract.ts';
import { isEncrypted, withEncryptionDefault } from '../cluster/encryption.ts';
import { assessRestore, etcdOffsetAt, type Restoration, settingsToRestore } from '../cluster/gates/restore.ts';
import type { RestoreParams } from '../cluster/inputs.ts';
import type { RestoreOptions } from '../cluster/intent.ts';
import { isSameEntry } from '../cluster/managed-files.ts';
import { hostPort } from '../cluster/net.ts';
import type { Problem } from '../cluster/problem.ts';
import { isControlPlane, type Site, siteOf, trustOf } from '../cluster/site.ts';
import type { Node, Settings } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';
import { listOf } from '../cluster/words.ts';
import { basisOf, eachHost, firewalledOf } from '../inspect/survey.ts';
import { type Draft, type Planning, refuseIfAny } from './draft.ts';
import { restoredAccess } from './restored-access.ts';

const ETCD_PORTS = [2379, 2380];

function filesLeftOut({ flagFiles }: Backup, { kubeadm }: Settings): Problem[] {
  const components = [kubeadm.apiServer, kubeadm.controllerManager, kubeadm.scheduler];
  const paths = [...new Set(components.flatMap(({ extraVolumes }) => extraVolumes.map(({ hostPath }) => hostPath)))];
  if (flagFiles || paths.length === 0) return [];
  const reason = `This backup does not hold the control plane's own files in ${paths.join(', ')}.`;
  return [{ name: 'FilesLeftOut', reason, remedy: 'Put them on the new hosts first.' }];
}

/** A managed file that the backup lacks never stops a restore: it is taken as the cluster file has it, or left out. */
function withFilesAtHand(applied: Settings, { managedFiles }: Backup, file: Settings, warnings: Problem[]): Settings {
  const files = applied.files?.flatMap((wanted) => {
    if (wanted.digest in managedFiles) return [wanted];
    const own = file.files?.filter((each) => isSameEntry(each, wanted) && each.digest !== '') ?? [];
    const reason = `The backup lacks ${wanted.path}, so it ${own.length > 0 ? 'comes from its present source' : 'is left out'}.`;
    if (own[0]?.digest !== wanted.digest)
      warnings.push({
        name: 'FilesLeftOut',
        reason,
        remedy: 'If a component needs it, see that files lists it as it should be.',
      });
    return own;
  });
  return { ...applied, files: files?.length ? files : undefined };
}

/** Two control planes with one CA would both be obeyed by the workers. */
async function rivals(read: Read, site: Site, survey: Survey, { gone }: Restoration, seed: Node): Promise<Problem[]> {
  const alive = await eachHost(gone, async ({ address, name }): Promise<Problem[]> => {
    if ((await read(seed, 'openPorts', address, ETCD_PORTS)).length === 0) return [];
    const reason = `${name} is not a control-plane host in the file, but its etcd still answers.`;
    const remedy = 'List it, so that the restore stops it, or shut it down for good.';
    return [{ name: 'EtcdAlive', host: address, reason, remedy }];
  });
  const survivor = survey.hosts.some(({ spec, seen }) => isControlPlane(spec) && seen?.record);
  if (survivor || alive.flat().length > 0 || !(await read(seed, 'endpointServes', site))) return alive.flat();
  const reason = `An API server that runs on no host in the file answers at ${hostPort(site.endpoint.host, site.endpoint.port)}.`;
  return [{ name: 'EndpointInUse', reason, remedy: 'List its host, or shut it down for good.' }];
}

function summaryOf(backup: Backup, { settings }: Site, { hosts, replaced }: Restoration, survey: Survey): string[] {
  const { record, writtenAt, beforeUpgradeTo } = backup;
  const age = beforeUpgradeTo ? `before its upgrade to ${beforeUpgradeTo}` : `at ${new Date(writtenAt).toISOString()}`;
  const nodes = hosts.map(({ node }) => node);
  const servers = nodes.filter(isControlPlane);
  const workers = hosts.filter(({ node }) => !isControlPlane(node));
  const wiped = workers.filter(({ member }) => !member.joined).map(({ node }) => node);
  const withData = servers.filter(({ address }) =>
    survey.hosts.some(({ spec, seen }) => spec.address === address && seen?.etcdData),
  );
  const line = (words: string, some: { name: string }[]) =>
    some.length > 0 ? [`  ${words} ${some.map(({ name }) => name).join(', ')}`] : [];
  return [
    `Restore ${record.name} as it was ${age}, at Kubernetes ${settings.version}. Every later change to it is undone.`,
    ...line(
      `stop the control plane, and set etcd's data aside in ${settings.kubeadm.etcd.local.dataDir}, on`,
      withData,
    ),
    ...line('restore the snapshot and the CAs on', servers.slice(0, 1)),
    ...line(
      'put back the files that its flags name:',
      [...new Set(servers.flatMap(({ address }) => flagFilesFor(backup, address).map(({ path }) => path)))].map(
        (name) => ({ name }),
      ),
    ),
    ...line(
      'put back the managed files',
      [...new Set(settings.files?.map(({ path }) => path))].map((name) => ({ name })),
    ),
    ...line('join to it', servers.slice(1)),
    ...line(
      'delete the Nodes of the replaced control-plane hosts',
      replaced.map((name) => ({ name })),
    ),
    ...(wiped.length > 0 ? [`  rejoin the wiped workers ${listOf(wiped.map(({ name }) => name))}`] : []),
    ...(workers.length > wiped.length ? ['  restart the kubelet and kube-proxy on the workers'] : []),
  ];
}

export async function draftRestore(planning: Planning, options: RestoreOptions): Promise<Draft<RestoreParams>> {
  const { read } = planning;
  const { ignorePreflightErrors = [] } = options;
  const files = {
    path: await localBackup(planning.cluster, options.path, planning.cache),
    keyFile: resolve(options.keyFile),
  };
  const backup = await openBackup(files);
  const cluster = withEncryptionDefault(planning.cluster, isEncrypted(backup.record));
  const survey = await planning.survey();
  const found = assessRestore(cluster, survey, backup.record);
  const { hosts, members, replaced, errors, warnings } = found;
  refuseIfAny(errors);

  const applied = withFilesAtHand(
    settingsToRestore(backup.record, cluster.settings),
    backup,
    cluster.settings,
    warnings,
  );
  const site = { ...siteOf(cluster, applied), ...trustOf(backup.record) };
  const seed = hosts.map(({ node }) => node).find(isControlPlane);
  if (!seed) throw new Error('A cluster has at least one control-plane host.');
  const withFiles = hosts
    .map(({ node }) => node)
    .filter((node) => isControlPlane(node) && flagFilesFor(backup, node.address).length > 0);
  refuseIfAny([seed, ...withFiles].filter(({ queue }) => queue !== undefined).map(needsSsh));
  const fresh = survey.hosts.filter(
    ({ spec, seen }) => !seen?.record && hosts.some(({ node }) => node.address === spec.address),
  );
  errors.push(...(await rivals(read, site, survey, found, seed)));
  await eachHost(fresh, async ({ spec, seen }) => {
    const checks =
      seen &&
      (await read(spec, 'runChecks', { ...site, firewalled: firewalledOf(survey) }, spec, seen, ignorePreflightErrors));
    errors.push(...(checks?.errors ?? []));
    warnings.push(...(checks?.warnings ?? []));
  });
  refuseIfAny(errors);
  await eachHost(
    hosts.filter(({ member }) => !member.joined),
    ({ node }) => read(node, 'rehearse', site, node),
  );
  if (survey.nodes && survey.record?.stage === 'running') {
    const reason = 'The cluster is working, and the restore takes its API down.';
    warnings.push({ name: 'ClusterUp', reason, remedy: 'To be able to come back to this state, take a backup first.' });
  }

  const access = await restoredAccess(planning, backup, survey.record);
  warnings.push(...access.warnings);
  const now = Date.now();
  const etcdOffset = etcdOffsetAt(now, backup.record);
  const basis = basisOf(survey, hosts);
  const params: Omit<RestoreParams, 'backoffMs' | 'audit'> = {
    cluster,
    // The hosts that knew the latest epoch may be lost or silent. Epochs count operations, which the clock outruns.
    basis: { ...basis, epoch: Math.max(basis.epoch, backup.record.revision[0], Math.floor(now / 1000)) },
    backup: { ...files, id: backup.id },
    authorities: Object.fromEntries(backup.authorities.map(({ path, content }) => [path, sha256(content)])),
    revoked: access.revoked,
    record: {
      ...backup.record,
      seed: seed.address,
      applied,
      upgrade: undefined,
      trial: undefined,
      members,
      etcdOffset,
    },
    bump: etcdOffset - (backup.record.etcdOffset ?? 0),
    snapshotBytes: backup.snapshotBytes,
    withFiles: withFiles.map(({ address }) => address),
    fresh: fresh.map(({ spec }) => spec.address),
    replaced,
    ignorePreflightErrors,
  };
  const summary = [...summaryOf(backup, site, found, survey), ...access.lines];
  if (fresh.some(({ spec }) => isControlPlane(spec))) warnings.push(...filesLeftOut(backup, applied));
  return {
    kind: 'restore',
    detail: [backup.id, files.keyFile, ignorePreflightErrors],
    summary,
    warnings,
    empty: false,
    params,
  };
}
