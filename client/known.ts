// The clusters that were applied from one home, for `status --all` and the console.
import { stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import type { Env } from '../cluster/env.ts';
import { Failure } from '../cluster/problem.ts';
import { loadCluster } from '../config/load.ts';
import { homeOf, privateFolder } from '../workers/home/home.ts';
import { exclusively } from '../workers/home/presence.ts';
import { readState, replaceState } from '../workers/home/state-file.ts';

export interface KnownCluster {
  name: string;
  /** A full path. */
  file: string;
}

const LIST = 'clusters.json';
const list = z.object({ format: z.literal(1), clusters: z.array(z.object({ name: z.string(), file: z.string() })) });

async function readList(home: string): Promise<KnownCluster[]> {
  const remedy = 'Delete it. `slipway apply` puts a cluster back on the list, even when there is nothing to change.';
  return (await readState(join(home, LIST), list, remedy))?.clusters ?? [];
}

async function changeList(env: Env, change: (clusters: KnownCluster[]) => KnownCluster[]): Promise<void> {
  const home = homeOf(env);
  await exclusively(await privateFolder(home, 'clusters.lock'), async () => {
    await replaceState(join(home, LIST), { format: 1, clusters: change(await readList(home)) });
  });
}

/** A cluster has one file and a file has one cluster, so the newer entry displaces both kinds of older one. */
function withCluster(clusters: KnownCluster[], added: KnownCluster): KnownCluster[] {
  const others = clusters.filter(({ name, file }) => name !== added.name && file !== added.file);
  return [...others, added].sort((a, b) => a.name.localeCompare(b.name, 'en'));
}

/** A file that cannot be read a second time, such as a pipe, is left out. */
export async function remember(env: Env, name: string, path: string): Promise<void> {
  const file = resolve(path);
  if (/^\/(dev\/(stdin$|fd\/)|proc\/)/.test(file) || !(await stat(file)).isFile()) return;
  await changeList(env, (clusters) => withCluster(clusters, { name, file }));
}

export function forget(env: Env, name: string): Promise<void> {
  return changeList(env, (clusters) => {
    const others = clusters.filter((each) => each.name !== name.trim().toLowerCase());
    if (others.length < clusters.length) return others;
    const remedy = 'See the known clusters with `slipway status --all`.';
    throw new Failure('refused', { name: 'UnknownCluster', reason: `No known cluster is called ${name}.`, remedy });
  });
}

/** Reads files named on a command line. */
export async function givenClusters(paths: string[]): Promise<KnownCluster[]> {
  const given: KnownCluster[] = [];
  for (const file of new Set(paths.map((path) => resolve(path)))) {
    const { name } = (await loadCluster(file)).cluster;
    const twin = given.find((each) => each.name === name);
    if (twin) {
      const reason = `${twin.file} and ${file} both describe cluster ${name}.`;
      throw new Failure('refused', { name: 'SameCluster', reason, remedy: 'Give only one of them.' });
    }
    given.push({ name, file });
  }
  return given;
}

/** In the order of their names. */
export async function knownClusters(env: Env, given: KnownCluster[] = []): Promise<KnownCluster[]> {
  return given.reduce(withCluster, await readList(homeOf(env)));
}

export { isFleetFile } from '../config/load.ts';
