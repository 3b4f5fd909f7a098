// How untyped text becomes a boolean, a number or JSON. The rules are those of kubeadm's YAML 1.1 reader.
import type { Json } from '../cluster/json.ts';
import { type Place, quoted } from './diagnostic.ts';
import { isNull, type Tree } from './yaml.ts';

export function booleanOf(text: string): boolean | undefined {
  if (/^(true|yes|on|y)$/i.test(text)) return true;
  return /^(false|no|off|n)$/i.test(text) ? false : undefined;
}

/** Decimal only: `010` is 8 to kubeadm and 10 to most people. */
export function decimalOf(text: string): number | undefined {
  return /^[+-]?((0|[1-9](_?\d)*)(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text)
    ? Number(text.replaceAll('_', ''))
    : undefined;
}

/** For patches and the like, where no schema gives the types. */
export function jsonOf(tree: Tree, place: Place): Json {
  if (tree.type === 'list') return tree.items.map((item, i) => jsonOf(item, place.below(i, item.position)));
  if (tree.type === 'map') {
    return Object.fromEntries(
      [...tree.entries].map(([key, item]) => [key, jsonOf(item, place.below(key, item.position))]),
    );
  }
  const { text } = tree;
  if (!tree.plain) return text;
  if (isNull(tree)) return null;
  // A file mode, as in `defaultMode: 0644`.
  if (/^0o?[0-7]{3,4}$/.test(text)) return parseInt(text.replace('o', ''), 8);
  const number = decimalOf(text) ?? (/^(0\d+|0x[\da-f]+)$/i.test(text) ? Number(text) : undefined);
  if (number === undefined) return booleanOf(text) ?? text;
  if (String(number) !== text) {
    place.error(`${quoted(text)} would be read as a number and lose its spelling.`, `Quote it, or write ${number}.`);
  }
  return number;
}
