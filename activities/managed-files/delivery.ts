// Gets managed files from the executor's machine to a host, sealed to a key that the host makes for this one time.
import { readFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { z } from 'zod';
import { sealTo } from '../../access/crypto/envelope.ts';
import type { BackupRef } from '../../cluster/inputs.ts';
import { asOnHost, filesOn } from '../../cluster/managed-files.ts';
import { FILE_INBOX } from '../../cluster/paths.ts';
import { refusal } from '../../cluster/problem.ts';
import { placeOfSecret } from '../../cluster/secret.ts';
import type { Site } from '../../cluster/site.ts';
import type { ManagedFile, Node } from '../../cluster/spec.ts';
import { openBackup } from '../backup/archive.ts';
import { sha256 } from '../resources/converge.ts';
import { inboxPath } from '../resources/managed-files.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { offerKey, openSealed } from '../runtime/one-time-key.ts';

/** By digest. */
export type Contents = Record<string, string>;

/** Runs where the sources are. */
export async function contentOf({ path, source, digest }: ManagedFile): Promise<string> {
  const unusable = (why: string, remedy: string) =>
    refusal('ManagedFile', `The source of ${path} on ${hostname()} ${why}.`, remedy);
  if (!source) throw unusable("is not in the worker's cluster file", 'Add it there, and retry.');
  const text = await ('env' in source ? Promise.resolve(process.env[source.env]) : readFile(source.file, 'utf8')).catch(
    () => undefined,
  );
  if (text === undefined || (text === '' && digest === ''))
    throw unusable(
      `is ${placeOfSecret(source)}, which is missing, empty or cannot be read`,
      'Put it there, or correct source.',
    );
  if (sha256(asOnHost(text)) === digest) return asOnHost(text);
  throw unusable(
    `is ${placeOfSecret(source)}, which differs from what was planned`,
    'Put that content back and retry, or plan again.',
  );
}

/** Proves that the executor has every source, and gives those that a plan may show. */
export async function shownFiles(at: Attempt, { settings }: Site): Promise<Contents> {
  const shown: Contents = {};
  for (const file of at.locate(settings).files ?? []) {
    const content = await contentOf(file);
    if (!file.secret) shown[file.digest] = content;
  }
  return shown;
}

/** Null if the host lacks none. What an earlier change left in the inbox goes. */
export async function requestFiles(
  at: Attempt,
  { settings }: Site,
  node: Node,
): Promise<{ publicKey: string; paths: string[] } | null> {
  const wanted = filesOn(settings, node);
  const [found, waiting] = await Promise.all([
    at.host.digests(wanted.flatMap((file) => [file.path, inboxPath(file)])),
    at.host.list(FILE_INBOX),
  ]);
  const isWanted = (path: string) => wanted.some((file) => inboxPath(file) === path && found.get(path) === file.digest);
  const stale = waiting.map((name) => `${FILE_INBOX}/${name}`).filter((path) => !isWanted(path));
  if (stale.length > 0) await at.change.remove(stale);
  const paths = wanted
    .filter((file) => found.get(file.path) !== file.digest && !isWanted(inboxPath(file)))
    .map(({ path }) => path);
  return paths.length === 0 ? null : { publicKey: await offerKey(at, 'files'), paths };
}

/** Runs on the executor. Whatever a host asks for, it gets only its own files. */
export async function sealFiles(
  at: Attempt,
  { settings }: Site,
  node: Node,
  { publicKey, paths }: { publicKey: string; paths: string[] },
  backup?: BackupRef,
): Promise<string> {
  const kept = backup && (await openBackup(backup)).managedFiles;
  const due = filesOn(at.locate(settings), node).filter(({ path }) => paths.includes(path));
  const files = due.map(async (file) => ({ path: file.path, content: kept?.[file.digest] ?? (await contentOf(file)) }));
  return sealTo(publicKey, JSON.stringify(await Promise.all(files)));
}

export async function receiveFiles(at: Attempt, sealed: string): Promise<void> {
  const files = z
    .array(z.object({ path: z.string(), content: z.string() }))
    .parse(await openSealed(at, 'files', sealed));
  await at.change.write(files.map((file) => ({ path: inboxPath(file), content: file.content, mode: 0o600 })));
}

/** For a backup: those that this host has as they were applied. */
export async function readManagedFiles(at: Attempt, files: ManagedFile[]): Promise<Contents> {
  const found = await at.host.read(files.map(({ path }) => path));
  const contents: Contents = {};
  for (const file of files) {
    const content = found.get(file.path)?.content;
    if (content !== undefined && sha256(content) === file.digest) contents[file.digest] = content;
  }
  return contents;
}
