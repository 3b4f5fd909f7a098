// Lays one layer's document over another's. Every value keeps the position at which it was written.
import { isNull, type Tree } from './yaml.ts';

interface NamedList {
  key: string;
  /** An entry that a layer leaves none of these is removed. */
  needs: string[];
  /** An entry is replaced, not merged. */
  whole?: true;
}

const FLAGS = { key: 'name', needs: ['value'] };

const NAMED_LISTS = new Map<string, NamedList>([
  ['extraArgs', FLAGS],
  ['kubeletExtraArgs', FLAGS],
  ['kubeletArgs', FLAGS],
  ['extraEnvs', { key: 'name', needs: ['value', 'valueFrom'], whole: true }],
  ['extraVolumes', { key: 'name', needs: ['hostPath'] }],
  ['addons', { key: 'name', needs: ['chart', 'manifests'] }],
  ['files', { key: 'path', needs: ['source'] }],
]);

/** Half of one reference and half of another would be neither. */
const SECRETS = ['sudoPassword', 'passphrase', 'password', 'source', 'accessKeyId', 'secretAccessKey'];

/** Within these the keys are the user's own, so none of the above applies. */
const FREE_FORM = ['values', 'labels'];

const isBlank = (tree: Tree) => tree.type === 'scalar' && tree.plain && tree.text === '';
const removes = (tree: Tree | undefined) => tree !== undefined && isNull(tree) && !isBlank(tree);

export const fieldOf = (tree: Tree, key: string) => (tree.type === 'map' ? tree.entries.get(key) : undefined);

/** `field` is the key that both are under, or null within a free-form value. */
export function merged(base: Tree, over: Tree, field: string | null = ''): Tree {
  // As in a section whose lines are all commented out.
  if (isBlank(over) && base.type !== 'scalar') return base;
  const isSecret = field !== null && SECRETS.includes(field);
  if (base.type === 'map' && over.type === 'map' && !isSecret) {
    const entries = new Map(base.entries);
    for (const [key, value] of over.entries) {
      const former = entries.get(key);
      const within = field === null || FREE_FORM.includes(field) ? null : key;
      if (former && removes(value)) entries.delete(key);
      else entries.set(key, former ? merged(former, value, within) : value);
    }
    return { ...over, entries };
  }
  const list = NAMED_LISTS.get(field ?? '');
  const [below, above] = [base, over].map((tree) => list && itemsOf(tree, list));
  // An empty list says "none", as it does for a list that is replaced.
  if (!list || !below || !above || (over.type === 'list' && above.length === 0)) return over;
  return { position: over.position, type: 'list', items: mergedByName(below, above, list) };
}

/** One layer may write flags as a map, and another as a list. */
function itemsOf(tree: Tree, list: NamedList): Tree[] | undefined {
  if (tree.type === 'list') return tree.items;
  if (tree.type !== 'map' || list !== FLAGS) return undefined;
  return [...tree.entries].map(([text, value]) => {
    const { position } = value;
    const name: Tree = { position, type: 'scalar', text, plain: true };
    return { position, type: 'map', entries: new Map(Object.entries({ name, value })) };
  });
}

/** A name keeps its first place. Where either layer has it several times, as a flag may be, the later's entries count. */
function mergedByName(base: Tree[], over: Tree[], { key, needs, whole }: NamedList): Tree[] {
  const byName = (items: Tree[]) => {
    const groups = new Map<string | Tree, Tree[]>();
    for (const item of items) {
      const name = fieldOf(item, key);
      const id = name?.type === 'scalar' ? name.text.trim() : item;
      groups.set(id, [...(groups.get(id) ?? []), item]);
    }
    return groups;
  };
  const result = byName(base);
  for (const [name, items] of byName(over)) {
    const [former, ...more] = result.get(name) ?? [];
    const isMerged = former && !whole && more.length === 0 && items.length === 1;
    const kept = items.flatMap((item) => {
      const entry = isMerged ? merged(former, item) : item;
      const isGone = (need: string) => !fieldOf(entry, need) || removes(fieldOf(entry, need));
      return former && needs.some((need) => removes(fieldOf(item, need))) && needs.every(isGone) ? [] : [entry];
    });
    result.set(name, kept);
  }
  return [...result.values()].flat();
}
