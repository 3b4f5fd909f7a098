// Reads a YAML tree as a zod schema directs. A faulty value is reported and left out, and the rest is still
// read, so that one run finds every error. For that to hold, schemas put checks on scalars and keys only.
import { z } from 'zod';
import type { Json, JsonObject } from '../cluster/json.ts';
import { type Place, quoted } from './diagnostic.ts';
import { booleanOf, decimalOf, jsonOf } from './scalars.ts';
import { nearest, oneOf } from './suggest.ts';
import { isNull, type Tree } from './yaml.ts';

type Schema = z.core.$ZodType;

export interface Dialect {
  /** As in kubeadm, a null or an empty string stands for a field that is not set. */
  blankIsUnset: boolean;
  /** Advice on a field that the schema lacks, given its path without list indexes. */
  adviceOn: (path: string) => string | undefined;
}

/** Undefined only when a required field is missing or faulty. */
export function conform<T>(schema: z.ZodType<T>, tree: Tree, place: Place, dialect: Dialect): T | undefined {
  const value = read(schema, tree, place, dialect);
  return value === undefined ? undefined : schema.parse(value);
}

/** What the file must hold, under any default or conversion. */
export function inputOf(schema: Schema): Schema {
  if (schema instanceof z.core.$ZodPipe) return inputOf(schema._zod.def.in);
  const wraps =
    schema instanceof z.core.$ZodOptional ||
    schema instanceof z.core.$ZodDefault ||
    schema instanceof z.core.$ZodPrefault;
  return wraps ? inputOf(schema._zod.def.innerType) : schema;
}

function shapeOf(schema: Schema): Tree['type'] {
  const { type } = inputOf(schema)._zod.def;
  return type === 'array' ? 'list' : type === 'object' || type === 'record' ? 'map' : 'scalar';
}

const SHAPES = { list: 'a list', map: 'a map', scalar: 'a single value' };
const SHAPE_FIXES = {
  list: 'Write [a, b], or one "- item" a line.',
  map: 'Write "key: value" lines, indented, with a space after each colon.',
  scalar: 'Give one value, and quote it if it holds brackets, braces or ": ".',
};

function read(schema: Schema, tree: Tree, place: Place, dialect: Dialect): Json | undefined {
  const value = readValue(schema, tree, place, dialect);
  place.value = value;
  place.spoiled ||= value === undefined;
  return value;
}

function readValue(schema: Schema, tree: Tree, place: Place, dialect: Dialect): Json | undefined {
  const input = inputOf(schema);
  if (input instanceof z.core.$ZodLazy) return jsonOf(tree, place);
  if (input instanceof z.core.$ZodUnion) {
    const { options } = input._zod.def;
    const fitting = options.filter((option) => shapeOf(option) === tree.type);
    const accepts = (option: Schema) => tree.type === 'scalar' && z.safeParse(option, typed(option, tree.text)).success;
    return readValue(fitting.find(accepts) ?? fitting.at(-1) ?? options[0] ?? z.never(), tree, place, dialect);
  }
  if (tree.type === 'map' && input instanceof z.core.$ZodObject) return readFields(input, tree.entries, place, dialect);
  if (tree.type === 'map' && input instanceof z.core.$ZodRecord) return readRecord(input, tree.entries, place, dialect);
  if (tree.type === 'list' && input instanceof z.core.$ZodArray) return readList(input, tree.items, place, dialect);
  const wanted = shapeOf(input);
  if (tree.type === 'scalar' && wanted === 'scalar') return readScalar(schema, tree, place);
  const found = isNull(tree) ? 'empty' : SHAPES[tree.type];
  place.error(`This must be ${SHAPES[wanted]}, but is ${found}.`, shapeFixes.get(input)?.fix ?? SHAPE_FIXES[wanted]);
  return undefined;
}

/** Better advice than the general one, for a list or map that people write in another shape. */
export const shapeFixes = z.registry<{ fix: string }>();

function readFields(schema: z.core.$ZodObject, entries: Map<string, Tree>, place: Place, dialect: Dialect) {
  const fields = new Map(Object.entries(schema._zod.def.shape));
  const result: JsonObject = {};
  for (const [key, tree] of entries) {
    const child = place.below(key, tree.position);
    const field = fields.get(key);
    if (!field) {
      const meant = refuseUnknown(key, [...fields.keys()], child, dialect);
      if (meant !== undefined && !entries.has(meant))
        place.children.set(meant, Object.assign(child, { spoiled: true }));
    } else if (!isUnset(field, tree, dialect)) {
      place.children.set(key, child);
      const value = read(field, tree, child, dialect);
      if (value !== undefined) result[key] = value;
    }
  }
  const missing = [...fields].filter(([key, field]) => !(key in result) && field._zod.optin === undefined);
  for (const [key, field] of missing) {
    const choices = choicesOf(field);
    place
      .at(key)
      .error('This field is required.', choices ? `Add ${key}, as one of: ${choices.join(', ')}.` : `Add ${key}.`);
  }
  return missing.length === 0 ? result : undefined;
}

function isUnset(field: Schema, tree: Tree, { blankIsUnset }: Dialect): boolean {
  if (isNull(tree)) return blankIsUnset || shapeOf(field) !== 'scalar';
  return blankIsUnset && tree.type === 'scalar' && tree.text === '' && !z.safeParse(field, '').success;
}

/** Gives the field that was probably meant. */
function refuseUnknown(key: string, known: string[], place: Place, dialect: Dialect): string | undefined {
  const advice = /\s/.test(key.replaceAll(' ', ''))
    ? 'It holds a no-break or other special space: retype the line with plain spaces.'
    : key.includes(':')
      ? 'Put a space after the colon.'
      : dialect.adviceOn(place.field.replace(/\[\d+]/g, ''));
  const meant = advice === undefined ? nearest(key, known) : undefined;
  const list =
    known.length <= 20 ? `Remove it, or use one of: ${known.join(', ')}.` : 'Check its spelling and indentation.';
  place.error(`${quoted(key)} is not a field here.`, advice ?? (meant === undefined ? list : `Did you mean ${meant}?`));
  return meant;
}

function readRecord(schema: z.core.$ZodRecord, entries: Map<string, Tree>, place: Place, dialect: Dialect) {
  const { keyType, valueType } = schema._zod.def;
  const result: JsonObject = {};
  for (const [key, tree] of entries) {
    const child = place.below(key, tree.position);
    place.children.set(key, child);
    const keyIsValid = passes(keyType, key, child);
    const value = read(valueType, filled(valueType, tree), child, dialect);
    if (keyIsValid && value !== undefined) result[key] = value;
  }
  return result;
}

/** `gpu:` with nothing after it is an empty map or an empty text, whichever is wanted. */
function filled(schema: Schema, tree: Tree): Tree {
  if (tree.type !== 'scalar' || tree.text !== '') return tree;
  return shapeOf(schema) === 'map'
    ? { position: tree.position, type: 'map', entries: new Map() }
    : { ...tree, plain: false };
}

function readList(schema: z.core.$ZodArray, items: Tree[], place: Place, dialect: Dialect) {
  const result: Json[] = [];
  for (const [index, tree] of items.entries()) {
    const child = place.below(index, tree.position);
    const value = read(schema._zod.def.element, tree, child, dialect);
    if (value === undefined) place.spoiled = true;
    else place.children.set(result.push(value) - 1, child);
  }
  return result;
}

function readScalar(schema: Schema, tree: Tree & { type: 'scalar' }, place: Place): Json | undefined {
  if (isNull(tree)) {
    place.error(
      'This has no value.',
      'Give it one or remove it. Quote a value that starts with "#" or is the word null.',
    );
  } else if (tree.plain && /^[‘’“”„]/.test(tree.text)) {
    place.error('This value is in typographic quotes, which YAML takes as part of it.', 'Use plain quotes: "...".');
  } else {
    const value = typed(schema, tree.text);
    if (passes(schema, value, place)) return value;
  }
  return undefined;
}

function choicesOf(schema: Schema): string[] | undefined {
  const input = inputOf(schema);
  return input instanceof z.core.$ZodEnum ? Object.values(input._zod.def.entries).map(String) : undefined;
}

/** A text field gets exactly what was typed. Text that is not of the field's type stays text, for the schema to refuse. */
function typed(schema: Schema, text: string): Json {
  const { type } = inputOf(schema)._zod.def;
  if (type === 'number') return decimalOf(text.trim()) ?? text;
  if (type === 'boolean') return booleanOf(text.trim()) ?? text;
  return choicesOf(schema)?.find((choice) => choice.toLowerCase() === text.trim().toLowerCase()) ?? text;
}

function passes(schema: Schema, value: Json, place: Place): boolean {
  const issue = z.safeParse(schema, value).error?.issues[0];
  if (issue) place.error(...explain(issue, schema, typeof value === 'string' ? value : JSON.stringify(value)));
  return issue === undefined;
}

function explain(issue: z.core.$ZodIssue, schema: Schema, text: string): [message: string, fix: string] {
  const shown = quoted(text);
  const choices = choicesOf(schema);
  if (choices) return [`${shown} is not valid here.`, oneOf(text, choices)];
  if (issue.code === 'custom') return [issue.message, String(issue.params?.fix)];
  if (issue.code === 'too_small') return [`${shown} is too small.`, `Use ${String(issue.minimum)} or more.`];
  if (issue.code === 'too_big') return [`${shown} is too large.`, `Use ${String(issue.maximum)} or less.`];
  if (inputOf(schema)._zod.def.type === 'boolean') return [`${shown} is not a boolean.`, 'Use true or false.'];
  const whole = issue.code === 'invalid_type' && issue.expected === 'int';
  return [
    `${shown} is not a ${whole ? 'whole' : 'plain'} number.`,
    'Write decimal digits, with no unit or leading zero.',
  ];
}
