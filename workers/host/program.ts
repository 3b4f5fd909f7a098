// The one file of JavaScript that a host worker runs.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { buildOf } from '../codec/host-codec.ts';

export interface HostProgram {
  code: Uint8Array;
  /** Changes whenever the code does. A worker takes calls only from a Slipway with the same. */
  build: string;
}

export const BUILT_HOST_PROGRAM = 'host-worker.cjs';

/** The build defines this, and so leaves out the bundler. */
declare const BUILT_BUNDLE_HASH: string | undefined;

async function codeOf(): Promise<Uint8Array> {
  if (typeof BUILT_BUNDLE_HASH === 'string') {
    return readFile(join(import.meta.dirname, BUILT_HOST_PROGRAM));
  } else {
    const { bundleHostProgram } = await import('./bundler.ts');
    return bundleHostProgram();
  }
}

let program: Promise<HostProgram> | undefined;

/** Prebuilt in a release, and bundled on demand when run from source. */
export function hostProgram(): Promise<HostProgram> {
  return (program ??= codeOf().then((code) => ({ code, build: buildOf(code) })));
}
