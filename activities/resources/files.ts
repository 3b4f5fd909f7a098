import type { FileState, FileToWrite } from '../../access/host.ts';
import type { Attempt } from '../attempt.ts';
import { type Difference, diffOf, type Resource } from '../converge.ts';

export function modeDifference(wanted: Omit<FileToWrite, 'content'>, found: FileState): Difference | undefined {
  if (found.mode === wanted.mode) return undefined;
  return { what: wanted.path, reason: `mode ${found.mode.toString(8)}, wanted ${wanted.mode.toString(8)}` };
}

/** What a diff may show of a file. */
type Shown = (content: string) => string;

function differenceOf(wanted: FileToWrite, found: FileState | undefined, shown: Shown): Difference | undefined {
  if (!found) return { what: wanted.path, reason: 'missing' };
  if (found.content === wanted.content) return modeDifference(wanted, found);
  return {
    what: wanted.path,
    reason: 'differs',
    // Converging needs none, and that of a large fleet's routes is slow to make.
    get diff() {
      return diffOf(shown(found.content), shown(wanted.content));
    },
  };
}

/** Files whose whole content is rendered. */
export function files(at: Attempt, wanted: FileToWrite[], shown: Shown = (content) => content): Resource {
  return {
    async check() {
      const found = await at.host.read(wanted.map(({ path }) => path));
      return wanted.flatMap((file) => differenceOf(file, found.get(file.path), shown) ?? []);
    },
    apply: (differences) => at.change.write(wanted.filter(({ path }) => differences.some(({ what }) => what === path))),
  };
}
