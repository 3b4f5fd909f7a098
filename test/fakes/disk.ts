// A file system in memory.
import { posix } from 'node:path';
import { deflateRawSync, inflateRawSync } from 'node:zlib';

/** A fleet's routes would fill the memory, so what is this large is held deflated. */
const LARGE = 16 * 1024;

export type Entry =
  { bytes: Buffer; mode: number } | { deflated: Buffer; mode: number } | { target: string } | { folder: true };

export const contentOf = (entry) =>
  'deflated' in entry ? { bytes: inflateRawSync(entry.deflated), mode: entry.mode } : entry;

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
    const deflated = content.length > LARGE && Buffer.from(deflateRawSync(content, { level: 1 }));
    this.put(path, deflated ? { deflated, mode } : { bytes: Buffer.from(content), mode });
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
