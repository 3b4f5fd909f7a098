// A release's binary on the operator's machine: a local file, or a verified download in the cache.
import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Failure, messageOf, type FailureKind } from '../cluster/problem.ts';
import type { Artifact } from '../cluster/spec.ts';

const SILENCE_MS = 60_000;
const ABANDONED_MS = 60 * 60_000;
const FIX_SOURCE = 'Check kubernetesVersion and `artifacts` in the cluster file.';

const digests = new Map<string, Promise<string>>();
const downloads = new Map<string, Promise<string>>();

function failure(kind: FailureKind, reason: string, remedy: string): Failure {
  return new Failure(kind, { name: 'Artifact', reason, remedy });
}

function mismatch(source: string, found: string, wanted: string): Failure {
  const reason = `${source} has the SHA-256 ${found}, but its checksum says ${wanted}.`;
  return failure('refused', reason, 'Get the file again from a source that you trust, or correct the checksum.');
}

/** A query may hold a token. */
const shown = (url: URL) => url.origin + url.pathname;

async function hashOf(path: string): Promise<string> {
  const hash = createHash('sha256');
  await pipeline(createReadStream(path), hash);
  return hash.digest('hex');
}

/** Reads a file once for as long as it stays the same. The change time catches an edit that keeps size and mtime. */
async function digestOf(path: string): Promise<string> {
  const { size, mtimeNs, ctimeNs, ino } = await stat(path, { bigint: true });
  const key = [path, size, mtimeNs, ctimeNs, ino].join(' ');
  const digest = digests.get(key) ?? hashOf(path);
  digests.set(key, digest);
  digest.catch(() => digests.delete(key));
  return digest;
}

/** The body of a 200 answer. Follows redirects, and the proxy variables except for this machine's own addresses. */
async function* get(url: URL, remedy: string): AsyncGenerator<Uint8Array> {
  const { Agent, EnvHttpProxyAgent, fetch } = await import('undici');
  const limits = { headersTimeout: SILENCE_MS, bodyTimeout: SILENCE_MS };
  const local = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
  const dispatcher = local ? new Agent(limits) : new EnvHttpProxyAgent(limits);
  try {
    const { status, body } = await fetch(url, { dispatcher });
    if (status !== 200 || !body) {
      const passing = status >= 500 || status === 408 || status === 429;
      throw failure(passing ? 'transient' : 'refused', `${shown(url)} answered HTTP ${status}.`, remedy);
    }
    yield* body;
  } catch (error) {
    if (error instanceof Failure) throw error;
    const cause = messageOf(error instanceof Error ? (error.cause ?? error) : error);
    const advice = 'Check the network and HTTPS_PROXY, or point `artifacts` at a mirror or a local file.';
    throw failure('transient', `The download of ${shown(url)} failed: ${cause}`, advice);
  } finally {
    await dispatcher.destroy();
  }
}

/** The digest alone, or a line of `sha256sum`. */
const checksumIn = (text: string) => /^[\da-f]{64}(?!\S)/.exec(text.trim().toLowerCase())?.[0];

async function publishedChecksum(source: URL): Promise<string> {
  const url = new URL(source);
  url.pathname += '.sha256';
  const remedy = `${FIX_SOURCE} A source that publishes no checksum needs one given there.`;
  let head = Buffer.alloc(0);
  for await (const chunk of get(url, remedy)) {
    head = Buffer.concat([head, chunk]);
    if (head.length > 1024) break;
  }
  const checksum = checksumIn(head.toString());
  if (checksum === undefined) throw failure('refused', `${shown(url)} does not hold a SHA-256.`, remedy);
  return checksum;
}

/** A killed process leaves its partial file behind. A live download writes far more often than this. */
async function sweep(folder: string): Promise<void> {
  for (const name of await readdir(folder)) {
    if (!name.endsWith('.partial')) continue;
    const found = await stat(join(folder, name)).catch(() => undefined);
    if (found && Date.now() - found.mtimeMs > ABANDONED_MS) await rm(join(folder, name), { force: true });
  }
}

/**
 * Files in the cache are named by their SHA-256 and get that name only once verified, so processes can share it.
 * `note` remembers a published checksum, so that a cached release needs no network.
 */
async function download(url: URL, given: string | undefined, folder: string, note: string): Promise<string> {
  const isCached = async (sha256: string) =>
    existsSync(join(folder, sha256)) && (await digestOf(join(folder, sha256))) === sha256;
  const known = given ?? (existsSync(note) ? checksumIn(await readFile(note, 'utf8')) : undefined);
  if (known !== undefined && (await isCached(known))) return known;

  const wanted = given ?? (await publishedChecksum(url));
  await mkdir(folder, { recursive: true });
  await sweep(folder);
  const partial = join(folder, `${randomUUID()}.partial`);
  try {
    await writeFile(partial, get(url, FIX_SOURCE));
    const found = await hashOf(partial);
    if (found !== wanted) throw mismatch(shown(url), found, wanted);
    await rename(partial, join(folder, wanted));
  } finally {
    await rm(partial, { force: true });
  }
  if (given === undefined) await writeFile(note, wanted);
  return wanted;
}

export const isLocal = ({ source }: Artifact) => !/^https?:\/\//i.test(source);

/** Whoever sends the stream to a host must have it checked there against `sha256`: a local file can still change. */
export async function openArtifact(
  artifact: Artifact,
  version: string,
  arch: string,
  cacheFolder: string,
): Promise<{ sha256: string; open: () => Readable }> {
  const source = artifact.source.replaceAll('{version}', version).replaceAll('{arch}', arch);
  const given = artifact.checksums[`${version}/${arch}`]?.toLowerCase();

  if (isLocal(artifact)) {
    const sha256 = await digestOf(source).catch((error: unknown) => {
      throw failure('refused', `Cannot read ${source}: ${messageOf(error)}`, FIX_SOURCE);
    });
    if (given !== undefined && sha256 !== given) throw mismatch(source, sha256, given);
    return { sha256, open: () => createReadStream(source) };
  }

  const url = URL.canParse(source) ? new URL(source) : undefined;
  if (!url || url.username || url.password) {
    throw failure('refused', "An artifact's URL is malformed, or holds a user name or password.", FIX_SOURCE);
  }
  const id = createHash('sha256')
    .update(`${url.href} ${version} ${arch} ${given ?? ''}`)
    .digest('hex');
  const note = join(cacheFolder, `${id}.checksum`);
  const running = downloads.get(note) ?? download(url, given, cacheFolder, note).finally(() => downloads.delete(note));
  downloads.set(note, running);
  const sha256 = await running;
  return { sha256, open: () => createReadStream(join(cacheFolder, sha256)) };
}
