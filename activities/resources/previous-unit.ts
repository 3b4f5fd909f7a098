// Changing a service that runs. What it ran from stays on the host until the new instance has been proved.
import { basename } from 'node:path/posix';
import { PREVIOUS } from '../../cluster/paths.ts';
import { Failure, messageOf, PUT_BACK } from '../../cluster/problem.ts';
import type { Attempt } from '../runtime/attempt.ts';
import type { Difference } from './converge.ts';
import { type Kept, keptAt, keptFile, restoreKept, withFiles } from './kept.ts';

export interface UnitChange {
  unit: string;
  /** Completes "the restart of". */
  title: string;
  /** The small files and the programs that are about to be written or removed. */
  files: string[];
  programs: string[];
  /** The names of the problems which mean that the new instance is at fault. */
  faults: string[];
  /** Makes the change, and proves the new instance. */
  change(): Promise<void>;
  /** Calls `restore`, which brings the former files back, and then starts the service and waits for it. */
  revert(restore: () => Promise<void>, programs: string[]): Promise<void>;
}

const folderOf = (unit: string) => `${PREVIOUS}/${unit}`;
export const indexOf = (unit: string) => `${folderOf(unit)}/kept.json`;

const keptFor = (at: Attempt, unit: string) => keptAt(at, indexOf(unit));

/** A change that was never proved is work for the next `apply`. */
export const leftoverOf = (unit: string): Difference => ({
  what: folderOf(unit),
  reason: 'left by an interrupted change',
});

export async function unprovedChange(at: Attempt, unit: string): Promise<Difference[]> {
  return (await keptFor(at, unit)) ? [leftoverOf(unit)] : [];
}

/** What an earlier attempt kept is older than what is on the host now, and so stays. */
async function keep(at: Attempt, { unit, files, programs }: UnitChange, earlier: Kept | undefined): Promise<Kept> {
  await at.change.folder(folderOf(unit), 0o700);
  const [kept, present] = await Promise.all([withFiles(at, earlier, files), at.host.digests(programs)]);
  for (const path of programs.filter((each) => !(each in kept.programs))) {
    const copy = present.has(path) ? `${folderOf(unit)}/${basename(path)}` : null;
    if (copy) await at.change.copy(path, copy, 0o755);
    kept.programs[path] = copy;
  }
  await at.change.write([keptFile(indexOf(unit), kept)]);
  return kept;
}

/** A service that was down to begin with has nothing to go back to. */
export async function changeOrPutBack(at: Attempt, change: UnitChange): Promise<void> {
  const { unit, title, faults } = change;
  const [earlier, { active }] = await Promise.all([keptFor(at, unit), at.host.service(unit)]);
  if (!earlier && !active) return change.change();
  // The index goes first: without it, the rest is never read.
  const forget = () => at.change.remove([indexOf(unit), folderOf(unit)]);

  await at.uninterrupted(`the restart of ${title}`, async () => {
    const kept = await keep(at, change, earlier);
    try {
      await change.change();
    } catch (failure) {
      const [problem] = failure instanceof Failure ? failure.problems : [];
      if (!problem || !faults.includes(problem.name)) throw failure;
      let [name, outcome] = [PUT_BACK, 'It was put back as it was, and is healthy.'];
      try {
        await change.revert(() => restoreKept(at, kept), Object.keys(kept.programs));
        await forget();
      } catch (error) {
        // A lost connection leaves the rest to the next attempt.
        if (!(error instanceof Failure) || !faults.includes(error.problems[0]?.name ?? '')) throw error;
        [name, outcome] = [problem.name, `Its former files were put back, but: ${messageOf(error)}`];
      }
      throw new Failure('refused', { ...problem, name, reason: `${problem.reason} ${outcome}` });
    }
    await forget();
  });
}
