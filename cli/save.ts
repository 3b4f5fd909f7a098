import { randomUUID } from 'node:crypto';
import { readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { messageOf, refusal } from '../cluster/problem.ts';

export interface Saving {
  mode: number;
  /** The flag that named the file. */
  flag?: string;
  /** Whether a file that holds this text may be replaced. Without it, none may. */
  replaces?: (text: string) => boolean;
}

/** Writes the file that `--out` names, whole or not at all, and returns its full path. */
export async function save(file: string, content: string, { mode, replaces, flag = '--out' }: Saving): Promise<string> {
  const path = resolve(file);
  const found = await stat(path).catch(() => undefined);
  try {
    if (!found) await writeFile(path, content, { mode, flag: 'wx' });
    else if (found.isFile() && found.size < 2 ** 26 && replaces?.(await readFile(path, 'utf8'))) {
      await replace(await realpath(path), content, mode);
    } else throw new Error('it exists already, and Slipway will not replace it');
  } catch (error) {
    throw refusal(
      'Output',
      `Cannot write ${path}: ${messageOf(error)}.`,
      `Give ${flag} a new file in a folder that you may write to.`,
    );
  }
  return path;
}

/** A new file takes the old one's place, so its content never has the old one's mode. */
async function replace(path: string, content: string, mode: number): Promise<void> {
  const draft = `${path}.${randomUUID()}`;
  try {
    await writeFile(draft, content, { mode, flag: 'wx' });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}
