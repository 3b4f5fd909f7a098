// The trail's stored form: JSON Lines of hashed entries, and a last line that seals their number and order.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { canonical, jsonOf } from '../cluster/json.ts';
import type { Unhashed } from './write.ts';

const hash = z.string().regex(/^[0-9a-f]{64}$/);
const entrySchema = z.looseObject({
  format: z.int(),
  id: z.string(),
  number: z.int(),
  at: z.number().min(0).max(8e15),
  parents: z.array(hash),
  report: z.unknown(),
  hash,
});
const extentSchema = z.object({
  count: z.int().min(0),
  digest: z.string(),
  heads: z.array(hash),
  lastBackup: z.number().optional(),
});
/** One that packs the snapshot of an earlier upgrade is not fresh. */
const backupSchema = z.object({
  asked: z.object({ kind: z.literal('backup'), details: z.object({ beforeUpgradeTo: z.never().optional() }) }),
});
const sealSchema = z.object({
  format: z.literal(1),
  seal: z.object({
    part: z.int().min(1),
    from: extentSchema,
    to: extentSchema,
    /** An export of some records only. */
    selection: z.boolean().optional(),
    /** What was wrong with the copies from which an export was made. */
    faults: z.array(z.string()).optional(),
  }),
});

/** An entry of a later format is checked and copied like any other. */
export type Entry = z.infer<typeof entrySchema>;
/**
 * A run of entries from the start of a copy: how many, a hash of their order, and their heads. With the time of the
 * latest backup here, `status` need not read the whole trail.
 */
export type Extent = z.infer<typeof extentSchema>;
export type Seal = z.infer<typeof sealSchema>['seal'];

export const NOTHING: Extent = { count: 0, digest: '', heads: [] };

export const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');

export function hashed(entry: Unhashed): Entry {
  return { ...entry, hash: sha256(canonical(entry)) };
}

export function extended(from: Extent, entries: Entry[]): Extent {
  const heads = new Set(from.heads);
  let { digest, lastBackup } = from;
  for (const entry of entries) {
    for (const parent of entry.parents) heads.delete(parent);
    heads.add(entry.hash);
    digest = sha256(digest + entry.hash);
    if (backupSchema.safeParse(entry.report).success) lastBackup = Math.max(lastBackup ?? 0, entry.at);
  }
  return { count: from.count + entries.length, digest, heads: [...heads].sort(), lastBackup };
}

export function sealedText(entries: Entry[], seal: Omit<Seal, 'to'> = { part: 1, from: NOTHING }): string {
  const last = { format: 1, seal: { ...seal, to: extended(seal.from, entries) } };
  return [...entries, last].map((line) => `${canonical(line)}\n`).join('');
}

export interface Sheet {
  /** Only those that match their hash. */
  entries: Entry[];
  seal?: Seal;
  faults: string[];
}

/** Hashes cover values, not their spelling, so other line ends or spacing change nothing. */
export function readSheet(text: string): Sheet {
  const sheet: Sheet = { entries: [], faults: [] };
  for (const [index, line] of text.split('\n').entries()) {
    if (line.trim() === '') continue;
    const value = jsonOf(line.trim());
    const [entry, seal] = [entrySchema.safeParse(value).data, sealSchema.safeParse(value).data?.seal];
    const fault = (what: string) => sheet.faults.push(`line ${index + 1} ${what}`);
    if (sheet.seal) fault('comes after the seal');
    if (entry) {
      if (sha256(canonical(Object.assign(value ?? {}, { hash: undefined }))) === entry.hash) sheet.entries.push(entry);
      else fault(`(${entry.id}) was edited: it does not match its hash`);
    } else if (seal) sheet.seal = seal;
    else fault('is neither an entry nor a seal that this release can read');
  }
  const mismatch = sheet.seal ? mismatchOf(sheet.seal, sheet.entries) : 'the seal on the last line is missing';
  if (mismatch && (sheet.faults.length === 0 || !sheet.seal)) sheet.faults.push(mismatch);
  return mismatch && sheet.seal ? { ...sheet, entries: withoutIntruders(sheet.seal, sheet.entries) } : sheet;
}

/** Where none was removed, an entry that neither the seal nor another entry names was slipped in. It must not spread. */
function withoutIntruders({ from, to }: Seal, entries: Entry[]): Entry[] {
  if (from.count + entries.length < to.count) return entries;
  const named = new Set([...to.heads, ...entries.flatMap(({ parents }) => parents)]);
  return entries.filter((entry) => named.delete(entry.hash));
}

function mismatchOf({ from, to }: Seal, entries: Entry[]): string | undefined {
  const found = extended(from, entries);
  if (canonical(found) === canonical(to)) return undefined;
  if (found.count === to.count) return 'entries were reordered or replaced: they do not match the seal';
  const what = found.count < to.count ? 'removed' : 'inserted';
  return `entries were ${what}: the seal counts ${to.count - from.count}, and there are ${entries.length}`;
}

/** A sentence for each entry that another names, but that is not among them. */
export function gapsIn(entries: Entry[]): string[] {
  const present = new Set(entries.map((entry) => entry.hash));
  return entries.flatMap(({ id, parents }) =>
    parents.filter((parent) => !present.has(parent)).map((parent) => `the entry ${parent} before one of ${id} is gone`),
  );
}

/** A sentence for each entry that exists in two versions. A writer that tries again changes only the parents. */
export function conflictsIn(entries: Entry[]): string[] {
  const first = new Map<string, Entry>();
  return entries.flatMap((entry) => {
    const name = `entry ${entry.number} of ${entry.id}`;
    const other = first.get(name) ?? entry;
    first.set(name, other);
    const same = other === entry || canonical([other.at, other.report]) === canonical([entry.at, entry.report]);
    return same ? [] : [`${name} is both ${other.hash} and ${entry.hash}`];
  });
}

/** These entries and all before them. */
export function ancestry(entries: Entry[], hashes: string[]): Set<string> {
  const byHash = new Map(entries.map((entry) => [entry.hash, entry]));
  const found = new Set(hashes.filter((each) => byHash.has(each)));
  for (const each of found)
    for (const parent of byHash.get(each)?.parents ?? []) if (byHash.has(parent)) found.add(parent);
  return found;
}

/** Each entry once, after its parents. Clocks only order entries of which neither knew the other. */
export function merged(...copies: Entry[][]): Entry[] {
  const waiting = new Map(copies.flat().map((entry) => [entry.hash, entry]));
  const byTime = (a: Entry, b: Entry) => a.at - b.at || (a.hash < b.hash ? -1 : 1);
  const result: Entry[] = [];
  const stack = [...waiting.values()].sort(byTime).reverse();
  for (let entry = stack.pop(); entry; entry = stack.pop()) {
    const earlier = entry.parents.flatMap((parent) => waiting.get(parent) ?? []);
    if (earlier.length > 0) stack.push(entry, ...earlier.sort(byTime).reverse());
    else if (waiting.delete(entry.hash)) result.push(entry);
  }
  return result;
}
