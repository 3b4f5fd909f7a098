// Which packages the build takes in. Loading these, file by file, would take most of the time of `--help` and `validate`.
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Plugin } from 'esbuild';
import { KUBERNETES_CLIENT } from '../workers/tree-shaking.ts';

/** They are development dependencies, which an installed Slipway does not load. The last needs node-fetch. */
const INLINED = [
  'commander',
  'croner',
  'dataloader',
  'fastest-levenshtein',
  'ipaddr.js',
  'smol-toml',
  'yaml',
  'zod',
  KUBERNETES_CLIENT,
];

export const inlining: Plugin = {
  name: 'inlining',
  setup(bundler) {
    bundler.onResolve({ filter: /^[^./]/ }, ({ path, kind }) =>
      kind === 'entry-point' || INLINED.some((name) => `${path}/`.startsWith(`${name}/`))
        ? undefined
        : { path, external: true },
    );
    // Some fifty translations of messages that Slipway never shows.
    bundler.onLoad({ filter: /\/zod\/v4\/locales\/index\.js$/ }, () => ({
      contents: "export { default as en } from './en.js';",
    }));
  },
};

/** Some of them are CommonJS, and call `require` for Node's own modules. */
export const REQUIRE =
  "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);";

/** Their licences, and that of the console's library, go wherever their code does. */
export async function notices(root: string): Promise<string> {
  const texts = [...INLINED, 'preact'].map(async (name) => {
    const folder = join(root, 'node_modules', name);
    const file = (await readdir(folder)).find((entry) => /^licen[cs]e/i.test(entry));
    if (file === undefined) throw new Error(`${name} has no licence file.`);
    return `${name}\n\n${await readFile(join(folder, file), 'utf8')}`;
  });
  return (await Promise.all(texts)).join('\n---\n\n');
}
