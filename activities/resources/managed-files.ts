// The user's `files` on a host. Their content is in the inbox by the time that they are written.
import { z } from 'zod';
import type { FileToWrite } from '../../access/host.ts';
import { filesOn, type Keeper, keeperOf } from '../../cluster/managed-files.ts';
import { FILE_INBOX, FILE_INDEX } from '../../cluster/paths.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { ManagedFile, Node } from '../../cluster/spec.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { reader } from '../state/records.ts';
import { type Difference, diffOf, type Resource, sha256 } from './converge.ts';
import { modeDifference } from './files.ts';

const keeper = z.enum(['pods', 'kubelet', 'containerd', 'nobody']);
const indexIn = reader(FILE_INDEX, z.object({ format: z.literal(1), files: z.record(z.string(), keeper) }));

/** By path. A file that was already as wanted is not among them, so it is never deleted. */
export async function writtenFiles(at: Attempt): Promise<Record<string, Keeper>> {
  return indexIn(await at.host.read([FILE_INDEX]))?.files ?? {};
}

function indexFile(files: Record<string, Keeper>): FileToWrite {
  return { path: FILE_INDEX, content: `${JSON.stringify({ format: 1, files }, undefined, 2)}\n`, mode: 0o600 };
}

export const inboxPath = ({ path }: Pick<ManagedFile, 'path'>) => `${FILE_INBOX}/${sha256(path).slice(0, 32)}`;

export async function fileDifferences(at: Attempt, { shownFiles }: Site, wanted: ManagedFile[]): Promise<Difference[]> {
  if (wanted.length === 0) return [];
  const all = await at.host.read(wanted.map(({ path }) => path));
  return wanted.flatMap((file) => {
    const found = all.get(file.path);
    if (found && sha256(found.content) === file.digest) return modeDifference(file, found) ?? [];
    const shown = file.secret || (found && (found.mode & 0o004) === 0) ? undefined : shownFiles?.[file.digest];
    const diff = shown === undefined ? undefined : diffOf(found?.content ?? '', shown);
    return { what: file.path, reason: found ? 'differs' : 'missing', ...(diff && { diff }) };
  });
}

/** Those that Slipway wrote, that are still there, and that the cluster file no longer has for this host. */
export async function droppedFiles(at: Attempt, { settings }: Site, node: Node, keepers: Keeper[]): Promise<string[]> {
  const wanted = new Set(filesOn(settings, node).map(({ path }) => path));
  const paths = Object.entries(await writtenFiles(at)).flatMap(([path, by]) =>
    keepers.includes(by) && !wanted.has(path) ? [path] : [],
  );
  return paths.length === 0 ? [] : [...(await at.host.digests(paths)).keys()];
}

/** What to write, in this order, for these files to be as wanted. One that is not Slipway's is set aside first. */
export async function fileWrites(at: Attempt, due: ManagedFile[]): Promise<FileToWrite[]> {
  if (due.length === 0) return [];
  const [written, found] = await Promise.all([
    writtenFiles(at),
    at.host.read(due.flatMap((file) => [file.path, inboxPath(file)])),
  ]);
  const writes: FileToWrite[] = [];
  for (const file of due) {
    const { path, mode, digest } = file;
    const [present, arrived] = [found.get(path), found.get(inboxPath(file))];
    const content = [present, arrived].find((each) => each && sha256(each.content) === digest)?.content;
    if (content === undefined)
      throw refusal(
        'ManagedFile',
        `${path} has changed on the host since the plan.`,
        'Run `slipway cancel`, then apply again.',
      );
    writes.push({ path, content, mode });
    if (present?.content === content && !(path in written)) continue;
    if (present && !(path in written)) {
      const aside = `${path}.former-${Date.now()}`;
      await at.change.copy(path, aside, 0o600);
      at.did(`kept the former ${path} as ${aside}`);
    }
    written[path] = keeperOf(file.usedBy);
  }
  return [indexFile(written), ...writes];
}

export async function clearInbox(at: Attempt, files: ManagedFile[]): Promise<void> {
  if (files.length > 0) await at.change.remove(files.map(inboxPath));
}

export const keptBy = (by: Keeper, { settings }: Site, node: Node) =>
  filesOn(settings, node).filter(({ usedBy }) => keeperOf(usedBy) === by);

/** A static pod's files are written with its manifest, and removed here, once no manifest has them. */
export function managedFiles(at: Attempt, site: Site, node: Node, by: Exclude<Keeper, 'pods'>): Resource {
  const wanted = keptBy(by, site, node);
  const dropped = () => droppedFiles(at, site, node, by === 'nobody' ? [by, 'pods'] : [by]);
  return {
    async check() {
      const [differences, paths] = await Promise.all([fileDifferences(at, site, wanted), dropped()]);
      const all = [
        ...differences,
        ...paths.map((what) => ({ what, reason: 'no longer in the file, so it is deleted' })),
      ];
      return by === 'nobody' ? all : all.map((difference) => ({ ...difference, restarts: by }));
    },
    async apply(differences) {
      const due = wanted.filter(({ path }) => differences.some(({ what }) => what === path));
      if (due.length > 0) await at.change.write(await fileWrites(at, due));
      const gone = await dropped();
      if (gone.length === 0) return;
      await at.change.remove(gone);
      const left = Object.entries(await writtenFiles(at)).filter(([path]) => !gone.includes(path));
      await at.change.write([indexFile(Object.fromEntries(left))]);
    },
  };
}
