// The real `slipway` program, built apart from dist/ so that a build elsewhere cannot change it under a test.
import { join } from 'node:path';
import { command } from '../lab/process.ts';
import { temporalBin } from '../lab/tools.ts';

export const root = join(import.meta.dirname, '..', '..');
export const harnessCache = join(root, 'node_modules', '.cache', 'slipway-harness');

export interface Programs {
  slipway: string;
  temporal: string;
}

export async function buildPrograms(name: string): Promise<Programs> {
  const folder = join(harnessCache, name);
  const [temporal] = await Promise.all([
    temporalBin(),
    command(process.execPath, ['--import', 'tsx', 'scripts/build.ts', folder], { cwd: root }),
  ]);
  return { slipway: join(folder, 'slipway.js'), temporal };
}

/** The program as a released commit built it, with today's packages. */
export async function buildRelease(commit: string, parent: string): Promise<Programs> {
  const folder = join(parent, `release-${commit}`);
  const unpack =
    'rm -rf "$0"; mkdir -p "$0"; git archive "$1" | tar -x -C "$0"; ln -s "$PWD/node_modules" "$0/node_modules"';
  await command('sh', ['-ec', unpack, folder, commit], { cwd: root });
  await command(process.execPath, ['--import', 'tsx', 'scripts/build.ts', join(folder, 'dist')], { cwd: folder });
  return { slipway: join(folder, 'dist', 'slipway.js'), temporal: await temporalBin() };
}
