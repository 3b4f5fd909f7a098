// Where backups are kept: a flat set of named files.
import type { Readable } from 'node:stream';

export interface Store {
  names(): Promise<string[]>;
  /** It appears whole or not at all. */
  put(name: string, content: Readable): Promise<void>;
  get(name: string): Promise<Readable>;
  /** What is not there is no error. */
  remove(name: string): Promise<void>;
  close(): void;
}
