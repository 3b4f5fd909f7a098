// One host's copy: a folder with the file that is being added to, and the full ones before it. Each is sealed, and
// each seal starts where the one before ends. So a write touches one small file, however long the trail is.
import { gunzipSync, gzipSync } from 'node:zlib';
import { canonical } from '../cluster/json.ts';
import { type Entry, extended, type Extent, gapsIn, NOTHING, readSheet, type Sheet } from './chain.ts';

export const CURRENT = 'trail.jsonl';
export const partName = (part: number) => `part-${String(part).padStart(6, '0')}.jsonl`;
/** A write that finds the current file altered keeps it under such a name, so that healing destroys no evidence. */
export const DAMAGED = 'damaged-';

export const pack = (text: string) => gzipSync(text).toString('base64');
export const unpack = (packed: string) => gunzipSync(Buffer.from(packed, 'base64')).toString();

export interface Folder {
  list(): Promise<string[]>;
  read(name: string): Promise<string | undefined>;
}

export interface Copy {
  /** The sound ones. */
  entries: Entry[];
  faults: string[];
  /** Of the current file: its number, where it starts, and its sound entries. */
  current: { part: number; from: Extent; entries: Entry[] };
}

/** `text` is the current file's. It is read first, because the parts before it never change. */
export async function readCopy(folder: Folder, text: string | undefined): Promise<Copy> {
  const names = await folder.list();
  const last = text === undefined ? undefined : readSheet(text);
  const listed = names.filter((name) => /^part-\d{6}\.jsonl$/.test(name)).length;
  const parts = Math.min(listed + 1, last?.seal ? last.seal.part - 1 : listed);
  const sheets: [string, Sheet][] = [];
  for (let part = 1; part <= parts; part++) {
    const content = await folder.read(partName(part));
    sheets.push([partName(part), content === undefined ? { entries: [], faults: ['it is gone'] } : readSheet(content)]);
  }
  const earlier = sheets.flatMap(([, sheet]) => sheet.entries);
  if (last ?? parts > 0) sheets.push([CURRENT, last ?? { entries: [], faults: ['it is gone'] }]);

  const faults = sheets.flatMap(([name, { seal, faults }], index) => {
    const start = index === 0 ? NOTHING : sheets[index - 1]?.[1].seal?.to;
    const follows = !seal || !start || canonical(seal.from) === canonical(start);
    return [...faults, ...(follows ? [] : ['it does not start where the file before it ends'])].map(
      (fault) => `${name}: ${fault}`,
    );
  });
  const entries = [...earlier, ...(last?.entries ?? [])];
  const kept = names.filter((name) => name.startsWith(DAMAGED));
  return {
    entries,
    faults: [
      ...(faults.length > 0 ? faults : gapsIn(entries)),
      ...kept.map((name) => `${name}: an earlier write found ${CURRENT} altered, and kept it under this name`),
    ],
    current: { part: parts + 1, from: extended(NOTHING, earlier), entries: last?.entries ?? [] },
  };
}
