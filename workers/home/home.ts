import { randomUUID } from 'node:crypto';
import { mkdir, statfs } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { z } from 'zod';
import type { Env } from '../../cluster/env.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import { MIB, sizeOf } from '../../cluster/words.ts';
import { createState, readState } from './state-file.ts';

/** The full path of the folder for local state. It may not exist yet. */
export function homeOf(env: Env): string {
  if (env.SLIPWAY_HOME) return resolve(env.SLIPWAY_HOME);
  // The XDG specification says to ignore a relative path.
  if (env.XDG_STATE_HOME && isAbsolute(env.XDG_STATE_HOME)) return join(env.XDG_STATE_HOME, 'slipway');
  return join(env.HOME || homedir(), '.local', 'state', 'slipway');
}

/** Makes a folder under the home, and the home itself, for this user only. */
export async function privateFolder(home: string, ...names: string[]): Promise<string> {
  const path = join(home, ...names);
  try {
    await mkdir(path, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new Failure('refused', {
      name: 'Home',
      reason: `Cannot keep local state in ${home}: ${messageOf(error)}`,
      remedy: 'Set SLIPWAY_HOME to a folder that you can write to.',
    });
  }
  return path;
}

/** Less than this, and the embedded server's database fails in the middle of an operation. */
const LEAST_FREE_BYTES = 8 * MIB;

export async function assertRoom(home: string): Promise<void> {
  const { blocks, bavail, bfree, bsize } = await statfs(home);
  const free = (process.getuid?.() === 0 ? bfree : bavail) * bsize;
  if (blocks === 0 || free >= LEAST_FREE_BYTES) return;
  throw new Failure('refused', {
    name: 'Home',
    reason: `Cannot keep local state in ${home}: its disk is full, with ${sizeOf(free)} free.`,
    remedy: `Make room there, at least ${sizeOf(LEAST_FREE_BYTES)}, and run the command again.`,
  });
}

/** Names this home for as long as it exists. A host name would not do: on macOS it changes with the network. */
export async function homeId(home: string): Promise<string> {
  const path = join(await privateFolder(home), 'id.json');
  const schema = z.object({ format: z.literal(1), id: z.string() });
  for (;;) {
    const stored = await readState(path, schema, 'Upgrade Slipway, or delete the file while no slipway command runs.');
    if (stored) return stored.id;
    await createState(path, { format: 1, id: randomUUID() });
  }
}
