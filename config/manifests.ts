// From the text of a manifest to raw API objects, with each scalar read as kubectl reads it.
import { isObject, type Json, type JsonObject } from '../cluster/json.ts';
import { Place } from './diagnostic.ts';
import { LIMITS } from './limits.ts';
import { type Bounds, isNull, readYaml, type Tree } from './yaml.ts';

export interface Manifest {
  object: JsonObject & {
    apiVersion: string;
    kind: string;
    metadata: JsonObject & { name: string; namespace?: string };
  };
  place: Place;
}

/** The schema in a CustomResourceDefinition takes two levels for each of its object's. */
export const ADDON_FILE: Bounds = { values: LIMITS.addonValues, depth: 256, fix: 'Split the file.' };

const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
/** Bounds in a schema, which the API holds as floats. */
const ROUNDED = /\.(maximum|minimum)$/;

function numberOf(text: string): number | undefined {
  if (!/^[-+.\d]/.test(text)) return undefined;
  const [, sign, digits = ''] = /^([-+]?)(.*)$/s.exec(text.replaceAll('_', '')) ?? [];
  const spelt = digits.replace(/^0(?=[0-7]+$)/, '0o');
  if (!/^(0x[\da-f]+|0o[0-7]+|0b[01]+|(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?)$/i.test(spelt)) return undefined;
  const number = sign === '-' ? 0 - Number(spelt) : Number(spelt);
  // So a commit such as 12e4567 stays text.
  return Number.isFinite(number) ? number : undefined;
}

/** No message repeats a value, which may be a Secret's. */
function valueOf(tree: Tree, place: Place): Json {
  if (tree.type === 'list') return tree.items.map((item, i) => valueOf(item, place.below(i, item.position)));
  if (tree.type === 'map') {
    return Object.fromEntries(
      [...tree.entries].map(([key, item]) => [key, valueOf(item, place.below(key, item.position))]),
    );
  }
  const { text, plain } = tree;
  if (!plain) return text;
  if (isNull(tree)) return null;
  if (TRUE.test(text) || FALSE.test(text)) return TRUE.test(text);
  const number = numberOf(text);
  if (number === undefined) return text;
  if (Math.abs(number) > Number.MAX_SAFE_INTEGER && !ROUNDED.test(place.field)) {
    place.error('This number is too large to be sent exactly.', 'Quote it if it is text, or use one below 2^53.');
  }
  return number;
}

const isText = (value: Json | undefined): value is string => typeof value === 'string' && value !== '';

function manifestsOf(tree: Tree, file: Place): Manifest[] {
  const place = new Place(file.report, file.file, tree.position);
  const [items, listed] = tree.type === 'map' ? [tree.entries.get('items'), tree.entries.get('kind')] : [];
  if (items && listed?.type === 'scalar' && listed.text.endsWith('List')) {
    if (items.type === 'list') return items.items.flatMap((item) => manifestsOf(item, file));
    if (isNull(items)) return [];
  }
  const value = valueOf(tree, place);
  const { apiVersion, kind, metadata, ...rest } = isObject(value) ? value : {};
  const { name, namespace, ...more } = isObject(metadata) ? metadata : {};
  if (kind === 'Kustomization' && isText(apiVersion) && apiVersion.startsWith('kustomize.config.')) {
    place.error('Slipway does not run Kustomize.', 'Save the output of `kustomize build`, and name that file.');
  } else if (!isText(apiVersion) || !isText(kind)) {
    place.error(
      'This is not a Kubernetes object: it needs apiVersion and kind.',
      'Add them, or move the file out of the folder. Put --- between objects.',
    );
  } else if (!isText(name)) {
    place.error('The object needs metadata.name, as text.', 'Add it, or quote it. generateName cannot be applied.');
  } else if (typeof (namespace ?? '') !== 'string') {
    place.error('metadata.namespace must be text.', 'Quote it.');
  } else {
    const own = { ...more, name, ...(isText(namespace) && { namespace }) };
    return [{ object: { apiVersion, kind, metadata: own, ...rest }, place }];
  }
  return [];
}

/** Reports each fault at its line of `file`. */
export function readManifests(text: string, file: Place): Manifest[] {
  return (readYaml(text, file, ADDON_FILE) ?? []).flatMap((tree) => manifestsOf(tree, file));
}
