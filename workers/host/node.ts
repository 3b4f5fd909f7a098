// The Node of a host worker. It runs as root for years, so it must be a release that still gets security fixes.
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { openArtifact } from '../../access/artifacts/artifact.ts';
import { isSupportedNode } from '../../render/host-worker.ts';

const RELEASE = 'v24.16.0';

/** The Node that runs Slipway if it suits the host, and else the URL of an official release. */
export function defaultNode(
  arch: string,
  own: Pick<typeof process, 'platform' | 'arch' | 'version' | 'execPath'> = process,
): string {
  const wanted = arch === 'amd64' ? 'x64' : arch;
  if (own.platform === 'linux' && own.arch === wanted && isSupportedNode(own.version)) return own.execPath;
  return `https://nodejs.org/dist/${RELEASE}/node-${RELEASE}-linux-${wanted}.tar.gz`;
}

/** From the program's own path, or the path or URL of a release's archive. A download is checked and kept in `cache`. */
export async function readNode(source: string, cache: string): Promise<Buffer> {
  if (!source.endsWith('.tar.gz')) return readFile(source);
  const archive = await openArtifact({ source, checksums: {} }, '', '', cache);
  const entries = extract();
  const find = async () => {
    let node: Buffer | undefined;
    for await (const entry of entries) {
      if (/^[^/]+\/bin\/node$/.test(entry.header.name)) node = await buffer(entry);
      else entry.resume();
    }
    if (!node) throw new Error('it holds no bin/node');
    return node;
  };
  return (await Promise.all([find(), pipeline(archive.open(), createGunzip(), entries)]))[0];
}
