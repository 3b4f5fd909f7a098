// Builds the `slipway` program and the library into a folder: tsx scripts/build.ts [folder, default dist]
import { chmod, copyFile, readdir, rm, writeFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { build } from 'esbuild';
import { bundleConsole } from '../console/bundler.ts';
import { FAILURE_CONVERTER } from '../workers/codec/codec.ts';
import { hasCode } from '../workers/home/state-file.ts';
import { BUILT_HOST_PROGRAM, hostProgram } from '../workers/host/program.ts';
import { BUILT_BUNDLE } from '../workers/operator/bundle.ts';
import { bundleWorkflows } from '../workers/operator/bundler.ts';
import { withoutUnusedModels } from '../workers/tree-shaking.ts';
import { inlining, notices, REQUIRE } from './inlining.ts';

const root = join(import.meta.dirname, '..');
const outdir = resolve(process.argv[2] ?? join(root, 'dist'));
const program = join(outdir, 'slipway.js');

const bundle = await bundleWorkflows();
const page = await bundleConsole();
const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: { slipway: 'cli/main.ts', index: 'client/index.ts' },
  outdir,
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  plugins: [withoutUnusedModels, inlining],
  // What the source imports lazily stays in a file of its own, with the packages that it loads.
  splitting: true,
  chunkNames: 'part-[name]-[hash]',
  banner: { js: `#!/usr/bin/env node\n${REQUIRE}` },
  define: {
    BUILT_BUNDLE_HASH: JSON.stringify(bundle.hash),
    BUILT_CONSOLE_SCRIPT: JSON.stringify(page.script),
    BUILT_CONSOLE_STYLE: JSON.stringify(page.style),
  },
  metafile: true,
});

const written = Object.keys(metafile.outputs).map((path) => basename(path));
for (const name of await readdir(outdir)) {
  if (/^part-.+-[A-Z0-9]{8}\.js$/.test(name) && !written.includes(name)) await rm(join(outdir, name));
}
await copyFile(bundle.codePath, join(outdir, BUILT_BUNDLE));
await writeFile(join(outdir, BUILT_HOST_PROGRAM), (await hostProgram()).code);
await copyFile(FAILURE_CONVERTER, join(outdir, basename(FAILURE_CONVERTER)));
await writeFile(join(outdir, 'NOTICES'), await notices(root));
// Under node_modules, Node does not look as far as the project's own package.json for the module type.
await writeFile(join(outdir, 'package.json'), '{ "type": "module" }\n', { flag: 'wx' }).catch((error: unknown) => {
  if (!hasCode(error, 'EEXIST')) throw error;
});
await chmod(program, 0o755);
console.log(program);
