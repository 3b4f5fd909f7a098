// Kubernetes' strategic merge patch, for pods, deployments and the kubelet's configuration.
import { canonical, isObject, type Json, type JsonObject } from '../cluster/json.ts';

/** Lists that merge item by item, with the field that identifies an item. Any other list is replaced whole. */
export const MERGE_KEYS = new Map([
  ['containers', 'name'],
  ['initContainers', 'name'],
  ['ephemeralContainers', 'name'],
  ['env', 'name'],
  ['volumes', 'name'],
  ['imagePullSecrets', 'name'],
  ['resourceClaims', 'name'],
  ['schedulingGates', 'name'],
  ['volumeMounts', 'mountPath'],
  ['volumeDevices', 'devicePath'],
  ['ports', 'containerPort'],
  ['hostAliases', 'ip'],
  ['topologySpreadConstraints', 'topologyKey'],
  ['ownerReferences', 'uid'],
]);

const ORDER = '$setElementOrder/';
const DELETE_VALUES = '$deleteFromPrimitiveList/';

const listOf = (value: Json | undefined) => (Array.isArray(value) ? value : []);
const directiveOf = (value: Json) => (isObject(value) ? value.$patch : undefined);

/** Changes neither argument. Throws if the patch is malformed. */
export function strategicMerge(original: JsonObject, patch: JsonObject): JsonObject {
  const { $patch: directive, $retainKeys: retained, ...fields } = patch;
  if (directive === 'delete') return {};
  if (directive === 'replace') return strategicMerge({}, fields);
  if (directive !== undefined) throw new Error(`$patch is ${canonical(directive)}, but must be replace or delete`);

  const kept = Object.entries(original).filter(([name]) => retained === undefined || listOf(retained).includes(name));
  const result = new Map(kept);
  for (const [name, value] of Object.entries(fields)) {
    if (value === undefined || name.startsWith(ORDER) || name.startsWith(DELETE_VALUES)) continue;
    const present = result.get(name);
    if (value === null || (present === undefined && directiveOf(value) === 'delete')) result.delete(name);
    else result.set(name, mergeField(name, present, value));
  }
  for (const [name, value] of Object.entries(fields)) {
    const field = name.slice(name.indexOf('/') + 1);
    const list = result.get(field);
    if (!Array.isArray(list)) continue;
    if (name.startsWith(ORDER)) result.set(field, ordered(field, list, listOf(value), listOf(original[field])));
    if (name.startsWith(DELETE_VALUES)) {
      const remaining = list.filter((item) => !listOf(value).includes(item));
      result.set(field, remaining);
    }
  }
  return Object.fromEntries(result);
}

function mergeField(name: string, present: Json | undefined, value: Json): Json {
  if (isObject(value)) return strategicMerge(isObject(present) ? present : {}, value);
  if (Array.isArray(value) && MERGE_KEYS.has(name)) return mergeList(name, listOf(present), value);
  return value;
}

function identity(field: string, item: Json): Json {
  const key = MERGE_KEYS.get(field);
  if (key === undefined) return canonical(item);
  const id = isObject(item) ? item[key] : undefined;
  if (id === undefined) throw new Error(`an item of ${field} has no ${key}, which says what to merge it with`);
  return id;
}

function mergeList(field: string, original: Json[], patch: Json[]): Json[] {
  const changes = patch.filter((item) => directiveOf(item) !== 'replace' && directiveOf(item) !== 'delete');
  const deleted = patch.filter((item) => directiveOf(item) === 'delete').map((item) => identity(field, item));
  const merged = patch.some((item) => directiveOf(item) === 'replace')
    ? []
    : original.filter((item) => !deleted.includes(identity(field, item)));
  // A list that the patch brings whole may repeat a key, as a port does for TCP and UDP.
  if (merged.length === 0) return changes.map((item) => mergeField(field, undefined, item));
  for (const change of changes) {
    const found = merged.findIndex((item) => identity(field, item) === identity(field, change));
    merged[found < 0 ? merged.length : found] = mergeField(field, merged[found], change);
  }
  return ordered(field, merged, changes, original);
}

/**
 * Kubernetes' order: the items that the patch names follow the patch, and each of the others stays ahead of those
 * that it was ahead of. So a new item comes first, unless the patch lists an old one before it.
 */
function ordered(field: string, items: Json[], wanted: Json[], original: Json[]): Json[] {
  const place = (list: Json[], item: Json) =>
    list.findIndex((other) => identity(field, other) === identity(field, item));
  const named = items.filter((item) => place(wanted, item) >= 0).sort((a, b) => place(wanted, a) - place(wanted, b));
  let others = items.filter((item) => place(wanted, item) < 0);
  const result: Json[] = [];
  for (const item of named) {
    const ahead = (other: Json) => place(original, other) < place(original, item);
    result.push(...others.filter(ahead), item);
    others = others.filter((other) => !ahead(other));
  }
  return [...result, ...others];
}
