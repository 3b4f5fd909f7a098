// Patches, from kubeadm's `patches.directory` or written inline.
import { join } from 'node:path';
import { isObject, type Json, type JsonObject } from '../cluster/json.ts';
import { COMPONENTS, type Patch } from '../cluster/spec.ts';
import { refuseReservedEtcdFlag } from './arguments.ts';
import { PATCH_TARGETS, PATCH_TYPES } from './cluster-document.ts';
import { resolvePath, type FileContext } from './context.ts';
import { Place, quoted } from './diagnostic.ts';
import { LIMITS } from './limits.ts';
import { jsonOf } from './scalars.ts';
import { oneOf } from './suggest.ts';
import { readYaml } from './yaml.ts';

/** The fields that each operation of a JSON patch needs, besides `path`. */
const OPERATIONS = new Map(
  Object.entries({ add: 'value', remove: 'path', replace: 'value', move: 'from', copy: 'from', test: 'value' }),
);

function isOperation(step: Json): boolean {
  if (!isObject(step) || typeof step.op !== 'string' || typeof step.path !== 'string') return false;
  const needed = OPERATIONS.get(step.op);
  return needed !== undefined && needed in step && /^(\/|$)/.test(step.path);
}

function checkFlags(target: Patch['target'], patch: JsonObject, place: Place): void {
  if (!COMPONENTS.some((component) => component === target))
    place.error(`A flags patch is not for ${target}.`, `Its targets are ${COMPONENTS.join(', ')}.`);
  for (const [name, value] of Object.entries(patch)) {
    if (!/^\w[\w.-]*$/.test(name)) place.error(`${quoted(name)} is not the name of a flag.`, 'Leave out the dashes.');
    if ([value ?? []].flat().some((each) => typeof each === 'object'))
      place.error(
        `The value of ${quoted(name)} is no text.`,
        'Give a value, a list of values, or null to drop the flag.',
      );
    if ([value].flat().some((each) => typeof each === 'number' && !Number.isSafeInteger(each)))
      place.error(`The value of ${quoted(name)} is read as a number, in which 1.30 is 1.3.`, 'Put it in quotes.');
    if (target === 'etcd') refuseReservedEtcdFlag(name, place);
  }
}

export function checkPatch({ target, type, patch }: Patch, place: Place): void {
  if (type === 'json' && !(Array.isArray(patch) && patch.every(isOperation))) {
    const fix = `Write - {op: add, path: /spec/..., value: ...}. The operations are ${[...OPERATIONS.keys()].join(', ')}.`;
    place.error('A JSON patch must be a list of complete operations.', fix);
  } else if (type !== 'json' && !isObject(patch)) {
    place.error(
      `A ${type} patch must be a map.`,
      'For a list of operations use type: json, or +json in the name of a patch file.',
    );
  }
  if (type === 'flags' && isObject(patch)) checkFlags(target, patch, place);
  if (target !== 'etcd') return;
  for (const [, name = ''] of JSON.stringify(patch).matchAll(/"--?([a-z-]+)["=]/g)) refuseReservedEtcdFlag(name, place);
}

/** Files are named `target[suffix][+type].yaml` or `.json`, and apply in the order of their names. */
export function readPatchDirectory(given: string, place: Place, context: FileContext): Patch[] {
  const directory = resolvePath(given, place, context);
  const names = context.listFiles(directory, place).filter((name) => !name.startsWith('.'));
  if (names.length > LIMITS.patchFiles) {
    place.error(
      `The folder has ${names.length} files, and the limit is ${LIMITS.patchFiles}.`,
      'Give patches a folder of their own.',
    );
    return [];
  }
  return names.sort().flatMap((name) => {
    const file = new Place(place.report, join(directory, name));
    const [, stem = '', typeName = 'strategic'] = /^([^+]*)(?:\+(.*))?\.(?:yaml|json)$/.exec(name) ?? [];
    const target = PATCH_TARGETS.find((target) => stem.startsWith(target));
    const type = PATCH_TYPES.find((type) => type === typeName);
    if (!target) {
      const fix = `Name it TARGET[suffix][+type].yaml or .json. The targets are ${PATCH_TARGETS.join(', ')}.`;
      file.warn('This file is not named like a patch, so it is left out, as kubeadm would.', fix);
      return [];
    }
    if (!type) {
      file.error(`${quoted(typeName)} in the file's name is not a type of patch.`, oneOf(typeName, PATCH_TYPES));
      return [];
    }
    return (readYaml(context.readText(file.file, file) ?? '', file) ?? []).map((tree) => {
      const document = new Place(place.report, file.file, tree.position);
      const patch = { target, type, patch: jsonOf(tree, document) };
      checkPatch(patch, document);
      return patch;
    });
  });
}
