// Bundles workflows from source, for the build and for tests. A release does not contain this file.
import sdk from '@temporalio/worker/package.json' with { type: 'json' };
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';
import { FAILURE_CONVERTER } from '../codec/codec.ts';
import { exclusively } from '../home/presence.ts';

const ROOT = join(import.meta.dirname, '../..');
const CACHE = join(ROOT, 'node_modules', '.cache', 'slipway-workflows');

const MAP_COMMENT = '//# sourceMappingURL=data:application/json;charset=utf-8;base64,';

/**
 * The SDK takes a stack trace of every promise that a workflow makes, by a bare `new Error()`. That would be two thirds
 * of the workflows' processor time, so that one call gets none. Every real error keeps its own.
 */
const NO_PROMISE_TRACES = `;globalThis.Error = new Proxy(Error, {
  construct: (real, args, type) => (args.length === 0 && type === Error ? {} : Reflect.construct(real, args, type)),
});`;

/** It gives each line its own number. The real map would take longer to load than the code. */
function lineMap(code: string): string {
  const mappings = `AAAA${';AACA'.repeat(code.split('\n').length)}`;
  const map = { version: 3, file: 'workflows.js', sources: ['workflows.js'], names: [], mappings };
  return MAP_COMMENT + btoa(JSON.stringify(map));
}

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
  const hash = createHash('sha256').update(sdk.version + NO_PROMISE_TRACES);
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
    const bare = code.slice(0, code.lastIndexOf(MAP_COMMENT)) + NO_PROMISE_TRACES;
    await writeFile(`${codePath}.tmp`, `${bare}\n${lineMap(bare)}`);
    await rename(`${codePath}.tmp`, codePath);
  });
  return { codePath, hash };
}

export interface WorkflowBundle {
  codePath: string;
  /** Changes whenever the workflows' code does. */
  hash: string;
}
