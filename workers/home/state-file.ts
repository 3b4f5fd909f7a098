// The small JSON files of the home folder. A reader sees all of one or none of it, whenever its writer is killed.
import { randomUUID } from 'node:crypto';
import { link, readFile, rename, rm, writeFile } from 'node:fs/promises';
import type { ZodType } from 'zod';
import { Failure, messageOf } from '../../cluster/problem.ts';

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof Error && 'code' in error && error.code === code;
}

/** Undefined only when there is no such file. The refusal never quotes the content, which may be a key. */
export async function readState<T>(path: string, schema: ZodType<T>, remedy: string): Promise<T | undefined> {
  let text: string;
  try {
    text = await readFile(path, 'utf8');
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return undefined;
    throw new Failure('refused', {
      name: 'Home',
      reason: `Cannot read ${path}: ${messageOf(error)}`,
      remedy: 'Run as the user who owns it, or set SLIPWAY_HOME to a folder of your own.',
    });
  }
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    const reason = `${path} is damaged, or was written by a newer Slipway.`;
    throw new Failure('refused', { name: 'Home', reason, remedy });
  }
}

async function publish(path: string, value: object, place: typeof rename): Promise<void> {
  const draft = `${path}.${randomUUID()}.tmp`;
  try {
    await writeFile(draft, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600, flush: true });
    await place(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

export function replaceState(path: string, value: object): Promise<void> {
  return publish(path, value, rename);
}

/** Of several writers the first wins, and the file is left as it wrote it. */
export async function createState(path: string, value: object): Promise<void> {
  try {
    await publish(path, value, link);
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error;
  }
}
