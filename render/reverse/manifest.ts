// From a manifest that kubeadm wrote and someone may have edited, to the patches that reproduce it.
import { isReservedEtcdFlag } from '../../cluster/etcd.ts';
import { canonical, isObject, type Json, type JsonObject } from '../../cluster/json.ts';
import type { Component, Patch } from '../../cluster/spec.ts';
import { argumentsIn, byName } from '../flags.ts';
import { MERGE_KEYS } from '../strategic-merge.ts';

/** They matter only at a member's first start. */
const FIRST_START = /^--initial-cluster[a-z-]*=/;
/** Lists whose order means nothing. */
const UNORDERED = ['containers', 'volumes', 'volumeMounts', 'env'];

const listOf = (value: Json | undefined) => (Array.isArray(value) ? value : []);
const keyOf = (field: string, item: Json) => canonical(isObject(item) && item[MERGE_KEYS.get(field) ?? '']);

/** The container that has the pod's name. */
export function mainContainer({ metadata, spec }: JsonObject): JsonObject | undefined {
  const containers = listOf(isObject(spec) ? spec.containers : []).filter(isObject);
  return containers.find(({ name }) => isObject(metadata) && name === metadata.name);
}

/** Undefined unless each word after the program is a whole flag. */
export function flagsOf(pod: JsonObject | undefined) {
  return argumentsIn(listOf(pod && mainContainer(pod)?.command).slice(1));
}

function tidy(field: string, value: Json): Json {
  if (isObject(value)) {
    const set = Object.entries(value).filter(([name, inner]) => inner !== null && !(name === 'type' && inner === ''));
    return Object.fromEntries(set.map(([name, inner]) => [name, inner === undefined ? inner : tidy(name, inner)]));
  }
  if (!Array.isArray(value)) return value;
  const items = value.map((item) => tidy('', item));
  if (UNORDERED.includes(field)) return items.sort((a, b) => (keyOf(field, a) < keyOf(field, b) ? -1 : 1));
  const [program = '', ...words] = items.filter((word) => typeof word !== 'string' || !FIRST_START.test(word));
  const flags = field === 'command' ? argumentsIn(words) : undefined;
  return flags ? [program, ...flags.sort(byName).map(({ name, value }) => `--${name}=${value}`)] : items;
}

/** Without what makes no difference to the running component: two pods that mean the same give the same. */
export function essenceOf({ status: _, ...pod }: JsonObject): JsonObject {
  const tidied = tidy('', pod);
  return isObject(tidied) ? tidied : {};
}

/** A strategic merge patch. With `lists` off it is a JSON merge patch. Undefined if nothing differs. */
export function patchBetween(base: JsonObject, edited: JsonObject, lists = true): JsonObject | undefined {
  const fields = [...new Set([...Object.keys(base), ...Object.keys(edited)])].flatMap((name): [string, Json][] => {
    const [before, after = null] = [base[name], edited[name]];
    if (canonical(before ?? null) === canonical(after)) return [];
    if (isObject(before) && isObject(after)) return [[name, patchBetween(before, after, lists) ?? {}]];
    const merged = lists && MERGE_KEYS.has(name) && Array.isArray(before) && Array.isArray(after);
    return [[name, merged ? listPatch(name, before.filter(isObject), after.filter(isObject)) : after]];
  });
  return fields.length > 0 ? Object.fromEntries(fields) : undefined;
}

function listPatch(field: string, base: JsonObject[], edited: JsonObject[]): JsonObject[] {
  const key = MERGE_KEYS.get(field) ?? '';
  const twin = (items: JsonObject[], item: JsonObject) => items.find((other) => other[key] === item[key]);
  const changed = edited.flatMap((item) => {
    const patch = patchBetween(twin(base, item) ?? {}, item);
    return patch ? [{ [key]: item[key], ...patch }] : [];
  });
  const gone = base.filter((item) => !twin(edited, item)).map((item) => ({ [key]: item[key], $patch: 'delete' }));
  return [...changed, ...gone];
}

function flagPatch(target: Component, base: JsonObject, edited: JsonObject): JsonObject | undefined {
  const [before, after] = [flagsOf(base), flagsOf(edited)];
  if (!before || !after) return undefined;
  const valuesIn = (flags: typeof before) =>
    Object.fromEntries(
      flags
        .filter(({ name }) => target !== 'etcd' || !isReservedEtcdFlag(name))
        .map(({ name }) => {
          const values = flags.filter((flag) => flag.name === name).map(({ value }) => value);
          return [name, values.length === 1 ? values[0] : values];
        }),
    );
  return patchBetween(valuesIn(before), valuesIn(after));
}

/**
 * Neither patch names the image or the whole command, which would hold the component at its present release. An edit
 * to those is left out, so a plan shows it.
 */
export function patchesFor(target: Component, rendered: JsonObject, found: JsonObject): Patch[] {
  const [base, edited] = [essenceOf(rendered), essenceOf(found)];
  const flags = flagPatch(target, base, edited);
  for (const container of [mainContainer(base), mainContainer(edited)])
    Object.assign(container ?? {}, { command: undefined, image: undefined });
  const rest = patchBetween(base, edited);
  return [
    ...(flags ? [{ target, type: 'flags', patch: flags } as const] : []),
    ...(rest ? [{ target, type: 'strategic', patch: rest } as const] : []),
  ];
}

/** What of an etcd manifest no patch may carry: who the member is, and where its data lies. */
export function etcdIdentity(pod: JsonObject): string[] {
  const essence = essenceOf(pod);
  const flags = (flagsOf(essence) ?? []).filter(({ name }) => isReservedEtcdFlag(name));
  const volume = listOf(isObject(essence.spec) ? essence.spec.volumes : [])
    .filter(isObject)
    .find(({ name }) => name === 'etcd-data')?.hostPath;
  return [
    ...flags.map(({ name, value }) => `--${name}=${value}`),
    `its data in ${canonical(isObject(volume) && volume.path)}`,
  ];
}
