// kubeadm's three kinds of patch, and one for flags that holds whatever their order.
import { applyPatch, Pointer } from 'rfc6902';
import { z } from 'zod';
import { isObject, type Json, type JsonObject } from '../cluster/json.ts';
import { messageOf, refusal } from '../cluster/problem.ts';
import type { Patch } from '../cluster/spec.ts';
import { mainContainer } from './reverse/manifest.ts';
import { strategicMerge } from './strategic-merge.ts';

const pointer = z.string().startsWith('/');
const operations = z.array(
  z.discriminatedUnion('op', [
    z.object({ op: z.literal('add'), path: pointer, value: z.json() }),
    z.object({ op: z.literal('replace'), path: pointer, value: z.json() }),
    z.object({ op: z.literal('test'), path: pointer, value: z.json() }),
    z.object({ op: z.literal('remove'), path: pointer }),
    z.object({ op: z.literal('move'), path: pointer, from: pointer }),
    z.object({ op: z.literal('copy'), path: pointer, from: pointer }),
  ]),
);

const APPLY: Record<Patch['type'], (object: JsonObject, patch: Json) => JsonObject> = {
  strategic: (object, patch) => strategicMerge(object, mapping(patch)),
  merge: (object, patch) => mergePatch(object, mapping(patch)),
  json: jsonPatch,
  flags: (object, patch) => flagsPatch(object, mapping(patch)),
};

/**
 * Applies, in order, those of the patches that are for this target. Each must leave the object in the given shape.
 * Changes none of its arguments, and puts no value from a patch in an error.
 */
export function patched(object: JsonObject, target: Patch['target'], patches: Patch[], shape?: z.ZodType): JsonObject {
  const own = patches.filter((patch) => patch.target === target);
  return own.reduce((before, { type, patch }, index) => {
    try {
      const after = APPLY[type](before, patch);
      shape?.parse(after);
      return after;
    } catch (error) {
      throw refusal(
        'Patch',
        `Patch ${index + 1} of ${own.length} for ${target} (${type}) cannot be applied: ${explain(error)}`,
        'Correct or remove the patch. Without it, `slipway render` shows what it is applied to.',
      );
    }
  }, object);
}

function explain(error: unknown): string {
  if (!(error instanceof z.ZodError)) return messageOf(error);
  return error.issues.map(({ path, message }) => `at /${path.join('/')}: ${message}`).join('; ');
}

function mapping(patch: Json): JsonObject {
  if (!isObject(patch)) throw new Error('it is not a mapping; a list of operations needs the type json');
  return patch;
}

const scalar = z.union([z.string(), z.number(), z.boolean()]).transform(String);

function flagsPatch(original: JsonObject, patch: JsonObject): JsonObject {
  const result = structuredClone(original);
  const container = mainContainer(result) ?? {};
  const kept = z
    .array(z.string())
    .parse(container.command)
    .filter((word) => !Object.hasOwn(patch, /^--([^=]+)/.exec(word)?.[1] ?? ''));
  const added = Object.entries(patch).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => `--${name}=${scalar.parse(each)}`),
  );
  container.command = [...kept, ...added];
  return result;
}

/** RFC 7386. */
export function mergePatch(original: JsonObject, patch: JsonObject): JsonObject {
  const result = new Map(Object.entries(original));
  for (const [name, value] of Object.entries(patch)) {
    const present = result.get(name);
    if (value === null) result.delete(name);
    else result.set(name, isObject(value) ? mergePatch(isObject(present) ? present : {}, value) : value);
  }
  return Object.fromEntries(result);
}

/** RFC 6902, except that `replace` may set a field that is absent, as it may in kubeadm. */
function jsonPatch(original: JsonObject, patch: Json): JsonObject {
  const result = structuredClone(original);
  for (const operation of operations.parse(patch)) {
    const { op, path } = operation;
    const inList = checkPlace(result, path, op === 'add' || op === 'copy' || op === 'move');
    if ('from' in operation) checkPlace(result, operation.from, false);
    const [error] = applyPatch(result, [op === 'replace' && !inList ? { ...operation, op: 'add' } : operation]);
    if (error) throw new Error(`${op} ${path}: ${op === 'test' ? 'the value differs' : 'there is no such field'}`);
  }
  return result;
}

/** Whether the path is a place in a list. The library would take any text for an index, and go on. */
function checkPlace(object: JsonObject, path: string, inserting: boolean): boolean {
  const place: { parent: unknown; key: string } = Pointer.fromJSON(path).evaluate(object);
  const { parent, key } = place;
  if (typeof parent !== 'object' || parent === null) throw new Error(`${path}: there is no such field`);
  if (!Array.isArray(parent)) return false;
  const index = key === '-' ? parent.length : /^\d+$/.test(key) ? Number(key) : Infinity;
  if (index >= parent.length + Number(inserting)) throw new Error(`${path}: the list has ${parent.length} items`);
  return true;
}
