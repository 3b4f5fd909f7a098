// Finds the `temporal` program, or installs the release that Slipway is tested with.
import { randomUUID } from 'node:crypto';
import { access, constants, rename, rm, stat, writeFile } from 'node:fs/promises';
import { delimiter, join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import type { Env } from '../../cluster/env.ts';
import { Failure } from '../../cluster/problem.ts';
import { homeOf, privateFolder } from '../home/home.ts';

export interface TemporalRelease {
  version: string;
  /** The SHA-256 of each archive, by `PLATFORM_ARCH`. */
  checksums: Record<string, string>;
}

export const RELEASE: TemporalRelease = {
  version: '1.7.0',
  checksums: {
    linux_amd64: '8b5de72e622f4ae062d0d5d948ca398de6212d63b2f25766a1cb810a3dc2d0ed',
    linux_arm64: 'f78d8cf0353b4e04c9024f11e66eaba372f07efe9956de0f41cf03bd31c302f3',
    darwin_amd64: 'a289156e464bdbb667a125b5e94abeab98a74814771ea4828731970cab4e907c',
    darwin_arm64: '88a59ea7b1a51309a873e2a914360865123d5b36528d55f8d7c34c6d79007fda',
  },
};

export const PLATFORM = `${process.platform}_${process.arch === 'x64' ? 'amd64' : process.arch}`;
const FOLDER = 'bin';
const PROGRAM = 'temporal';
const BY_HAND =
  'install the Temporal CLI yourself (conda-forge has it as temporalio-cli), and put it on PATH or in SLIPWAY_TEMPORAL_BIN';

const refusal = (reason: string, remedy: string) => new Failure('refused', { name: 'TemporalProgram', reason, remedy });

async function isProgram(path: string): Promise<boolean> {
  try {
    await access(path, constants.X_OK);
    return (await stat(path)).isFile();
  } catch {
    return false;
  }
}

export async function findTemporal(env: Env): Promise<string> {
  const named = env.SLIPWAY_TEMPORAL_BIN;
  const folders = [join(homeOf(env), FOLDER), ...(env.PATH ?? '').split(delimiter).filter(Boolean)];
  for (const path of named ? [named] : folders.map((folder) => join(folder, PROGRAM))) {
    if (await isProgram(path)) return resolve(path);
  }
  throw refusal(
    named
      ? `SLIPWAY_TEMPORAL_BIN is ${named}, which is not a program.`
      : 'The embedded Temporal server needs the `temporal` program, which is not on PATH.',
    `${named ? 'Unset it and run' : 'Run'} \`slipway install-temporal\`, or ${BY_HAND}. ` +
      'Or set TEMPORAL_ADDRESS to use a server of your own.',
  );
}

/** `from` is the path or URL of a copy of the release's archive. The program appears only whole, from a verified one. */
export async function installTemporal(env: Env, from?: string, { version, checksums } = RELEASE): Promise<string> {
  const checksum = checksums[PLATFORM];
  if (checksum === undefined) throw refusal(`Temporal has no release for ${PLATFORM}.`, 'Set TEMPORAL_ADDRESS.');
  const official = `https://github.com/temporalio/cli/releases/download/v${version}/temporal_cli_${version}_${PLATFORM}.tar.gz`;
  const [{ openArtifact }, { extract }] = await Promise.all([
    import('../../access/artifacts/artifact.ts'),
    import('tar-stream'),
  ]);
  const folder = await privateFolder(homeOf(env), FOLDER);
  const scratch = await privateFolder(folder, `${randomUUID()}.partial`);
  try {
    const artifact = { source: from ?? official, checksums: { [`${version}/${PLATFORM}`]: checksum } };
    const archive = await openArtifact(artifact, version, PLATFORM, scratch).catch((error: unknown) => {
      if (!(error instanceof Failure)) throw error;
      const remedy = `Check the network and HTTPS_PROXY, give --from a copy of ${official}, or ${BY_HAND}.`;
      throw new Failure(error.kind, { name: 'TemporalProgram', reason: error.message, remedy });
    });
    const entries = extract();
    const unpack = async () => {
      for await (const entry of entries) {
        if (entry.header.name !== PROGRAM) entry.resume();
        else await writeFile(join(scratch, PROGRAM), Readable.from(entry), { mode: 0o700, flush: true });
      }
    };
    await Promise.all([pipeline(archive.open(), createGunzip(), entries), unpack()]);
    await rename(join(scratch, PROGRAM), join(folder, PROGRAM));
    return join(folder, PROGRAM);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
