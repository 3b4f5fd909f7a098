// A release's binary on the operator's machine: a local file, or a verified download in the cache.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { messageOf } from '../../cluster/problem.ts';
import type { Artifact } from '../../cluster/sources.ts';
import { isLocal, sourceOf } from '../../cluster/supply.ts';
import type { Content } from '../host.ts';
import { KnownDigests } from '../known-digests.ts';
import { cachedContent, contentAt, download, mismatch } from './cache.ts';
import { artifactFailure, get, type Egress, shown, smallBody } from './web.ts';

const FIX_SOURCE = 'Check the version and `artifacts` in the cluster file.';

const opening = new Map<string, Promise<Content>>();

const known = new Map<string, KnownDigests>();

/** Those of the operator's own files. */
function knownIn(folder: string): KnownDigests {
  const digests = known.get(folder) ?? new KnownDigests(join(folder, 'local-digests.json'));
  known.set(folder, digests);
  return digests;
}

/** The digest alone, or the output of `sha256sum` for this file or for several. */
function checksumIn(text: string, file: string): string | undefined {
  const lines = [...text.matchAll(/^\s*([\da-f]{64})(?:[ \t]+\*?(\S+))?\s*$/gim)];
  return (lines.length === 1 ? lines[0] : lines.find(([, , name = '']) => basename(name) === file))?.[1]?.toLowerCase();
}

/**
 * Kubernetes and the CNI plugins publish it as FILE.sha256, containerd as FILE.sha256sum, runc as runc.sha256sum, and
 * Node as SHASUMS256.txt.
 */
async function publishedChecksum(source: URL, route: Egress): Promise<string> {
  const remedy = `${FIX_SOURCE} A source that publishes no checksum needs one given there.`;
  const { pathname } = source;
  const paths = new Set([
    `${pathname}.sha256`,
    `${pathname}.sha256sum`,
    `${pathname.replace(/\.a\w\w64$/, '')}.sha256sum`,
    pathname.replace(/[^/]*$/, 'SHASUMS256.txt'),
  ]);
  for (const path of paths) {
    const url = Object.assign(new URL(source), { pathname: path });
    const answer = await get(url, {}, route);
    if (answer.status === 404) {
      await answer.close();
      continue;
    }
    const checksum = checksumIn((await smallBody(url, answer, remedy)).toString(), basename(pathname));
    if (checksum === undefined) throw artifactFailure('refused', `${shown(url)} does not hold its SHA-256.`, remedy);
    return checksum;
  }
  throw artifactFailure('refused', `${shown(source)}.sha256 answered HTTP 404, as did .sha256sum.`, remedy);
}

/** `note` remembers a published checksum, so that a cached release needs no network. */
async function fetchRelease(url: URL, given: string | undefined, folder: string, note: string, route: Egress) {
  const noted = existsSync(note) ? checksumIn(await readFile(note, 'utf8'), '') : undefined;
  const cached = noted === undefined ? undefined : await cachedContent(folder, noted);
  if (cached) return cached;
  const sha256 = given ?? (await publishedChecksum(url, route));
  const content = await download(folder, {
    url,
    sha256,
    ask: (headers) => get(url, headers, route),
    remedy: FIX_SOURCE,
  });
  if (given === undefined) await writeFile(note, sha256);
  return content;
}

export async function openArtifact(
  artifact: Artifact,
  version: string,
  arch: string,
  cacheFolder: string,
  route: Egress = {},
): Promise<Content> {
  const source = sourceOf(artifact, version, arch);
  const given = artifact.checksums[`${version}/${arch}`]?.toLowerCase();

  if (given === undefined && Object.keys(artifact.checksums).length > 0 && !/^https:/i.test(source))
    throw artifactFailure(
      'refused',
      `No checksum is given for ${version}/${arch} of ${source}.`,
      'Add it to checksums.',
    );

  if (isLocal(artifact)) {
    const content = await contentAt(source, undefined, knownIn(cacheFolder)).catch((error: unknown) => {
      throw artifactFailure('refused', `Cannot read ${source}: ${messageOf(error)}`, FIX_SOURCE);
    });
    if (given !== undefined && content.sha256 !== given) throw mismatch(source, content.sha256, given);
    return content;
  }

  const url = URL.canParse(source) ? new URL(source) : undefined;
  if (!url || url.username || url.password) {
    throw artifactFailure('refused', "An artifact's URL is malformed, or holds a user name or password.", FIX_SOURCE);
  }
  const id = createHash('sha256')
    .update(`${url.href} ${version} ${arch} ${given ?? ''}`)
    .digest('hex');
  const note = join(cacheFolder, `${id}.checksum`);
  const running =
    opening.get(note) ?? fetchRelease(url, given, cacheFolder, note, route).finally(() => opening.delete(note));
  opening.set(note, running);
  return running;
}
