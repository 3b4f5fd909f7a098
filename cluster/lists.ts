// Long lists made short, in the same way on a terminal and in the console.
export type Group<T> = [T, ...T[]];

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

export function some(items: string[], most: number): string {
  return items.slice(0, most).join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');
}

/** The first `most` lines, and one that counts the others. */
export function firstLines(lines: string[], most: number, hint = ''): string[] {
  return lines.length > most ? [...lines.slice(0, most), `and ${lines.length - most} more${hint}`] : lines;
}

/** In the order in which each key first appears. */
export function groupedBy<T>(items: T[], keyOf: (item: T) => string): Group<T>[] {
  const groups = new Map<string, Group<T>>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

/** It covers every host of a large control plane. */
const TOLD_OF_A_KIND = 5;

/** The first few of each kind stand alone and its others form one group, so that a common fault hides no rare one. */
export function fewOfEachKind<T>(items: T[], kindOf: (item: T) => string): Group<T>[] {
  const seen = new Map<string, number>();
  return groupedBy(items, (item) => {
    const kind = kindOf(item);
    const place = seen.get(kind) ?? 0;
    seen.set(kind, place + 1);
    return `${Math.min(place, TOLD_OF_A_KIND)} ${kind}`;
  });
}
