// Taking a backup. It only reads and adds to the audit trail, so it needs no claim and no Temporal, and works beside any operation.
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { badBackup, recipientOf } from '../../access/crypto/age.ts';
import { pack } from '../../audit/copy.ts';
import { Trail } from '../../audit/history.ts';
import { reasonOf } from '../../audit/origin.ts';
import type { Note } from '../../cluster/audit.ts';
import { hostProblems } from '../../cluster/gates/ownership.ts';
import { canonical } from '../../cluster/json.ts';
import { Failure, type Problem, refusal } from '../../cluster/problem.ts';
import { type ClusterRecord, newestRecord } from '../../cluster/records.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { etcdMemberAt, type Survey } from '../../cluster/survey.ts';
import { runningSite, survey as surveyHosts } from '../../inspect/survey.ts';
import type { UpgradeSnapshot } from '../etcd/snapshot.ts';
import type { ClusterReader, Read } from '../runtime/contract.ts';
import { openBackup, readKeyFile } from './archive.ts';
import { gatherFlagFiles, gatherManagedFiles } from './user-files.ts';

export interface BackupOptions extends Note {
  path: string;
  /** What the report and the audit trail name in place of a `path` at which it does not stay. */
  shownAs?: string;
  key: { keyFile: string } | { recipient: string | string[] };
  /** Packs the snapshot that the last upgrade took, in place of a new one. */
  beforeUpgrade?: boolean;
}

export interface BackupReport {
  cluster: string;
  path: string;
  sha256: string;
  bytes: number;
  /** The address of the host that it came from. */
  host: string;
  /** The version of Kubernetes that it restores. */
  version: string;
  beforeUpgradeTo?: string;
  /** The user's own files that it holds: those of `files`, and those that the control plane's flags name. */
  files: string[];
  /** Without the secret key, the file can only be compared with what was written to it. */
  verified: 'decrypted' | 'checksum';
  warnings: Problem[];
}

export interface BackupClient extends ClusterReader {
  recordIssue(kind: 'backup', details: Record<string, string>, note: Note, found: Survey): Promise<string>;
}

interface Source {
  host: HostSpec;
  snapshot: UpgradeSnapshot | { record: ClusterRecord };
  warnings: Problem[];
}

export function needsSsh({ address }: HostSpec): Problem {
  const reason = `${address} has \`via: worker\`, and a backup is too large to pass through Temporal.`;
  return { name: 'BackupNeedsSsh', host: address, reason, remedy: 'Give it `via: ssh` for this command.' };
}

function recordToBackUp(name: string, { record, hosts }: Survey): ClusterRecord {
  if (record?.stage === 'running') return record;
  const silent = hosts.filter(({ spec }) => isControlPlane(spec)).flatMap(({ problems }) => problems);
  if (!record && silent.length > 0) throw new Failure('transient', ...silent);
  const [reason, remedy] =
    record?.stage === 'restoring'
      ? ['A restore was begun and has not finished.', 'Run `slipway restore` again.']
      : [`No cluster ${name} runs on these hosts.`, 'Check the file, or run `slipway apply` first.'];
  throw refusal('NoCluster', reason, remedy);
}

/** The leader first. A member without a quorum comes last: it is the best that is left of such a cluster. */
function liveSources(servers: HostSpec[], { etcd }: Survey, record: ClusterRecord): Source[] {
  const voters = servers.flatMap((host) => {
    // An external etcd's best member comes first, and any host can reach it.
    const member = record.applied.kubeadm.etcd.external ? etcd?.[0] : etcdMemberAt(etcd, host.address);
    return member && !member.learner
      ? [{ host, rank: [member.leader, member.healthy, true].indexOf(true), member }]
      : [];
  });
  const reason = 'Its etcd member has no quorum or is unhealthy, so the backup may lack the latest writes.';
  const remedy = 'Keep the earlier backups too.';
  return voters
    .sort((a, b) => a.rank - b.rank)
    .map(({ host, member }) => ({
      host,
      snapshot: { record },
      warnings: member.healthy ? [] : [{ name: 'EtcdHealth', host: host.address, reason, remedy }],
    }));
}

async function upgradeSources(read: Read, servers: HostSpec[], record: ClusterRecord): Promise<Source[]> {
  const lists = servers.map(async (host) =>
    (await read(host, 'upgradeSnapshots')).map((snapshot) => ({ host, snapshot })),
  );
  const kept = (await Promise.all(lists)).flat().filter(({ snapshot }) => snapshot.record.id === record.id);
  const newest = newestRecord(kept.map(({ snapshot }) => snapshot.record));
  const warnings = record.members
    .filter((member) => isControlPlane(member) && !servers.some(({ address }) => address === member.address))
    .map(({ address, name }) => ({
      name: 'HostUnread',
      host: address,
      reason: `${name} was not read, and may hold the snapshot of a later upgrade.`,
      remedy: 'If the version is not the one you want, bring it back and run this again.',
    }));
  const source = kept.find(({ snapshot }) => snapshot.record === newest);
  if (source) return [{ ...source, warnings }];
  const reason = 'No control-plane host that answers holds a snapshot from before an upgrade.';
  throw new Failure(
    'refused',
    { name: 'NoSnapshot', reason, remedy: 'Use a backup from before the upgrade.' },
    ...warnings,
  );
}

async function verify({ path, key }: BackupOptions, sha256: string): Promise<BackupReport['verified']> {
  const hash = createHash('sha256');
  await pipeline(createReadStream(path), hash);
  if (hash.digest('hex') !== sha256) throw badBackup(`${path} differs from what was written.`, 'Check its disk.');
  if (!('keyFile' in key)) return 'checksum';
  await openBackup({ path, keyFile: key.keyFile });
  return 'decrypted';
}

/** No lock keeps an upgrade or a restore from starting between the look at the record and the snapshot. */
async function assertRecordHolds(read: Read, { host, snapshot }: Source): Promise<void> {
  if ('path' in snapshot) return;
  const { record } = snapshot;
  const now = newestRecord([record, (await read(host, 'readBookkeeping')).cluster]);
  const keysOf = (each?: ClusterRecord) => canonical([each?.applied.encryptSecrets, each?.rotation, each?.rotatedAt]);
  const sameKeys = keysOf(now) === keysOf(record);
  if (now?.started === record.started && now.etcdOffset === record.etcdOffset && sameKeys) return;
  throw badBackup(
    'An upgrade, a restore or a change of keys went on during the backup, so none was written.',
    'Take it again.',
  );
}

/** A backup is needed most when the hosts are failing, so a trail that cannot be read or written is only a warning. */
async function trailToKeep(client: BackupClient): Promise<{ trail?: string; unread: Problem[] }> {
  try {
    return { trail: pack((await Trail.of(client)).export()), unread: [] };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { unread: error.problems };
  }
}

async function recorded(
  client: BackupClient,
  report: BackupReport,
  recipient: string | string[],
  note: Note,
  survey: Survey,
): Promise<Problem[]> {
  const { path, sha256, host, beforeUpgradeTo } = report;
  const details = {
    path,
    sha256,
    host,
    recipient: [recipient].flat().join().trim(),
    ...(beforeUpgradeTo && { beforeUpgradeTo }),
  };
  try {
    await client.recordIssue('backup', details, note, survey);
    return [];
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return error.problems;
  }
}

/** The file is there only if this resolves. The trail names it only once `deliver` has taken it where it is to stay. */
export async function takeBackup(
  client: BackupClient,
  options: BackupOptions,
  deliver?: (report: BackupReport, record: ClusterRecord) => Promise<void>,
): Promise<BackupReport> {
  const { cluster, read } = client;
  const { key } = options;
  // Refused now, or it would cost the backup its record.
  reasonOf(options.reason);
  const path = resolve(options.path);
  const recipient = 'keyFile' in key ? await recipientOf(await readKeyFile(key.keyFile)) : key.recipient;
  const controlPlane = cluster.hosts.filter(isControlPlane);
  if (controlPlane.every(({ queue }) => queue !== undefined))
    throw new Failure('refused', ...controlPlane.map(needsSsh));
  const survey = await surveyHosts(read, cluster);
  const record = recordToBackUp(cluster.name, survey);
  const problems: Problem[] = [];
  const servers = survey.hosts.flatMap(({ spec, seen, problems: silence }) => {
    if (!isControlPlane(spec)) return [];
    if (spec.queue !== undefined) {
      problems.push(needsSsh(spec));
      return [];
    }
    const member = record.members.find(({ address }) => address === spec.address);
    const faults = seen ? hostProblems(spec, seen, record, member) : silence;
    problems.push(...faults);
    return seen?.record && faults.length === 0 ? [spec] : [];
  });

  const sources = options.beforeUpgrade
    ? await upgradeSources(read, servers, record)
    : liveSources(servers, survey, record);
  const { trail, unread } = await trailToKeep(client);
  const named = (spec: HostSpec) => ({
    ...spec,
    name: record.members.find(({ address }) => address === spec.address)?.name,
  });
  const { flagFiles, unkept } = await gatherFlagFiles(read, runningSite(cluster, survey), servers.map(named));
  const holders = [
    ...servers,
    ...cluster.hosts.filter((spec) => !isControlPlane(spec) && spec.queue === undefined),
  ].map(named);
  for (const source of sources) {
    const { host, snapshot, warnings } = source;
    const { managedFiles, lost } = await gatherManagedFiles(read, snapshot.record, holders, cluster.settings);
    const held = [
      ...Object.values(flagFiles).flat(),
      ...(snapshot.record.applied.files ?? []).filter(({ digest }) => digest in managedFiles),
    ];
    let written, report;
    try {
      written = await read(host, 'writeBackup', runningSite(cluster, survey), snapshot, {
        path,
        recipient,
        trail,
        flagFiles,
        managedFiles,
      });
      await assertRecordHolds(read, source);
      report = {
        ...written,
        cluster: cluster.name,
        path: options.shownAs ?? path,
        host: host.address,
        version: snapshot.record.started,
        beforeUpgradeTo: 'to' in snapshot ? snapshot.to : undefined,
        files: [...new Set(held.map((file) => file.path))],
        verified: await verify(options, written.sha256),
        warnings: [...warnings, ...unread, ...unkept, ...lost],
      };
    } catch (error) {
      if (written) await rm(path, { force: true });
      if (!(error instanceof Failure) || error.kind === 'refused') throw error;
      problems.push(...error.problems);
      continue;
    }
    await deliver?.(report, snapshot.record);
    return {
      ...report,
      warnings: [...report.warnings, ...(await recorded(client, report, recipient, options, survey))],
    };
  }
  const remedy = record.applied.kubeadm.etcd.external
    ? 'Bring back any one member of the external etcd; `slipway plan` says why none answers.'
    : 'Bring back the etcd member of any one control-plane host.';
  throw new Failure('transient', ...problems, { name: 'Backup', reason: 'No host could give a snapshot.', remedy });
}
