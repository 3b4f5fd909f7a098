// The backup file: a tar inside age. Nothing of it is ever on disk in the clear.
//
//   slipway.json       the format, the key id and the manifest; always first
//   files/PATH         the PKI and other small files, with their modes
//   snapshot/000000    the etcd snapshot in parts, because a tar needs each size before the content
//
// Without Slipway: age -d -i KEY BACKUP | tar -xO snapshot > snapshot.db
import { createHash, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { link, open, rm } from 'node:fs/promises';
import { dirname, posix } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import tar from 'tar-stream';
import { z } from 'zod';
import type { JsonObject } from '../../cluster/json.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { FileToWrite } from '../host.ts';
import { badBackup, decrypt, encrypt, GIVE_A_BACKUP, keyIdOf } from './age.ts';

const FORMAT = 1;
const INDEX = 'slipway.json';
const PART_BYTES = 8 * 2 ** 20;
/** For one entry, and for all files together: they are held in memory. */
const LIMIT_BYTES = 64 * 2 ** 20;
const DIGEST_BYTES = 32;

interface Contents {
  manifest: JsonObject;
  files: FileToWrite[];
}

interface Entry {
  name: string;
  mode: number;
  data: Buffer;
}

const partName = (index: number) => `snapshot/${String(index).padStart(6, '0')}`;
const isPlainPath = (path: string) => /^\/.*[^/]$/.test(path) && posix.normalize(path) === path;

/** etcd ends a snapshot with the SHA-256 of all that precedes it. */
class SnapshotDigest {
  private readonly hash = createHash('sha256');
  private tail = Buffer.alloc(0);
  bytes = 0;

  add(chunk: Buffer): void {
    const joined = Buffer.concat([this.tail, chunk]);
    this.hash.update(joined.subarray(0, -DIGEST_BYTES));
    this.tail = joined.subarray(-DIGEST_BYTES);
    this.bytes += chunk.length;
  }

  /** Undefined unless the snapshot matches it. */
  verified(): string | undefined {
    return this.bytes > DIGEST_BYTES && this.hash.digest().equals(this.tail) ? this.tail.toString('hex') : undefined;
  }
}

async function* partsOf(snapshot: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const digest = new SnapshotDigest();
  let [held, size]: [Buffer[], number] = [[], 0];
  for await (const chunk of snapshot) {
    digest.add(chunk);
    held.push(chunk);
    size += chunk.length;
    if (size < PART_BYTES) continue;
    const joined = Buffer.concat(held);
    for (let at = 0; at < size; at += PART_BYTES) yield joined.subarray(at, at + PART_BYTES);
    [held, size] = [[], 0];
  }
  if (digest.verified() === undefined) {
    const reason = 'The etcd snapshot does not match its own SHA-256, so no backup was written.';
    throw new Failure('transient', { name: 'Backup', reason, remedy: 'Take the backup again.' });
  }
  if (size > 0) yield Buffer.concat(held);
}

async function* entriesOf(keyId: string, { manifest, files }: Contents, snapshot: Readable): AsyncGenerator<Entry> {
  const index = Buffer.from(JSON.stringify({ format: FORMAT, keyId, manifest }));
  // What `readArchive` would refuse must not pass for a backup.
  if (files.reduce((sum, { content }) => sum + Buffer.byteLength(content), index.length) > LIMIT_BYTES) {
    throw badBackup(`The files to back up exceed ${LIMIT_BYTES / 2 ** 20} MiB.`, 'Move large files elsewhere.');
  }
  yield { name: INDEX, mode: 0o600, data: index };
  for (const { path, mode, content } of files) {
    if (!isPlainPath(path)) throw badBackup(`Cannot back up ${path}.`, 'Give an absolute path without `..`.');
    yield { name: `files${path}`, mode, data: Buffer.from(content) };
  }
  let count = 0;
  for await (const data of partsOf(snapshot)) yield { name: partName(count++), mode: 0o600, data };
}

async function* pack(entries: AsyncIterable<Entry>): AsyncGenerator<Uint8Array> {
  // A tar is its entries one after another, then two empty blocks.
  const END_BYTES = 1024;
  for await (const { name, mode, data } of entries) {
    const single = tar.pack();
    single.entry({ name, mode }, data);
    single.finalize();
    yield (await buffer(single)).subarray(0, -END_BYTES);
  }
  yield Buffer.alloc(END_BYTES);
}

/** The file appears whole or not at all, with mode 0600, and never replaces another. Ends `snapshot` in every case. */
export async function writeArchive(
  path: string,
  recipients: string | string[],
  { snapshot, ...contents }: Contents & { snapshot: Readable },
): Promise<{ sha256: string; bytes: number }> {
  // An early error is thrown when the stream is read. Without a listener it would end the process first.
  snapshot.on('error', () => undefined);
  const unwritable = (error: unknown): never => {
    throw badBackup(`Cannot write ${path}: ${messageOf(error)}`, 'Choose a new file, in a folder with room for it.');
  };
  const partial = `${path}.${randomUUID().slice(0, 8)}.partial`;
  const hash = createHash('sha256');
  let bytes = 0;
  try {
    if (existsSync(path)) unwritable('it exists already.');
    const file = await open(partial, 'wx', 0o600).catch(unwritable);
    try {
      const keys = [recipients].flat().map((each) => each.trim());
      for await (const chunk of encrypt(keys, pack(entriesOf(keyIdOf(keys[0] ?? ''), contents, snapshot)))) {
        hash.update(chunk);
        bytes += chunk.length;
        await file.writeFile(chunk).catch(unwritable);
      }
      await file.sync().catch(unwritable);
      // Unlike a rename, a link fails if the name has been taken meanwhile.
      await link(partial, path).catch(unwritable);
    } finally {
      await file.close();
      await rm(partial, { force: true });
    }
    const folder = await open(dirname(path));
    await folder.sync().finally(() => folder.close());
    return { sha256: hash.digest('hex'), bytes };
  } finally {
    snapshot.destroy();
  }
}

/** Ends normally only once the last byte of the file has been authenticated. */
async function* unpack(path: string, identityFileText: string): AsyncGenerator<Entry> {
  const source = Readable.from(decrypt(path, identityFileText));
  const extract = tar.extract();
  source.on('error', (error) => extract.destroy(error));
  source.pipe(extract);
  try {
    for await (const entry of extract) {
      const { name, mode, size, type } = entry.header;
      if (type !== 'file' || size > LIMIT_BYTES) throw new Error('unexpected entry');
      yield { name, mode: mode & 0o777, data: await buffer(entry) };
    }
  } catch {
    throw source.errored ?? foreign(path);
  } finally {
    source.destroy();
  }
}

function foreign(path: string): Failure {
  return badBackup(`${path} opens with this key, but is not a Slipway backup.`, GIVE_A_BACKUP);
}

function manifestIn(path: string, { name, data }: Entry): JsonObject {
  let index;
  try {
    index = z
      .object({ format: z.int().positive(), manifest: z.unknown().optional() })
      .parse(JSON.parse(data.toString()));
  } catch {
    throw foreign(path);
  }
  if (name === INDEX && index.format > FORMAT) {
    throw badBackup(`${path} has the newer format ${index.format}; this release reads ${FORMAT}.`, 'Upgrade Slipway.');
  }
  const manifest = z.record(z.string(), z.json()).safeParse(index.manifest);
  if (name !== INDEX || !manifest.success) throw foreign(path);
  return manifest.data;
}

/**
 * Reads and verifies the whole archive first, so that a restore never starts on a backup that it cannot finish.
 * `snapshot` decrypts it again at each call, and the stream fails unless it carried the snapshot that was verified.
 */
export async function readArchive(
  path: string,
  identityFileText: string,
): Promise<Contents & { snapshot: () => Readable; snapshotBytes: number }> {
  let manifest: JsonObject | undefined;
  const files: FileToWrite[] = [];
  const digest = new SnapshotDigest();
  let [parts, held] = [0, 0];
  for await (const entry of unpack(path, identityFileText)) {
    const { name, mode, data } = entry;
    const filePath = name.slice('files'.length);
    if (!manifest) {
      manifest = manifestIn(path, entry);
    } else if (name === partName(parts)) {
      digest.add(data);
      parts++;
    } else {
      held += data.length;
      if (!name.startsWith('files/') || !isPlainPath(filePath) || held > LIMIT_BYTES) throw foreign(path);
      files.push({ path: filePath, mode, content: data.toString() });
    }
  }
  if (!manifest) throw foreign(path);
  const verified = digest.verified();
  if (verified === undefined) throw badBackup(`The etcd snapshot in ${path} does not match its own SHA-256.`);

  async function* snapshot() {
    const again = new SnapshotDigest();
    for await (const { name, data } of unpack(path, identityFileText)) {
      if (!name.startsWith('snapshot/')) continue;
      again.add(data);
      yield data;
    }
    if (again.verified() !== verified) throw badBackup(`${path} was replaced after it had been verified.`);
  }
  return {
    manifest,
    files,
    snapshotBytes: digest.bytes,
    snapshot: () => Readable.from(snapshot(), { objectMode: false }),
  };
}
