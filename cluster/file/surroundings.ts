// All that reading a cluster file needs from the machine it is on.
import { dirname, join, resolve } from 'node:path';
import type { Place } from './diagnostic.ts';

export interface Surroundings {
  /** As the user named it. */
  file: string;
  home: string;
  /** These two report a failure at the given place. */
  listFiles: (directory: string, place: Place) => string[];
  readText: (path: string, place: Place) => string | undefined;
}

/** `~` is the home folder, and a relative path starts at the cluster file. */
export function resolvePath(path: string, { file, home }: Surroundings): string {
  return /^~(\/|$)/.test(path) ? join(home, path.slice(1)) : resolve(dirname(file), path);
}
