// Bundles the page. A release never loads this file.
import { join } from 'node:path';
import { build } from 'esbuild';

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

export interface Assets {
  script: string;
  style: string;
}
