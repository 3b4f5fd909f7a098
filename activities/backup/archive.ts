// What a backup holds, and how it is made and opened. Its file and its key are on the machine that runs Slipway.
import { randomUUID } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { z } from 'zod';
import { badBackup } from '../../access/crypto/age.ts';
import { readArchive, writeArchive } from '../../access/crypto/backup-archive.ts';
import type { FileToWrite } from '../../access/host.ts';
import { encryptionPath } from '../../cluster/encryption.ts';
import type { BackupRef } from '../../cluster/inputs.ts';
import { CLUSTER_RECORD } from '../../cluster/paths.ts';
import { messageOf } from '../../cluster/problem.ts';
import type { ClusterRecord } from '../../cluster/records.ts';
import { isOwnCa } from '../../cluster/rotation.ts';
import { type Site, trustOf } from '../../cluster/site.ts';
import { authoritiesOf, authorityPaths, pairPaths } from '../../render/pki/certificates.ts';
import { readEncryptionFile } from '../../render/pki/encryption.ts';
import { matches } from '../../render/pki/x509.ts';
import { liveSnapshot, type UpgradeSnapshot } from '../etcd/snapshot.ts';
import { authorityFiles } from '../pki/authorities.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { clusterRecordIn, clusterRecordSchema } from '../state/records.ts';

const KEY_FILE_BYTES = 2 ** 20;
/** An export of the audit trail, compressed so that years of it stay within the archive's limit on files. */
const TRAIL = '/audit.jsonl.gz.base64';

/** The user's own files that the control plane's flags name, by the address of their host. */
const FLAG_FILES = '/flag-files.json';
const MANAGED_FILES = '/managed-files.json';

const flagFile = z.object({ path: z.string().startsWith('/'), mode: z.int(), base64: z.string() });
const flagFilesSchema = z.record(z.string(), z.array(flagFile));
export type FlagFile = z.output<typeof flagFile>;
export type FlagFiles = z.output<typeof flagFilesSchema>;

/** A host that the backup does not know gets those of the first that it does. */
export function flagFilesFor({ flagFiles = {} }: Backup, address: string): FlagFile[] {
  return flagFiles[address] ?? Object.values(flagFiles)[0] ?? [];
}

const manifestSchema = z.object({
  id: z.string(),
  writtenAt: z.number(),
  /** The snapshot is older than the file: it was taken before the upgrade to this version. */
  beforeUpgradeTo: z.string().optional(),
  record: clusterRecordSchema,
});

export interface Backup extends z.infer<typeof manifestSchema> {
  authorities: FileToWrite[];
  /** As `pack` gives it. */
  trail?: string;
  /** Absent if the backup was written without looking for any. */
  flagFiles?: FlagFiles;
  /** By digest. */
  managedFiles: Record<string, string>;
  snapshotBytes: number;
  snapshot(): Readable;
}

export async function readKeyFile(path: string): Promise<string> {
  try {
    const found = await stat(path);
    // A restore reads the key several times, which a pipe does not allow.
    if (!found.isFile() || found.size > KEY_FILE_BYTES) throw new Error('it is not a small, regular file.');
    return await readFile(path, 'utf8');
  } catch (error) {
    // Someone may have given the key itself in place of its file.
    if (/AGE-SECRET-KEY-/i.test(path)) throw badBackup('--key takes a file, not the key itself.', 'Give its path.');
    const remedy = 'Give the file that `slipway backup --new-key` wrote.';
    throw badBackup(`Cannot read the key file ${path}: ${messageOf(error)}`, remedy);
  }
}

/** Exactly the CAs and the shared keys. */
function authoritiesAmong(files: FileToWrite[], record: ClusterRecord, where: string) {
  const site = { settings: record.applied, ...trustOf(record) };
  const { settings } = site;
  const contentOf = (path: string) => {
    const file = files.find((each) => each.path === path);
    if (!file) throw badBackup(`${path} is missing ${where}.`);
    return file.content;
  };
  for (const { name } of authoritiesOf(settings)) {
    const paths = pairPaths(settings, name);
    const pair = { cert: contentOf(paths.cert), key: contentOf(paths.key) };
    if (!matches(pair) || (name === 'ca' && !isOwnCa(pair.cert, site))) {
      const remedy = 'Put the right pair on the control-plane hosts, and take a new backup.';
      throw badBackup(`${paths.cert} ${where} does not go with its key, or with the cluster's record.`, remedy);
    }
  }
  if (settings.encryptSecrets && !readEncryptionFile(contentOf(encryptionPath(settings)))) {
    const remedy = 'Copy it from another control-plane host, and take a new backup.';
    throw badBackup(`${encryptionPath(settings)} ${where} does not hold the key to the cluster's Secrets.`, remedy);
  }
  return authorityPaths(site).map((path) => ({
    path,
    content: contentOf(path),
    mode: /\.(crt|pub)$/.test(path) ? 0o644 : 0o600,
  }));
}

/** Verifies all of it. With an `id`, it must be the very backup that was confirmed. */
export async function openBackup({ path, keyFile, id }: BackupRef): Promise<Backup> {
  const { manifest, files, ...snapshot } = await readArchive(path, await readKeyFile(keyFile));
  const { data } = manifestSchema.safeParse(manifest);
  if (!data) throw badBackup(`This release cannot read the cluster's record in ${path}.`, 'Upgrade Slipway.');
  if (id !== undefined && data.id !== id) {
    const remedy = 'Put the first one back and retry, or run `slipway restore` again to use this one.';
    throw badBackup(`${path} was replaced by another backup after the restore began.`, remedy);
  }
  const trail = files.find((file) => file.path === TRAIL)?.content;
  const named = files.find((file) => file.path === FLAG_FILES);
  const flagFiles = named && flagFilesSchema.parse(JSON.parse(named.content));
  const managed = files.find((file) => file.path === MANAGED_FILES)?.content ?? '{}';
  const managedFiles = z.record(z.string(), z.string()).parse(JSON.parse(managed));
  return {
    ...data,
    ...snapshot,
    trail,
    flagFiles,
    managedFiles,
    authorities: authoritiesAmong(files, data.record, `in ${path}`),
  };
}

/** Packs this host's CAs with a fresh snapshot of its member, or with one from an upgrade. It changes no host. */
export async function writeBackup(
  at: Attempt,
  site: Site,
  source: UpgradeSnapshot | { record: ClusterRecord },
  {
    path,
    recipient,
    trail,
    flagFiles,
    managedFiles,
  }: { path: string; recipient: string | string[] } & Pick<Backup, 'trail' | 'flagFiles' | 'managedFiles'>,
): Promise<{ sha256: string; bytes: number }> {
  const kept = 'path' in source ? source : undefined;
  // The keys are today's. A snapshot is deleted with the key to its Secrets, and the others it does not depend on.
  const { ca, rotation, rotatedAt } = (kept && clusterRecordIn(await at.host.read([CLUSTER_RECORD]))) ?? source.record;
  const record = { ...source.record, ca, rotation, rotatedAt };
  const files = authoritiesAmong(await authorityFiles(at, site), record, 'on the host');
  const fields = { id: randomUUID(), writtenAt: Date.now(), beforeUpgradeTo: kept?.to, record };
  const manifest = z.record(z.string(), z.json()).parse(JSON.parse(JSON.stringify(fields)));
  const audit = trail === undefined ? [] : [{ path: TRAIL, content: trail, mode: 0o600 }];
  const named = Object.entries({ [FLAG_FILES]: flagFiles, [MANAGED_FILES]: managedFiles }).map(([path, value]) => ({
    path,
    content: JSON.stringify(value),
    mode: 0o600,
  }));
  const snapshot = await (kept ? at.host.download(kept.path) : liveSnapshot(at, site));
  return writeArchive(path, recipient, { manifest, files: [...files, ...named, ...audit], snapshot });
}
