// All that reading a cluster file needs from the machine it is on.
import { dirname, join, resolve } from 'node:path';
import type { Addon } from '../cluster/addons.ts';
import type { SecretRef } from '../cluster/secret.ts';
import type { Place } from './diagnostic.ts';
import type { Manifest } from './manifests.ts';

export interface FileContext {
  /** As the user named it. */
  file: string;
  home: string;
  /** These two report a failure at the given place. */
  listFiles: (directory: string, place: Place) => string[];
  readText: (path: string, place: Place) => string | undefined;
  /** Undefined if this machine lacks it, which only a plan minds. */
  peekSecret?: (secret: SecretRef) => string | undefined;
  /** Also reports at the given place. Absent where there is no disk to look at. */
  readAddon?: (addon: Addon, place: Place) => { digest: string; manifests: Manifest[] };
}

/** `~` is the home folder, and a relative path starts at the file that has it. */
export function resolvePath(path: string, place: Place, { home }: FileContext): string {
  const resolved = /^~(\/|$)/.test(path) ? join(home, path.slice(1)) : resolve(dirname(place.file), path);
  if (!path.startsWith('~')) place.report.paths.set(place.position, resolved);
  return resolved;
}
