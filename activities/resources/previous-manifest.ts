// The manifest that a static pod last ran from. It stays on the host until its successor has been proved.
import type { FileToWrite } from '../../access/host.ts';
import { FILE_INDEX, PREVIOUS } from '../../cluster/paths.ts';
import type { Component, ManagedFile } from '../../cluster/spec.ts';
import { MANIFEST_MODE } from '../../render/static-pods.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { keptAt, keptFile, restoreKept, withFiles } from './kept.ts';
import { type Manifest, readManifest } from './manifest.ts';

const healthyPath = (component: Component) => `${PREVIOUS}/${component}.yaml`;
/** Of an instance that was not healthy, perhaps only for want of its peers. */
const unprovedPath = (component: Component) => `${PREVIOUS}/${component}.unproved.yaml`;
/** There if the successor must show that it does its job. */
const dutyPath = (component: Component) => `${PREVIOUS}/${component}.duty`;

/** The managed files that went with it. */
const filesPath = (component: Component) => `${PREVIOUS}/${component}.files.json`;

export const previousPaths = (component: Component) =>
  [healthyPath, unprovedPath, dutyPath, filesPath].map((of) => of(component));

export async function previousFiles(at: Attempt, component: Component): Promise<string[]> {
  return [...(await at.host.digests(previousPaths(component))).keys()];
}

export const isDutyOwed = async (at: Attempt, component: Component) =>
  (await previousFiles(at, component)).includes(dutyPath(component));

/** What to write before `found` is replaced. A manifest that is kept already is nearer to one that was proved. */
export async function keeping(
  at: Attempt,
  component: Component,
  found: Manifest,
  { healthy, duty }: { healthy: boolean; duty: boolean },
): Promise<FileToWrite[]> {
  const kept = await previousFiles(at, component);
  if (kept.includes(healthyPath(component)) || (!healthy && kept.includes(unprovedPath(component)))) return [];
  return [
    ...(duty ? [{ path: dutyPath(component), content: '', mode: MANIFEST_MODE }] : []),
    { path: (healthy ? healthyPath : unprovedPath)(component), content: found.text, mode: MANIFEST_MODE },
  ];
}

/** An unproved manifest is better only than one whose instance keeps exiting. */
export async function previousManifest(
  at: Attempt,
  component: Component,
  exiting: boolean,
): Promise<Manifest | undefined> {
  const healthy = await readManifest(at, component, healthyPath(component));
  return healthy ?? (exiting ? readManifest(at, component, unprovedPath(component)) : undefined);
}

/** What to write before these managed files are. Here too, what is kept already stays. */
export async function keepingFiles(at: Attempt, component: Component, due: ManagedFile[]): Promise<FileToWrite[]> {
  if (due.length === 0) return [];
  const kept = await withFiles(at, await keptAt(at, filesPath(component)), [
    FILE_INDEX,
    ...due.map(({ path }) => path),
  ]);
  return [keptFile(filesPath(component), kept)];
}

export async function putBackFiles(at: Attempt, component: Component): Promise<void> {
  const kept = await keptAt(at, filesPath(component));
  if (kept) await restoreKept(at, kept);
}
