// `temporal server start-dev` never migrates its database, so each release of the server gets a database of its own.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { z } from 'zod';
import type { Problem } from '../../cluster/problem.ts';
import { readState, replaceState } from '../home/state-file.ts';
import { DATABASE, DATABASE_PARTS, LOG } from './dev-server.ts';

const RELEASE = 'release.json';
const record = z.object({ format: z.literal(1), server: z.string() });

/** From `temporal --version`, or from the first line of a server's log. */
const serverIn = (text: string) => /\(Server ([\w.+-]+),/.exec(text)?.[1];

async function moveDatabase(folder: string, from: string, to: string): Promise<void> {
  for (const part of DATABASE_PARTS)
    if (existsSync(join(folder, from + part))) await rename(join(folder, from + part), join(folder, to + part));
}

/** Call it while no server runs. An interrupted call is finished by the next. Gives what the user must be told. */
export async function useDatabaseOf(program: string, folder: string): Promise<Problem | undefined> {
  // A program that is not Temporal's fails at its start, with a log that says more.
  const { stdout } = await promisify(execFile)(program, ['--version'], { timeout: 60_000 }).catch(() => ({
    stdout: '',
  }));
  const server = serverIn(stdout);
  if (server === undefined) return undefined;
  const recorded = (await readState(join(folder, RELEASE), record, 'Upgrade Slipway, or delete the file.'))?.server;
  const former = recorded ?? serverIn(await readFile(join(folder, LOG), 'utf8').catch(() => '')) ?? server;
  const asideFor = (release: string) => `temporal-${release}.db`;
  if (former !== server) await moveDatabase(folder, DATABASE, asideFor(former));
  if (recorded !== server) await replaceState(join(folder, RELEASE), { format: 1, server });
  await moveDatabase(folder, asideFor(server), DATABASE);
  if (former === server) return undefined;
  return {
    name: 'TemporalRelease',
    reason: `${program} is Temporal ${server}, which cannot use this home's database of ${former}. That is kept as ${join(folder, asideFor(former))}.`,
    remedy:
      'An operation that was open is still on the hosts: `slipway status` shows it, and how to carry it on. ' +
      'With SLIPWAY_TEMPORAL_BIN set to the former program, its database comes back.',
  };
}
