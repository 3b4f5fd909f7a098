// A file system in memory.
import { posix } from 'node:path';

/** A fleet's routes would fill the memory, so a text this long is held in pieces that all disks share. */
const LARGE = 16 * 1024;
const PIECES = new Map<string, Buffer>();

function shared(piece: string): Buffer {
  const known = PIECES.get(piece);
  if (known) return known;
  // The key is a copy, since a piece would keep its whole text alive.
  const bytes = Buffer.from(piece);
  PIECES.set(bytes.toString(), bytes);
  return bytes;
}

/** Small Buffers share their memory with garbage, and keep it alive, so a text stays a text. */
export type Entry =
  { bytes: Buffer | string; mode: number } | { pieces: Buffer[]; mode: number } | { target: string } | { folder: true };

export const contentOf = ({ pieces, bytes, mode }) => ({
  bytes: pieces ? Buffer.concat(pieces) : Buffer.from(bytes),
  mode,
});

export class Disk {
  readonly entries = new Map<string, Entry>();

  /** Follows links. Throws for a folder. */
  file(path: string): { bytes: Buffer; mode: number } | undefined {
    const entry = this.entries.get(path);
    if (entry && 'folder' in entry) throw new Error(`${path}: Is a directory`);
    return entry && ('target' in entry ? this.file(entry.target) : contentOf(entry));
  }

  text(path: string): string | undefined {
    return this.file(path)?.bytes.toString();
  }

  existing(path: string): { bytes: Buffer; mode: number } {
    const file = this.file(path);
    if (!file) throw new Error(`${path}: No such file or directory`);
    return file;
  }

  files(): string[] {
    return [...this.entries].flatMap(([path, entry]) => ('folder' in entry ? [] : path));
  }

  list(folder: string): string[] {
    return [...this.entries.keys()]
      .filter((path) => posix.dirname(path) === folder)
      .map((path) => posix.basename(path))
      .sort();
  }

  write(path: string, content: string | Buffer, mode = 0o644): void {
    if (typeof content !== 'string' || content.length < LARGE)
      return this.put(path, { bytes: typeof content === 'string' ? content : Buffer.from(content), mode });
    const pieces = content.split('00\n').map((piece, index) => shared(index === 0 ? piece : `00\n${piece}`));
    this.put(path, { pieces, mode });
  }

  put(path: string, entry: Entry): void {
    if ('folder' in (this.entries.get(path) ?? {})) throw new Error(`${path}: Is a directory`);
    this.folder(posix.dirname(path));
    this.entries.set(path, entry);
  }

  folder(path: string): void {
    if (path === '/' || this.entries.has(path)) return;
    this.put(path, { folder: true });
  }

  move(from: string, to: string): void {
    if (!this.entries.has(from)) throw new Error(`${from}: No such file or directory`);
    if (this.entries.has(to)) throw new Error(`${to}: File exists`);
    const moved = this.under(from);
    this.remove(from);
    for (const [path, entry] of moved) this.put(to + path.slice(from.length), entry);
  }

  /** False if there was nothing. */
  remove(path: string): boolean {
    return this.under(path).filter(([each]) => this.entries.delete(each)).length > 0;
  }

  /** Parents come before their children. */
  under(root: string): [string, Entry][] {
    return [...this.entries].filter(([path]) => path === root || path.startsWith(`${root}/`));
  }
}
