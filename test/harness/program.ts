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
