// What the library does without an open cluster.
import type { Problem } from '../cluster/problem.ts';
import { problemOf } from '../config/diagnostic.ts';
import { clusterFileFromFlags } from '../config/init.ts';
import { loadOffline, validateComponents } from '../config/offline.ts';
import type { Overview } from '../inspect/overview.ts';
import type { SourceFile } from '../planner/adopt/files.ts';
import {
  createKeyring,
  existingKeyring,
  importExport,
  type Keyring,
  keyringText,
  removeKey,
  rotateKeyring,
} from '../workers/codec/keyring.ts';
import { homeOf } from '../workers/home/home.ts';
import { installTemporal as install } from '../workers/server/temporal-program.ts';
import { type AdoptOptions, clusterFileOf } from './adopt.ts';
import { forget, knownClusters } from './known.ts';
import { overviews } from './overview.ts';
import { renderHost, type RenderOptions } from './render.ts';

export { newBackupKey } from '../access/crypto/age.ts';
export { verifyExport } from '../audit/verify.ts';
export { generateToken } from './tokens.ts';

export interface OpenOptions {
  /** Where `SLIPWAY_HOME` and the `TEMPORAL_*` settings are read. Default: `process.env`. */
  env?: Record<string, string | undefined>;
}

/** The text of a cluster file, from the flags of `slipway init` in camel case. Rejects with `InvalidFile`. */
export function init(flags: Record<string, string | string[]>): string {
  return clusterFileFromFlags(flags);
}

/** Of a cluster file or a plain kubeadm file. Gives its warnings, and rejects if it has errors. */
export async function validate(file: string): Promise<Problem[]> {
  const loaded = await loadOffline(file);
  return [...loaded.warnings.map(problemOf), ...validateComponents(loaded, [])];
}

/** The text of the file with its layers merged. With `sources`, each value has its file and line beside it. */
export async function mergedConfig(file: string, options: { sources?: boolean } = {}): Promise<string> {
  return (await loadOffline(file)).merged(options);
}

/** Writes what a control-plane host would get under `out`, and gives the paths. */
export async function render(file: string, options: RenderOptions): Promise<string[]> {
  return renderHost(await loadOffline(file), options);
}

/** The cluster file of a running kubeadm cluster, and all that it does not represent. */
export function adopt(
  options: AdoptOptions,
  { env = process.env }: OpenOptions = {},
): Promise<{ content: string; files: SourceFile[]; left: Problem[] }> {
  return clusterFileOf(options, { env });
}

/** Of every cluster that was applied from this home. */
export async function statusOfAll({ env = process.env }: OpenOptions = {}): Promise<Overview[]> {
  return overviews(await knownClusters(env), { env });
}

export function forgetCluster(name: string, { env = process.env }: OpenOptions = {}): Promise<void> {
  return forget(env, name);
}

/** Gives the program's path. `from` is a copy of the release's archive. */
export function installTemporal(from?: string, { env = process.env }: OpenOptions = {}): Promise<string> {
  return install(env, from);
}

/** Runs the detached operations of these clusters, until `signal` stops it. */
export async function runWorker(
  files: string[],
  options: OpenOptions & { signal: AbortSignal; listen?: { host: string; port: number }; graceMs?: number },
): Promise<void> {
  const { env = process.env, signal, listen = { host: '127.0.0.1', port: 9464 }, graceMs = 25_000 } = options;
  const [worker, { jsonLog }] = await Promise.all([
    import('../workers/operator/worker.ts'),
    import('../workers/operator/telemetry.ts'),
  ]);
  return worker.runWorker({ files, env, signal, listen, graceMs, log: jsonLog((line) => process.stderr.write(line)) });
}

/** The sealing keys of a home. Each method but `export` gives their ids, with the one for new operations first. */
export function sealingKeys({ env = process.env }: OpenOptions = {}): Record<
  'create' | 'list' | 'rotate',
  () => Promise<string[]>
> &
  Record<'import' | 'remove', (text: string) => Promise<string[]>> & { export(): Promise<string> } {
  const home = homeOf(env);
  const ids = async (keyring: Promise<Keyring>) => (await keyring).map(({ id }) => id);
  return {
    create: () => ids(createKeyring(home)),
    list: () => ids(existingKeyring(home)),
    rotate: () => ids(rotateKeyring(home)),
    remove: (id) => ids(removeKey(home, id)),
    import: (text) => ids(importExport(home, text)),
    export: async () => keyringText(await existingKeyring(home)),
  };
}
