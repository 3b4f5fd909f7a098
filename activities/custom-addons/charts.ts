// An addon that is a Helm chart.
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { helm, helmMajor } from '../../access/kubernetes/helm.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import { type ChartAddon, titleOf } from '../../cluster/addons.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { Attempt } from '../runtime/attempt.ts';
import type { Connection } from './connection.ts';
import { amendInventory, type Inventory, isOfOwnRelease, ownsRelease, readInventory, unsettling } from './inventory.ts';
import { plannedManifests } from './manifests.ts';
import { ADDON, annotationsOf, deletesItself, find } from './objects.ts';
import { deletable } from './occupants.ts';
import {
  clearUnfinished,
  isKept,
  KEEP,
  objectsIn,
  readRelease,
  type HelmRelease,
  releaseTitle,
  revisionSchema,
} from './releases.ts';

const RENDER_SECONDS = 300;

/** Any other run of helm, a rollback too, gives the release another description. */
const descriptionOf = ({ digest }: ChartAddon) => `Slipway ${digest}`;

function chartArgs({ name, chart, repo, version, namespace, valuesFiles }: ChartAddon): string[] {
  return [
    ...[name, chart, `--namespace=${namespace}`],
    ...(repo === undefined ? [] : [`--repo=${repo}`]),
    ...(version === undefined ? [] : [`--version=${version}`]),
    // helm reads this flag as a line of CSV.
    ...valuesFiles.map((path) => `--values="${path.replaceAll('"', '""')}"`),
  ];
}

const upgradeArgs = (addon: ChartAddon) => ['upgrade', ...chartArgs(addon), '--install', '--reset-values'];

export interface Standing {
  release?: HelmRelease;
  /** Why helm must run, if it must. */
  reason?: string;
  /** The titles of the release's objects that are gone. */
  missing: string[];
}

export async function standingOf(api: Kubernetes, inventory: Inventory, addon: ChartAddon): Promise<Standing> {
  const release = await readRelease(api, addon);
  if (!release) return { reason: 'missing', missing: [] };
  const owned = ownsRelease(inventory, addon);
  if (!owned && !addon.adopt) {
    throw refusal(
      'ForeignRelease',
      `${releaseTitle(addon)} exists, and Slipway did not install it.`,
      "Give the addon another name. Or copy the release's values into it, and set adopt: true to take it over.",
    );
  }
  const lasting = [...release.objects].filter(([, object]) => !deletesItself(object));
  const gone = await Promise.all(lasting.map(async ([title, each]) => ((await find(api, refOf(each))) ? [] : [title])));
  const missing = gone.flat();
  const reasons: [boolean, string][] = [
    [!owned, 'taken over, though Slipway did not install it'],
    [release.status !== 'deployed', `its last run of helm left it ${release.status}`],
    [release.description !== descriptionOf(addon), 'its chart or values differ'],
    [missing.length > 0, 'some of its objects are missing'],
  ];
  return { release, missing, reason: reasons.find(([holds]) => holds)?.[1] };
}

/** What a chart is rendered for when the cluster cannot be asked. */
export interface Prospect {
  version: string;
  /** As in `example.com/v1` and `example.com/v1/Widget`. */
  apis: string[];
}

/**
 * The objects that helm would install, by title. The server's dry run is exact, but fails while the chart still lacks
 * an earlier addon or an object that is yet to be handed over. Its `objection` then comes with an offline rendering.
 */
export async function render(
  { signal }: Attempt,
  cluster: Connection | undefined,
  addon: ChartAddon,
  { version, apis }: Prospect,
): Promise<{ objects: Map<string, ApiObject>; objection?: Failure }> {
  const call = { values: addon.values, seconds: RENDER_SECONDS, signal };
  const objects = (manifest: string) => objectsIn(cluster?.api, manifest, addon.namespace);
  let objection;
  try {
    if (cluster) {
      const said = await helm({ ...call, cluster, args: [...upgradeArgs(addon), '--dry-run=server', '--output=json'] });
      // Of a chart from a registry, helm first says that it has pulled it.
      return { objects: await objects(revisionSchema.parse(JSON.parse(said.slice(said.search(/^\{/m)))).manifest) };
    }
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    objection = error;
  }
  const offline = [`--kube-version=${version}`, '--no-hooks', ...apis.map((api) => `--api-versions=${api}`)];
  return {
    objects: await objects(await helm({ ...call, args: ['template', ...chartArgs(addon), ...offline] })),
    objection,
  };
}

/** helm accepts an existing object only if it carries the release's marks. Those of Slipway's other addons get them. */
async function handOver(api: Kubernetes, inventory: Inventory, addon: ChartAddon, objects: ApiObject[]): Promise<void> {
  const marks = { 'meta.helm.sh/release-name': addon.name, 'meta.helm.sh/release-namespace': addon.namespace };
  for (const live of await Promise.all(objects.map((object) => find(api, refOf(object))))) {
    if (!live || !isOwn(inventory, live)) continue;
    if (Object.entries(marks).every(([key, value]) => annotationsOf(live)[key] === value)) continue;
    const labels = { 'app.kubernetes.io/managed-by': 'Helm' };
    await api.patch(refOf(live), { metadata: { labels, annotations: { ...marks, [ADDON]: null } } });
  }
}

export function isOwn(inventory: Inventory, live: ApiObject): boolean {
  const title = titleOf(refOf(live));
  return (
    isOfOwnRelease(inventory, live) || inventory.objects.some((entry) => entry.created && titleOf(entry) === title)
  );
}

/** Gives the release's objects. Of those that the chart no longer has, only the `deleted` go. */
export async function installChart(
  at: Attempt,
  cluster: Connection,
  addon: ChartAddon,
  { version, deleted }: { version: string; deleted: string[] },
): Promise<ApiObject[]> {
  const { api } = cluster;
  const { name, namespace, values, timeoutSeconds } = addon;
  plannedManifests(addon);
  const inventory = await readInventory(api);
  const { release, reason } = await standingOf(api, inventory, addon);
  if (release && reason === undefined) return [...release.objects.values()];

  const major = await helmMajor(at.signal);
  await amendInventory(api, (found) => ({
    ...unsettling(found, name),
    releases: ownsRelease(found, addon) ? found.releases : [...found.releases, { name, namespace }],
  }));
  if (release) await clearUnfinished(api, release);
  const { objects } = await render(at, cluster, addon, { version, apis: [] });
  await handOver(api, inventory, addon, [...objects.values()]);

  const dropped = [...(release?.objects ?? [])].flatMap(([title, object]) =>
    objects.has(title) ? [] : [refOf(object)],
  );
  const { going, staying } = await deletable(api, dropped, new Set(deleted));
  const spared = staying.filter((live) => !isKept(live));
  for (const live of spared) await api.patch(refOf(live), { metadata: { annotations: { [KEEP]: 'keep' } } });

  at.waiting(`helm is installing ${name}, and running its hooks.`);
  const args = [
    ...upgradeArgs(addon),
    ...['--create-namespace', `--timeout=${timeoutSeconds}s`, `--description=${descriptionOf(addon)}`],
    ...(major >= 4 ? ['--server-side=true', '--force-conflicts'] : []),
  ];
  await helm({ args, values, cluster, seconds: 2 * timeoutSeconds + RENDER_SECONDS, signal: at.signal });
  at.waiting(undefined);
  at.did(releaseTitle(addon));

  for (const live of spared) await api.patch(refOf(live), { metadata: { annotations: { [KEEP]: null } } });
  const installed = (await readRelease(api, addon))?.objects ?? objects;
  // helm knows nothing of what an unfinished run made.
  for (const ref of going.map(refOf))
    if (!installed.has(titleOf(ref)) && (await api.scopeOf(ref))) await api.delete(ref);
  await amendInventory(api, (found) => ({ objects: found.objects.filter((entry) => !installed.has(titleOf(entry))) }));
  return [...installed.values()];
}
