// A host's copy of the audit trail. None of this takes the fence: it runs beside whichever operation has the claim.
import { ancestry, type Entry, extended, hashed, readSheet, sealedText, sha256 } from '../../audit/chain.ts';
import { CURRENT, DAMAGED, type Folder, pack, partName, readCopy, unpack } from '../../audit/copy.ts';
import { firstWithin, type Parcel, type Tip, type Unhashed } from '../../audit/write.ts';
import { HOST_RECORD, trailFolder } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { hostRecordIn } from './records.ts';

const PART_SIZE = 256 * 1024;
/** Even if it does not compress at all, a parcel stays below Temporal's limit on a payload. */
const PARCEL_SIZE = 1024 * 1024;
const RECENT = 16;
const SWAPS = 30;

function folderOf(at: Attempt, cluster: string): Folder {
  const path = trailFolder(cluster);
  return { list: () => at.host.list(path), read: (name) => readFile(at, `${path}/${name}`) };
}

/** The earlier parts are read only if the current file does not tell where it starts. */
async function currentOf(folder: Folder) {
  const text = await folder.read(CURRENT);
  const { seal, faults, entries } = readSheet(text ?? '');
  if (seal && faults.length === 0) return { text, damaged: false, part: seal.part, from: seal.from, entries };
  const { current } = await readCopy(folder, text);
  return { text, damaged: text !== undefined || current.part > 1, ...current };
}

export async function trailTip(at: Attempt, cluster: string): Promise<Tip> {
  const { from, entries } = await currentOf(folderOf(at, cluster));
  const { count, heads, lastBackup } = extended(from, entries);
  return { count, heads, lastBackup, recent: [...from.heads, ...entries.map(({ hash }) => hash)].slice(-RECENT) };
}

/** What a copy that ends at `tip` may lack. */
export async function trailBeyond(at: Attempt, cluster: string, tip: Tip, from: number): Promise<Parcel> {
  const folder = folderOf(at, cluster);
  const { entries } = await readCopy(folder, await folder.read(CURRENT));
  const shared = ancestry(entries, [...tip.heads, ...tip.recent]);
  // A copy with fewer entries than lie behind its heads has a gap, and nothing tells where.
  const lacking = entries.slice(from).filter(({ hash }) => shared.size > tip.count || !shared.has(hash));
  const some = firstWithin(lacking, PARCEL_SIZE);
  const following = lacking[some.length];
  return {
    packed: some.length > 0 ? pack(sealedText(some)) : undefined,
    next: following && entries.indexOf(following),
  };
}

export function takeTrail(at: Attempt, cluster: string, packed: string): Promise<void> {
  return add(at, cluster, readSheet(unpack(packed)).entries);
}

export function appendTrail(at: Attempt, cluster: string, entry: Unhashed): Promise<void> {
  return add(at, cluster, [hashed(entry)]);
}

/** Adds those that the copy lacks. The swap of the current file decides between writers, and the loser starts over. */
async function add(at: Attempt, cluster: string, offered: Entry[]): Promise<void> {
  const folder = folderOf(at, cluster);
  const swap = (name: string, content: string, expected?: string) =>
    at.host.swapTrail({ path: `${trailFolder(cluster)}/${name}`, content, mode: 0o600 }, expected);
  for (let round = 0; round < SWAPS; round++) {
    const { text, damaged, part, from, entries } = await currentOf(folder);
    const end = extended(from, entries);
    // An entry that comes after every head cannot be in an earlier part.
    const isNew = ({ parents }: Entry) => end.heads.every((head) => parents.includes(head));
    const known = part === 1 || offered.every(isNew) ? entries : (await readCopy(folder, text)).entries;
    const held = new Set(known.map(({ hash }) => hash));
    const fresh = offered.filter(({ hash }) => !held.has(hash));
    if (fresh.length === 0) return;

    const full = !damaged && text !== undefined && text.length > PART_SIZE;
    if (damaged) await swap(`${DAMAGED}${sha256(text ?? '').slice(0, 12)}.jsonl`, text ?? '');
    // A full file is never added to, so whoever else has written this part wrote the same.
    if (full) await swap(partName(part), text);
    const next = full
      ? sealedText(fresh, { part: part + 1, from: end })
      : sealedText([...entries, ...fresh], { part, from });
    if (await swap(CURRENT, next, text)) return;
  }
  throw new Failure('transient', {
    name: 'Trail',
    reason: `${trailFolder(cluster)}/${CURRENT} could not be added to: it keeps changing, or is not text.`,
    remedy: 'Run `slipway history --verify`.',
  });
}

/** `joined`: the host is a member, and so has been given the trail. */
export async function listTrail(at: Attempt, cluster: string): Promise<{ names: string[]; joined: boolean }> {
  const [names, found] = await Promise.all([folderOf(at, cluster).list(), at.host.read([HOST_RECORD])]);
  const record = hostRecordIn(found);
  return { names, joined: record?.cluster.name === cluster && record.joined };
}

/** One file, compressed. */
export async function readTrail(at: Attempt, cluster: string, name: string): Promise<string | null> {
  const text = await folderOf(at, cluster).read(name);
  return text === undefined ? null : pack(text);
}
