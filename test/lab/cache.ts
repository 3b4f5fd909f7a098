import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { command, withLock } from './process.ts';

export const cacheRoot = resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'slipway-lab');

/** Removes a folder, but nothing through a mount. */
export async function removeTree(path: string): Promise<void> {
  await command('rm', ['-rf', '--one-file-system', path]);
}

/**
 * Returns the folder that `build` makes for this recipe, building it once however many processes ask.
 * The folder does not exist when `build` starts, and counts only once `build` has returned.
 */
export async function cached(
  name: string,
  recipe: unknown,
  build: (dir: string, lock: number) => Promise<unknown>,
): Promise<string> {
  const key = createHash('sha256').update(JSON.stringify(recipe)).digest('hex').slice(0, 10);
  const dir = join(cacheRoot, `${name}-${key}`);
  const done = `${dir}.done`;
  const built = () => existsSync(done) && existsSync(dir);
  if (built()) return dir;
  await mkdir(cacheRoot, { recursive: true });
  await withLock(`${dir}.lock`, async (lock) => {
    if (built()) return;
    await removeTree(done);
    await removeTree(dir);
    await build(dir, lock);
    await writeFile(done, '');
  });
  return dir;
}
