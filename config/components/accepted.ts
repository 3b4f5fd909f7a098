// The flags, feature gates and admission plugins of each release, as its own programs list them.
import accepted from './accepted.json' with { type: 'json' };

export type Table = keyof typeof accepted;

const minorsOf = (key: string) => key.split(' ').slice(1).map(Number);

/** By name, a flag's type or the values that a gate may have. Undefined for a minor whose programs were not asked. */
export function acceptedBy(table: Table, minor: number): Map<string, string> | undefined {
  const rows = Object.entries<string>(accepted[table]).filter(([key]) => minorsOf(key).includes(minor));
  const entries = rows.flatMap(([key, names]) =>
    names.split(' ').map((name) => [name, key.replace(/ .*/, '')] as const),
  );
  return entries.length > 0 ? new Map(entries) : undefined;
}

export function newestAsked(table: Table): number {
  return Math.max(...Object.keys(accepted[table]).flatMap(minorsOf));
}

/** Those that an earlier minor had, and the newest that was asked no longer has. No later one has them either. */
export function goneFrom(table: Table): Set<string> {
  const rows = Object.entries<string>(accepted[table]);
  const newest = acceptedBy(table, newestAsked(table));
  return new Set(rows.flatMap(([, names]) => names.split(' ')).filter((name) => !newest?.has(name)));
}
