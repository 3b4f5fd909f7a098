// Checks `addons:`, and reads the files that it names.
import { type Addon, type ChartAddon, titleOf } from '../cluster/addons.ts';
import { isObject } from '../cluster/json.ts';
import type { Cluster } from '../cluster/spec.ts';
import { type Entry, URL_LIKE } from './addon-fields.ts';
import type { ClusterDocument } from './cluster-document.ts';
import { type FileContext, resolvePath } from './context.ts';
import type { Located, Place } from './diagnostic.ts';
import { LIMITS } from './limits.ts';
import type { Manifest } from './manifests.ts';

const TIMEOUT_SECONDS = 300;

function chartOf(
  chart: string,
  { repo, version }: Entry,
  place: Place,
  context: FileContext,
): Pick<ChartAddon, 'chart' | 'repo' | 'version'> {
  const inRegistry = /^oci:\/\/[^\s@]+(@sha256:[\da-f]{64})?$/.test(chart);
  if (repo === undefined ? URL_LIKE.test(chart) && !inRegistry : !/^\w[\w.-]*$/.test(chart)) {
    const fix = "Give a path, oci://HOST/PATH with no login, or the chart's bare name together with repo.";
    place.at('chart').error('This names no chart.', fix);
  } else if (repo === undefined && !inRegistry) {
    if (version !== undefined && !place.at('repo').spoiled) {
      place.at('version').error('A local chart has its own version.', 'Remove version, or add repo.');
    }
    return { chart: resolvePath(chart, place.at('chart'), context) };
  } else if (version === undefined && !chart.includes('@')) {
    place.at('version').error('A chart from a repository or registry needs a version.', 'Add one, such as 1.18.2.');
  }
  return { chart, repo, version };
}

function addonOf(given: Entry, place: Place, context: FileContext): Addon | undefined {
  const { name, namespace = 'default', wait = true, timeout = TIMEOUT_SECONDS, manifests, chart } = given;
  const common = { name, namespace, wait, timeoutSeconds: timeout, digest: '' };
  const resolved = (field: 'manifests' | 'valuesFiles') =>
    [given[field] ?? []].flat().map((each, index) => resolvePath(each, place.at(field, index), context));
  if (manifests !== undefined && chart === undefined) {
    for (const field of ['repo', 'version', 'values', 'valuesFiles', 'adopt'] as const) {
      if (field in given) place.at(field).error('Only a chart takes this field.', 'Remove it.');
    }
    return { ...common, manifests: resolved('manifests') };
  }
  if (chart !== undefined && manifests === undefined) {
    const values = given.values ?? {};
    if (!isObject(values)) place.at('values').error('This must be a map.', 'To name a file, use valuesFiles.');
    return {
      ...common,
      ...chartOf(chart, given, place, context),
      values: isObject(values) ? values : {},
      valuesFiles: resolved('valuesFiles'),
      adopt: given.adopt ?? false,
    };
  }
  if (!place.at('chart').spoiled && !place.at('manifests').spoiled) {
    place.error('An addon has either manifests or chart.', 'Give one of them. For both, list two addons.');
  }
  return undefined;
}

export function readAddons({ value, place }: Located<ClusterDocument>, context: FileContext): Pick<Cluster, 'addons'> {
  const names = new Set<string>();
  const objects = new Map<string, Place>();

  function claim({ object: { apiVersion, kind, metadata }, place: here }: Manifest, namespace: string): void {
    const title = titleOf({ apiVersion, kind, name: metadata.name, namespace: metadata.namespace ?? namespace });
    const first = objects.get(title);
    if (first) here.error(`This ${kind} is also at ${first.file}:${first.position.line}.`, 'Keep one of them.');
    else objects.set(title, here);
  }

  const read = (value.addons ?? []).flatMap((given, index) => {
    const here = place.at('addons', index);
    if (names.has(given.name)) here.at('name').error('Another addon has this name.', 'Give each its own.');
    names.add(given.name);
    const addon = addonOf(given, here, context);
    const content = addon && context.readAddon?.(addon, here);
    for (const manifest of content?.manifests ?? []) claim(manifest, addon?.namespace ?? '');
    return addon ? [{ ...addon, digest: content?.digest ?? '' }] : [];
  });
  if (objects.size > LIMITS.addonObjects) {
    const found = `The manifests hold ${objects.size} objects, and the limit is ${LIMITS.addonObjects}.`;
    place.at('addons').error(found, 'Let a tool in the cluster, such as Flux or Argo CD, apply the rest.');
  }
  return read.length > 0 ? { addons: read } : {};
}
