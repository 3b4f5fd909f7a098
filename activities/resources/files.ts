import type { FileState, FileToWrite } from '../../access/host.ts';
import { redactFile } from '../../cluster/redact.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { type Difference, diffOf, type Resource } from './converge.ts';

export function modeDifference(wanted: Omit<FileToWrite, 'content'>, found: FileState): Difference | undefined {
  if (found.mode === wanted.mode) return undefined;
  return { what: wanted.path, reason: `mode ${found.mode.toString(8)}, wanted ${wanted.mode.toString(8)}` };
}

function differenceOf(wanted: FileToWrite, found: FileState | undefined, known: string): Difference | undefined {
  if (!found) return { what: wanted.path, reason: 'missing' };
  if (found.content === wanted.content) return modeDifference(wanted, found);
  return {
    what: wanted.path,
    reason: 'differs',
    // Converging needs none, and that of a large fleet's routes is slow to make.
    get diff() {
      return diffOf(redactFile(found.content, known), redactFile(wanted.content, known, found.content));
    },
  };
}

/** Files whose whole content is rendered. Where any holds a secret, `shown` has the same files without it. */
export function files(at: Attempt, wanted: FileToWrite[], shown = wanted): Resource {
  return {
    async check() {
      const found = await at.host.read(wanted.map(({ path }) => path));
      return wanted.flatMap(
        (file, index) => differenceOf(file, found.get(file.path), shown[index]?.content ?? '') ?? [],
      );
    },
    apply: (differences) => at.change.write(wanted.filter(({ path }) => differences.some(({ what }) => what === path))),
  };
}
