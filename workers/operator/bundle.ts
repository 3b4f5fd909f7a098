import { join } from 'node:path';
import type { WorkflowBundle } from './bundler.ts';

export const BUILT_BUNDLE = 'workflows.js';

/** The build defines this, and so leaves out the bundler and the development packages that it needs. */
declare const BUILT_BUNDLE_HASH: string | undefined;

/** Slipway's own workflows: prebuilt in a release, and bundled on demand when run from source. */
export async function workflowBundle(): Promise<WorkflowBundle> {
  if (typeof BUILT_BUNDLE_HASH === 'string') {
    return { codePath: join(import.meta.dirname, BUILT_BUNDLE), hash: BUILT_BUNDLE_HASH };
  } else {
    const { bundleWorkflows } = await import('./bundler.ts');
    return bundleWorkflows();
  }
}
