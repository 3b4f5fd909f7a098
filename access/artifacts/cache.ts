// Files on the executor's machine. In the cache a file is named by its SHA-256, and gets that name only once
// verified, so processes can share it.
import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, readdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Failure } from '../../cluster/problem.ts';
import type { Content } from '../host.ts';
import { KnownDigests } from '../known-digests.ts';
import { type WebResponse, artifactFailure, shown, unexpected } from './web.ts';

const CHUNK_BYTES = 2 ** 20;
/** Longer than a tick of any file system's clock, within which a second write would not show. */
const SETTLED_MS = 2000;
const ABANDONED_MS = 24 * 60 * 60_000;
/** Several times as long as a live download stays silent. */
const DEAD_MS = 5 * 60_000;

const inMemory = new KnownDigests();
const downloads = new Map<string, Promise<Content>>();

export function mismatch(source: string, found: string, wanted: string): Failure {
  const reason = `${source} has the SHA-256 ${found}, but its checksum says ${wanted}.`;
  return artifactFailure(
    'refused',
    reason,
    'Get the file again from a source that you trust, or correct the checksum.',
  );
}

/**
 * A file, or a range of it. It is hashed once for as long as it stays the same; the change time catches an edit that
 * keeps size and mtime. It can still change afterwards, so the host must check what it receives.
 */
export async function contentAt(
  path: string,
  range?: { start: number; size: number },
  known = inMemory,
): Promise<Content> {
  const { size: whole, mtimeNs, ctimeNs, ino } = await stat(path, { bigint: true });
  const { start, size } = range ?? { start: 0, size: Number(whole) };
  const open = (offset = 0) =>
    offset >= size
      ? Readable.from([])
      : createReadStream(path, { start: start + offset, end: start + size - 1, highWaterMark: CHUNK_BYTES });
  const key = [size, path, start, mtimeNs, ctimeNs, ino].join(' ');
  const settled = Date.now() - Number(ctimeNs / 1_000_000n) > SETTLED_MS;
  const hash = createHash('sha256');
  const sha256 = await known.once(key, settled, () => pipeline(open(), hash).then(() => hash.digest('hex')));
  return { sha256, size, open };
}

export async function cachedContent(folder: string, sha256: string): Promise<Content | undefined> {
  const content = existsSync(join(folder, sha256)) ? await contentAt(join(folder, sha256)) : undefined;
  return content?.sha256 === sha256 ? content : undefined;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Renames to `own` what a broken download of the same file has left, and removes what nobody came back for. */
async function takeOver(folder: string, sha256: string, own: string): Promise<void> {
  for (const name of (await readdir(folder)).filter((each) => each.endsWith('.partial'))) {
    const path = join(folder, name);
    const idle = Date.now() - ((await stat(path).catch(() => undefined))?.mtimeMs ?? Date.now());
    const [of, pid] = name.split('.');
    const orphaned = Number(pid) === process.pid || !isRunning(Number(pid)) || idle > DEAD_MS;
    // Of several processes that try this, one wins, and the others start afresh.
    if (of === sha256 && orphaned) await rename(path, own).catch(() => undefined);
    else if (idle > ABANDONED_MS) await rm(path, { force: true });
  }
}

interface Download {
  url: URL;
  sha256: string;
  ask: (headers: Record<string, string>) => Promise<WebResponse>;
  remedy: string;
}

async function fetchInto(folder: string, { url, sha256, ask, remedy }: Download): Promise<Content> {
  const cached = await cachedContent(folder, sha256);
  if (cached) return cached;
  await mkdir(folder, { recursive: true });
  const partial = join(folder, `${sha256}.${process.pid}.${randomUUID()}.partial`);
  await takeOver(folder, sha256, partial);
  const sizeSoFar = async () => (existsSync(partial) ? (await stat(partial)).size : 0);

  for (let furthest = 0; ;) {
    const offset = await sizeSoFar();
    const answer = await ask(offset > 0 ? { range: `bytes=${offset}-` } : {});
    const resumed = offset > 0 && (answer.status === 206 || answer.status === 416);
    if (!resumed && answer.status !== 200) throw await unexpected(url, answer, remedy);
    try {
      // 416: there is nothing beyond what is here.
      await (answer.status === 416 ? answer.close() : writeFile(partial, answer.body, { flag: resumed ? 'a' : 'w' }));
    } catch (error) {
      // It goes on at once for as long as each try gets further than all before it.
      const reached = await sizeSoFar();
      if (!(error instanceof Failure) || reached <= furthest) throw error;
      furthest = reached;
      continue;
    }
    const found = (await contentAt(partial)).sha256;
    if (found === sha256) break;
    await rm(partial);
    if (!resumed) throw mismatch(shown(url), found, sha256);
  }
  await rename(partial, join(folder, sha256));
  return contentAt(join(folder, sha256));
}

/** Skipped if it is in the cache, resumed if a part is, and shared by all who ask meanwhile. */
export function download(folder: string, wanted: Download): Promise<Content> {
  const key = join(folder, wanted.sha256);
  const running = downloads.get(key) ?? fetchInto(folder, wanted).finally(() => downloads.delete(key));
  downloads.set(key, running);
  return running;
}
