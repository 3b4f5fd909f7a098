// Bundles the host worker from source, for the build and for tests. A release does not contain this file.
import { join } from 'node:path';
import { build, type Plugin } from 'esbuild';
import { withoutUnusedModels } from '../tree-shaking.ts';

/** The SDK's modules that cannot be bundled, and what takes their place. */
const REPLACEMENTS = [
  // It looks for the native bridge among five platforms' builds.
  {
    filter: /@temporalio\/core-bridge\/common\.js$/,
    contents: `exports.requirePrebuilt = () => require(__dirname + '/bridge.node');`,
  },
  // It loads webpack, and a host runs no workflows.
  { filter: /@temporalio\/worker\/lib\/workflow\/(bundle-workflow-code|bundler)\.js$/, contents: '' },
  // node-fetch takes it only where Node has no URL class, and its tables are large.
  { filter: /whatwg-url\/lib\/public-api\.js$/, contents: '' },
];

const replacing: Plugin = {
  name: 'replacing',
  setup(bundler) {
    for (const { filter, contents } of REPLACEMENTS) bundler.onLoad({ filter }, () => ({ contents }));
  },
};

export async function bundleHostProgram(): Promise<Uint8Array> {
  const { outputFiles } = await build({
    entryPoints: [join(import.meta.dirname, 'main.ts')],
    bundle: true,
    platform: 'node',
    target: 'node20.19',
    format: 'cjs',
    // Without the comments that name each source's path, the same source gives the same build in any folder.
    minify: true,
    keepNames: true,
    legalComments: 'none',
    // The SDK resolves the paths of its workflow code as it loads, and those files are not on a host.
    define: { 'require.resolve': 'String' },
    plugins: [replacing, withoutUnusedModels],
    write: false,
    logLevel: 'error',
  });
  return Buffer.concat(outputFiles.map(({ contents }) => contents));
}
