// Which of `files` go to a host, and with whose change.
import { isChosen, type Named } from './host-words.ts';
import type { FileUser, ManagedFile, Settings } from './spec.ts';

/** Whose change writes a file, and puts it back. */
export type Keeper = 'pods' | 'kubelet' | 'containerd' | 'nobody';

export function keeperOf([user]: FileUser[]): Keeper {
  return user === undefined ? 'nobody' : user === 'kubelet' || user === 'containerd' ? user : 'pods';
}

/** What a host gets of a source's text, so that every checkout gives the same. */
export const asOnHost = (text: string) => text.replace(/^\uFEFF/, '').replaceAll('\r\n', '\n');

/** Of two entries for one path, the later counts. */
export function filesOn({ files = [] }: Pick<Settings, 'files'>, host: Named): ManagedFile[] {
  const own = files
    .filter(({ usedBy }) => host.role === 'control-plane' || keeperOf(usedBy) !== 'pods')
    .filter(({ hosts }) => isChosen(host, hosts));
  return [...new Map(own.map((file) => [file.path, file])).values()];
}

export function filesUsedBy(user: FileUser, settings: Pick<Settings, 'files'>, host: Named): ManagedFile[] {
  return filesOn(settings, host).filter(({ usedBy }) => usedBy.includes(user));
}

export const isSameEntry = (a: ManagedFile, b: ManagedFile) => a.path === b.path && a.hosts.join() === b.hosts.join();

/** What of them is the same on every machine. */
export const portableFiles = ({ files }: Settings) => files?.map((file) => ({ ...file, source: undefined }));
