// Bundles workflows from source, for the build and for tests. A release does not contain this file.
import sdk from '@temporalio/worker/package.json' with { type: 'json' };
import { build } from 'esbuild';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { WorkflowBundle } from './bundle.ts';
import { FAILURE_CONVERTER } from './codec.ts';
import { exclusively } from './presence.ts';

const ROOT = join(import.meta.dirname, '..');
const CACHE = join(ROOT, 'node_modules', '.cache', 'slipway-workflows');

const MAP_COMMENT = '//# sourceMappingURL=data:application/json;charset=utf-8;base64,';
const EMPTY_MAP = JSON.stringify({ version: 3, file: 'workflows.js', sources: [], names: [], mappings: '' });
/**
 * Takes the place of the source map. The SDK takes a stack trace of every promise that a workflow makes, which would be
 * two thirds of the workflows' processor time, and V8 takes none without a limit. To see where a workflow throws,
 * write the bundle as the SDK gives it.
 */
const NO_STACK_TRACES = `;delete Error.stackTraceLimit;\n${MAP_COMMENT}${btoa(EMPTY_MAP)}`;

/** esbuild follows the same imports as the SDK's bundler in a hundredth of the time. */
async function hashOfCode(workflowsPath: string): Promise<string> {
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: { workflows: workflowsPath, failures: FAILURE_CONVERTER },
    bundle: true,
    format: 'esm',
    external: ['@temporalio/*'],
    outdir: CACHE,
    write: false,
    logLevel: 'silent',
  });
  const hash = createHash('sha256').update(sdk.version + NO_STACK_TRACES);
  for (const { contents } of outputFiles) hash.update(contents);
  return hash.digest('hex').slice(0, 16);
}

/** Cached by content. */
export async function bundleWorkflows(workflowsPath = join(ROOT, 'workflows', 'index.ts')): Promise<WorkflowBundle> {
  const hash = await hashOfCode(workflowsPath);
  const codePath = join(CACHE, `${hash}.js`);
  await exclusively(join(CACHE, `${hash}.lock`), async () => {
    if (existsSync(codePath)) return;
    const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
    const logger = new DefaultLogger('ERROR');
    const { code } = await bundleWorkflowCode({ workflowsPath, failureConverterPath: FAILURE_CONVERTER, logger });
    await writeFile(`${codePath}.tmp`, code.slice(0, code.lastIndexOf(MAP_COMMENT)) + NO_STACK_TRACES);
    await rename(`${codePath}.tmp`, codePath);
  });
  return { codePath, hash };
}
