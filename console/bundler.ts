// Bundles the page. A release never loads this file.
import { build } from 'esbuild';
import { join } from 'node:path';
import type { Assets } from './assets.ts';

async function bundle(entry: string): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [join(import.meta.dirname, 'web', entry)],
    bundle: true,
    minify: true,
    format: 'esm',
    target: ['chrome123', 'firefox120', 'safari17.5'],
    write: false,
  });
  return outputFiles.map(({ text }) => text).join('');
}

export async function bundleConsole(): Promise<Assets> {
  return { script: await bundle('main.tsx'), style: await bundle('styles/index.css') };
}
