// Writes the files that flags name.
import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { access, constants, lstat, mkdtemp, open, readFile, realpath, rename, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf, refusal } from '../cluster/problem.ts';

interface Saving {
  mode: number;
  /** The flag that named the file. */
  flag?: string;
  /** Whether a file that holds this text may be replaced. Without it, none may. */
  replaces?: (text: string) => boolean;
}

type Content = string | Buffer;

/** As the name of a file to write. */
export const STANDARD_OUTPUT = '-';

export function assertNoTerminal(flag: string): void {
  if (process.stdout.isTTY)
    throw refusal('Output', `${flag} - is standard output, and that is a terminal.`, 'Pipe it on, or name a file.');
}

const TAKEN = 'it exists already, and Slipway will not replace it';

function unwritable(path: string, flag: string, cause: string) {
  const remedy = `Give ${flag} a new file in a folder that you may write to.`;
  return refusal('Output', `Cannot write ${path}: ${cause}.`, remedy);
}

/** Refuses now what `save` would refuse only after slow work. */
export async function assertFree(file: string, flag: string): Promise<void> {
  if (file === STANDARD_OUTPUT) {
    assertNoTerminal(flag);
    return;
  }
  const path = resolve(file);
  if (await lstat(path).catch(() => undefined)) throw unwritable(path, flag, TAKEN);
  await access(dirname(path), constants.W_OK).catch((error: unknown) => {
    throw unwritable(path, flag, messageOf(error));
  });
}

/** Writes the file whole or not at all, and returns its full path. */
export async function save(
  file: string,
  content: Content,
  { mode, replaces, flag = '--out' }: Saving,
): Promise<string> {
  if (file === STANDARD_OUTPUT) {
    process.stdout.write(content);
    return 'standard output';
  }
  const path = resolve(file);
  const found = await stat(path).catch(() => undefined);
  try {
    if (!found) await create(path, content, mode);
    else if (found.isFile() && found.size < 2 ** 26 && replaces?.(await readFile(path, 'utf8'))) {
      await replace(await realpath(path), content, mode);
    } else throw new Error(TAKEN);
  } catch (error) {
    throw unwritable(path, flag, messageOf(error));
  }
  return path;
}

async function create(path: string, content: Content, mode: number): Promise<void> {
  const file = await open(path, 'wx', mode);
  try {
    await file.writeFile(content);
  } catch (error) {
    await rm(path);
    throw error;
  } finally {
    await file.close();
  }
}

/** A new file takes the old one's place, so its content never has the old one's mode. */
async function replace(path: string, content: Content, mode: number): Promise<void> {
  const draft = `${path}.${randomUUID()}`;
  try {
    await create(draft, content, mode);
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

/** For a large file that is checked after it is written: only one that has passed reaches standard output. */
export async function piped<T>(flag: string, write: (path: string) => Promise<T>): Promise<T> {
  assertNoTerminal(flag);
  const folder = await mkdtemp(join(tmpdir(), 'slipway-'));
  try {
    const path = join(folder, 'output');
    const result = await write(path);
    await pipeline(createReadStream(path), process.stdout, { end: false }).catch((error: unknown) => {
      throw refusal('Output', `Standard output did not take all of it: ${messageOf(error)}.`, 'Check what reads it.');
    });
    return result;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
