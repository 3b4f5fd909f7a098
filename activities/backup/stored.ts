// Backups in the cluster's store. Beside each is a receipt, which is written only once the backup has been read back.
// So a backup without one is never listed, restored as the latest, or deleted.
import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rm, stat } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { z } from 'zod';
import { badBackup } from '../../access/crypto/age.ts';
import { folderStore } from '../../access/stores/folder.ts';
import { withStore } from '../../access/stores/open.ts';
import type { Store } from '../../access/stores/store.ts';
import { newRecordId } from '../../audit/origin.ts';
import { jsonOf } from '../../cluster/json.ts';
import { messageOf, type Problem, refusal } from '../../cluster/problem.ts';
import type { ClusterRecord } from '../../cluster/records.ts';
import type { Cluster } from '../../cluster/spec.ts';
import { type Backups, expiredAmong, type Retention, titleOfStore } from '../../cluster/upkeep.ts';
import { openBackup } from './archive.ts';
import { type BackupClient, type BackupOptions, type BackupReport, takeBackup } from './take.ts';

const receiptSchema = z.object({
  format: z.literal(1),
  clusterId: z.string(),
  writtenAt: z.number(),
  version: z.string(),
  bytes: z.number(),
  sha256: z.string(),
});

export interface StoredBackup {
  name: string;
  clusterId: string;
  writtenAt: number;
  version: string;
  bytes: number;
  sha256: string;
}

const receiptOf = (name: string) => `${name}.json`;
const isBackupOf = (cluster: string, name: string) =>
  name.startsWith(cluster) && /^-\d{8}-\d{6}-[\da-f]+\.backup$/.test(name.slice(cluster.length));

function backupsOf({ name, backups }: Cluster): Backups {
  if (backups) return backups;
  throw refusal(
    'BackupStore',
    `The file of cluster ${name} has no \`backups\`.`,
    'Add its `to` and `recipients`, or name a file.',
  );
}

/** Newest first. */
async function listIn(store: Store, cluster: string): Promise<StoredBackup[]> {
  const names = new Set(await store.names());
  const whole = [...names].filter((name) => isBackupOf(cluster, name) && names.has(receiptOf(name)));
  const found = await pLimit(8).map(whole, async (name) => {
    const { data } = receiptSchema.safeParse(jsonOf(await text(await store.get(receiptOf(name)))));
    return data ? [{ name, ...data }] : [];
  });
  return found.flat().sort((a, b) => b.writtenAt - a.writtenAt);
}

export function listBackups(cluster: Cluster): Promise<StoredBackup[]> {
  return withStore(backupsOf(cluster).to, (store) => listIn(store, cluster.name));
}

async function digestOf(content: Readable): Promise<string> {
  const hash = createHash('sha256');
  await pipeline(content, hash);
  return hash.digest('hex');
}

const differs = (name: string) => badBackup(`${name} in the store differs from what was written.`);

/** Those of an earlier cluster of the same name stay. */
async function prune(store: Store, cluster: Cluster, newest: StoredBackup, keep: Retention): Promise<string[]> {
  const own = (await listIn(store, cluster.name)).filter(({ clusterId }) => clusterId === newest.clusterId);
  // A clock that once ran ahead must not cost the backup that was just taken.
  const expired = expiredAmong(
    own.filter(({ writtenAt }) => writtenAt <= newest.writtenAt),
    keep,
  ).map(({ name }) => name);
  for (const name of expired) for (const each of [name, receiptOf(name)]) await store.remove(each);
  return expired;
}

const ABANDONED_MS = 24 * 3600_000;

/** On the disk of the home, as /tmp may be memory. What a killed backup left there goes after a day. */
async function spoolIn(cache: string): Promise<string> {
  const folder = join(cache, 'spool');
  await mkdir(folder, { recursive: true, mode: 0o700 });
  for (const name of await readdir(folder)) {
    const found = await stat(join(folder, name)).catch(() => undefined);
    if (found && found.mtimeMs < Date.now() - ABANDONED_MS)
      await rm(join(folder, name), { recursive: true, force: true });
  }
  return mkdtemp(join(folder, 'backup-'));
}

/** Takes a backup into the store, reads it back, and only then deletes those that `keep` no longer wants. */
export async function storeBackup(
  client: BackupClient,
  cache: string,
  options: Pick<BackupOptions, 'reason' | 'beforeUpgrade'> = {},
): Promise<BackupReport & { deleted: string[] }> {
  const { cluster } = client;
  const { to, recipients, keep } = backupsOf(cluster);
  const writtenAt = Date.now();
  const name = `${cluster.name}-${newRecordId(writtenAt)}.backup`;
  const spool = await spoolIn(cache);
  const path = join(spool, name);
  let [deleted, warnings]: [string[], Problem[]] = [[], []];
  async function deliver({ sha256, bytes, version }: BackupReport, { id }: ClusterRecord): Promise<void> {
    const receipt = { format: 1, clusterId: id, writtenAt, version, bytes, sha256 };
    await withStore(to, async (store) => {
      await store.put(name, createReadStream(path));
      if ((await digestOf(await store.get(name))) !== sha256) throw differs(name);
      await store.put(receiptOf(name), Readable.from([Buffer.from(JSON.stringify(receipt))]));
    });
    if (!keep) return;
    deleted = await withStore(to, (store) => prune(store, cluster, { ...receipt, name }, keep)).catch(
      (error: unknown) => {
        warnings = [
          {
            name: 'Retention',
            reason: `Old backups were not deleted. ${messageOf(error)}`,
            remedy: 'Let the login list and delete.',
          },
        ];
        return [];
      },
    );
  }
  try {
    const shownAs = `${titleOfStore(to)}/${name}`;
    const report = await takeBackup(client, { ...options, path, shownAs, key: { recipient: recipients } }, deliver);
    return { ...report, warnings: [...report.warnings, ...warnings], deleted };
  } finally {
    await rm(spool, { recursive: true, force: true });
  }
}

async function chosenIn(store: Store, cluster: Cluster, word: string): Promise<StoredBackup> {
  const title = titleOfStore(backupsOf(cluster).to);
  const all = await listIn(store, cluster.name);
  const found = isLatest(word) ? all[0] : all.find(({ name }) => [name, `${title}/${name}`].includes(word.trim()));
  if (found) return found;
  const reason = isLatest(word)
    ? `${title} holds no backup of ${cluster.name}.`
    : `There is no file ${word}, and no such backup in ${title}.`;
  throw badBackup(reason, '`slipway backup list` shows what the store holds.');
}

const isLatest = (word: string) => word.trim().toLowerCase() === 'latest';

const isStored = (cluster: Cluster, word: string) =>
  isLatest(word) || /^s3:/i.test(word) || (cluster.backups !== undefined && !existsSync(word));

/** The path of a backup on this machine. Of those from S3, the home keeps only the one that was last asked for. */
export async function localBackup(cluster: Cluster, word: string, cache: string): Promise<string> {
  if (!isStored(cluster, word)) return resolve(word);
  const { to } = backupsOf(cluster);
  return withStore(to, async (store) => {
    const { name, sha256 } = await chosenIn(store, cluster, word);
    const folder = 'folder' in to ? to.folder : join(cache, 'backups', cluster.name);
    const path = join(folder, name);
    const isWhole = async () => existsSync(path) && (await digestOf(createReadStream(path))) === sha256;
    if (await isWhole()) return path;
    if ('folder' in to) throw differs(name);
    await rm(folder, { recursive: true, force: true });
    await folderStore(folder).put(name, await store.get(name));
    if (await isWhole()) return path;
    throw differs(name);
  });
}

export interface BackupVerdict {
  name: string;
  verified: BackupReport['verified'];
  version: string;
  writtenAt: number;
}

/** Rejects unless it is whole. With the key it is decrypted, and its snapshot and CAs are checked as a restore would. */
export async function verifyBackup(
  cluster: Cluster,
  word: string,
  cache: string,
  keyFile?: string,
): Promise<BackupVerdict> {
  if (keyFile === undefined) {
    if (!isStored(cluster, word))
      throw badBackup(`${word} has no receipt to compare it with.`, 'Give its key with --key.');
    return withStore(backupsOf(cluster).to, async (store) => {
      const { name, sha256, version, writtenAt } = await chosenIn(store, cluster, word);
      if ((await digestOf(await store.get(name))) !== sha256) throw differs(name);
      return { name, verified: 'checksum', version, writtenAt };
    });
  }
  // Apart from the copy that an open restore may be reading.
  const spool = await spoolIn(cache);
  try {
    const path = await localBackup(cluster, word, spool);
    const { record, writtenAt } = await openBackup({ path, keyFile });
    return { name: basename(path), verified: 'decrypted', version: record.started, writtenAt };
  } finally {
    await rm(spool, { recursive: true, force: true });
  }
}
