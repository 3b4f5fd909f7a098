// Managed files in static pods.
import { createHash } from 'node:crypto';
import { isWithin } from '../cluster/paths.ts';
import type { ManagedFile } from '../cluster/spec.ts';
import type { Mount } from './component.ts';

/**
 * One for each file that lies in none of the host paths that are `mounted`. A pod keeps the very file that it started
 * with, so a component that watches its configuration sees a new one only at its own restart.
 */
export function fileMounts(files: ManagedFile[], mounted: string[]): Mount[] {
  const paths = [...new Set(files.map(({ path }) => path))].sort();
  return paths
    .filter((path) => !mounted.some((each) => isWithin(path, each.replace(/\/+$/, ''))))
    .map((path) => {
      const name = `file-${createHash('sha256').update(path).digest('hex').slice(0, 10)}`;
      return { name, hostPath: path, mountPath: path, readOnly: true, pathType: 'File' };
    });
}
