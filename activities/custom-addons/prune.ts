// Removes what has left the file, as far as the confirmed plan showed it.
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { helm } from '../../access/kubernetes/helm.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import { groupOf, titleOf } from '../../cluster/addons.ts';
import type { Removals } from '../../cluster/plan.ts';
import { GO } from '../../cluster/problem.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { connected, type Connection, type ApiAccess } from './connection.ts';
import { amendInventory, readInventory } from './inventory.ts';
import { ADDON, annotationsOf, find, isContainer } from './objects.ts';
import { deletable } from './occupants.ts';
import { isKept, readRelease, type ReleaseName, releaseTitle } from './releases.ts';

const GONE_SECONDS = 300;

/** Its finalizers may need a controller that is about to be deleted too. */
const mayBeCustom = ({ apiVersion }: ApiObject) => groupOf(apiVersion).includes('.');

async function deleteAll(at: Attempt, api: Kubernetes, objects: ApiObject[]): Promise<void> {
  for (const ref of objects.map(refOf)) {
    at.signal.throwIfAborted();
    if (await api.scopeOf(ref)) await api.delete(ref);
    at.did(`deleted ${titleOf(ref)}`);
  }
  await until(at, GONE_SECONDS, async () => {
    for (const object of objects) {
      const live = await find(api, refOf(object));
      if (!live || live.metadata.uid !== object.metadata.uid) continue;
      const evidence = [
        `finalizers: ${JSON.stringify(live.metadata.finalizers ?? [])}`,
        JSON.stringify(live.status ?? {}),
      ];
      const remedy = 'Bring back the controller that its finalizers wait for, or remove them. Then retry.';
      return { ...wait('AddonRemoval', `${titleOf(refOf(live))} is still being deleted.`, remedy), evidence };
    }
    return GO;
  });
}

async function uninstall(at: Attempt, cluster: Connection, which: ReleaseName, doomed: Set<string>): Promise<void> {
  const { api } = cluster;
  const release = await readRelease(api, which);
  if (!release) return;
  const refs = [...release.objects.values()].filter((object) => !isKept(object)).map(refOf);
  const { going, staying } = await deletable(api, refs, doomed);
  if (staying.length === 0) {
    const args = ['uninstall', which.name, `--namespace=${which.namespace}`, `--timeout=${GONE_SECONDS}s`];
    await helm({ args, cluster, seconds: 3 * GONE_SECONDS, signal: at.signal });
  }
  // helm cannot spare an object, and knows only those of the last revision.
  await deleteAll(at, api, going);
  for (const { ref } of release.revisions) await api.delete(ref);
  at.did(`deleted ${releaseTitle(which)}`);
}

export function pruneAddons(at: Attempt, route: ApiAccess, { deleted, left }: Removals): Promise<void> {
  return connected(at, route, GONE_SECONDS, async (cluster) => {
    const { api } = cluster;
    const doomed = new Set(deleted);
    const { objects, releases } = await readInventory(api);
    const entries = objects.filter((entry) => entry.created && doomed.has(titleOf(entry))).reverse();
    const { going, staying } = await deletable(api, entries, doomed);
    const own = going.filter((live) => ADDON in annotationsOf(live));
    const contents = own.filter((live) => !isContainer(live));
    // Without its binding, a controller could not finish with its custom resources.
    const early = contents.filter((live) => mayBeCustom(live) && !live.apiVersion.startsWith('rbac.'));
    const late = contents.filter((live) => !early.includes(live));

    await deleteAll(at, api, early);
    for (const release of releases.toReversed()) {
      if (doomed.has(releaseTitle(release))) await uninstall(at, cluster, release, doomed);
    }
    await deleteAll(at, api, late);
    await deleteAll(at, api, own.filter(isContainer));

    const ended = new Set([...deleted, ...left]);
    for (const live of staying) ended.delete(titleOf(refOf(live)));
    await amendInventory(api, (found) => {
      const objects = found.objects.filter((entry) => !ended.has(titleOf(entry)));
      const releases = found.releases.filter((release) => !ended.has(releaseTitle(release)));
      const names = new Set([...objects.map(({ addon }) => addon), ...releases.map(({ name }) => name)]);
      return { objects, releases, unsettled: found.unsettled.filter((name) => names.has(name)) };
    });
  });
}
