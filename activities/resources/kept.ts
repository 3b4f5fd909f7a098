// Files and programs as they were before a change, so that it can be taken back.
import { z } from 'zod';
import type { FileToWrite } from '../../access/host.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { reader } from '../state/records.ts';

/** By path. Null for what was not there. */
const keptSchema = z.object({
  format: z.literal(1),
  files: z.record(z.string(), z.object({ content: z.string(), mode: z.int() }).nullable()),
  programs: z.record(z.string(), z.string().nullable()),
});
export type Kept = z.output<typeof keptSchema>;

export async function keptAt(at: Attempt, path: string): Promise<Kept | undefined> {
  return reader(path, keptSchema)(await at.host.read([path]));
}

export const keptFile = (path: string, kept: Kept): FileToWrite => ({
  path,
  content: JSON.stringify(kept),
  mode: 0o600,
});

export async function withFiles(at: Attempt, earlier: Kept | undefined, paths: string[]): Promise<Kept> {
  const found = await at.host.read(paths);
  const files = Object.fromEntries(paths.map((path) => [path, found.get(path) ?? null]));
  return { format: 1, files: { ...files, ...earlier?.files }, programs: { ...earlier?.programs } };
}

export async function restoreKept(at: Attempt, { files, programs }: Kept): Promise<void> {
  for (const [path, copy] of Object.entries(programs)) if (copy) await at.change.copy(copy, path, 0o755);
  await at.change.write(Object.entries(files).flatMap(([path, file]) => (file ? [{ path, ...file }] : [])));
  await at.change.remove(Object.entries({ ...files, ...programs }).flatMap(([path, was]) => (was ? [] : [path])));
}
