// What the workflow tests share. Importing it starts a Temporal server for the file, and checks the rules of safety
// after each test.
import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, afterEach, expect, inject } from 'vitest';
import { nodeRef } from '../../access/kubernetes/objects.ts';
import type { Progress } from '../../cluster/operation.ts';
import { CLUSTER_RECORD } from '../../cluster/paths.ts';
import { hasWork } from '../../cluster/plan.ts';
import { Failure } from '../../cluster/problem.ts';
import { digestOf } from '../../planner/draft.ts';
import { loaded, saved } from '../fakes/saved.ts';
import type { World } from '../fakes/world.ts';
import { type File, newWorld, openOffice } from './operator.ts';

export { addressOf, NEW, OLD } from './operator.ts';

export const office = await openOffice();
export const CONTROL_PLANE = ['cp1', 'cp2', 'cp3'];
const built = new Map<string, World>();
const watched: World[] = [];

afterEach(async () => {
  await office.dismiss();
  expect(watched.splice(0).flatMap((world) => world.violations)).toEqual([]);
});
afterAll(() => office.close());

/** A world, by default of fresh hosts, and an operator with a new home. */
export function setting(world = newWorld()) {
  watched.push(world);
  return { world, operator: office.operator(world) };
}

async function created(file: File): Promise<World> {
  const path = join(inject('worlds') ?? office.folder, digestOf(file));
  const made = await readFile(path).then(loaded, () => undefined);
  for (const { disk } of made?.machines.values() ?? []) {
    // The record names the kubelets in the folder of the test file that created it.
    const record = disk.text(CLUSTER_RECORD)?.replace(/"[^"]*(?=\/kubelet-{version}")/, `"${office.folder}`);
    if (record) disk.write(CLUSTER_RECORD, record, 0o600);
  }
  if (made) return made;
  const { world, operator } = setting();
  expectState(await operator.apply(file), 'done');
  await writeFile(`${path}.${process.pid}`, saved(world));
  await rename(`${path}.${process.pid}`, path);
  return world;
}

/** A copy of the cluster that this file creates. It is created once in a run. */
export async function running(file: File) {
  const key = JSON.stringify(file);
  if (!built.has(key)) built.set(key, await created(file));
  return setting(built.get(key)?.clone());
}

/** The problems of the parked steps, and of the operation as a whole. */
export const problemsOf = (progress: Progress) => [
  ...progress.steps.filter(({ state }) => state === 'parked').flatMap(({ problems }) => problems),
  ...progress.problems,
];

/** `HOST PHASE` for each parked step. */
export const parkedIn = (progress: Progress) =>
  progress.steps.filter(({ state }) => state === 'parked').map(({ name, host, phase }) => `${name ?? host} ${phase}`);

export function expectState(progress: Progress | undefined, state: Progress['state']): Progress {
  const why = progress && JSON.stringify([parkedIn(progress), problemsOf(progress), progress.waiting], undefined, 1);
  expect(progress?.state, why).toBe(state);
  return progress;
}

export async function expectNoWork(operator, file: File): Promise<void> {
  const plan = await operator.plan(file);
  expect(hasWork(plan), JSON.stringify(plan, undefined, 1)).toBe(false);
}

/** The problems with which a command is turned down, having changed nothing. */
export async function refusalOf(operator, command: () => Promise<unknown>, kind = 'refused') {
  const before = operator.line.changes.length;
  const error = await command().then(
    (result) => expect.unreachable(`It was not refused: ${JSON.stringify(result)}`),
    (reason) => reason,
  );
  if (!(error instanceof Failure)) throw error;
  expect(error.kind, error.message).toBe(kind);
  expect(operator.line.changes.slice(before)).toEqual([]);
  return error.problems;
}

export const nodeOf = (world: World, name: string) => world.store?.get(nodeRef(name));

/** `NAME VERSION` for each Node that is Ready and takes pods. */
export function nodesIn(world: World): string[] {
  world.settle();
  return (world.store?.list('Node') ?? [])
    .filter(({ spec, status }) => status.conditions[0].status === 'True' && !spec?.unschedulable)
    .map(({ metadata, status }) => `${metadata.name} ${status.nodeInfo.kubeletVersion.slice(1)}`)
    .sort();
}

export const at = (version: string, hosts: string[]) => hosts.map((host) => `${host} ${version}`);

export const membersIn = (world: World) =>
  world.etcd?.members.map(({ name, learner }) => (learner ? 'a learner' : name)).sort();

/** A Deployment in the namespace `shop`, with a disruption budget of the same name. */
export function deploy(world: World, name: string, replicas: number, minAvailable: number): void {
  const [metadata, labels] = [{ namespace: 'shop', name }, { app: name }];
  const budget = { minAvailable, selector: { matchLabels: labels } };
  const spec = { replicas, template: { metadata: { labels } } };
  world.store?.apply({ apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec });
  world.store?.apply({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata, spec: budget });
  world.settle();
}
