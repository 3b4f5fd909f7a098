// The user's own files that a backup holds.
import { filesOn } from '../../cluster/managed-files.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import type { ClusterRecord } from '../../cluster/records.ts';
import type { Site } from '../../cluster/site.ts';
import type { HostSpec, ManagedFile, Settings } from '../../cluster/spec.ts';
import { contentOf, type Contents } from '../managed-files/delivery.ts';
import type { Read } from '../runtime/contract.ts';
import type { FlagFiles } from './archive.ts';

/** Each from the first host that has it as it was applied, or else from a source that still has that content. */
export async function gatherManagedFiles(read: Read, { applied }: ClusterRecord, hosts: HostSpec[], file: Settings) {
  const managedFiles: Contents = {};
  const lacking = (files: ManagedFile[] = []) => files.filter(({ digest }) => !(digest in managedFiles));
  for (const host of hosts) {
    const due = lacking(filesOn(applied, host));
    if (due.length > 0) Object.assign(managedFiles, await read(host, 'readManagedFiles', due).catch(() => undefined));
  }
  for (const own of lacking(file.files).filter(({ digest }) => applied.files?.some((each) => each.digest === digest)))
    managedFiles[own.digest] = await contentOf(own);
  const lost = lacking(applied.files).map(({ path }) => ({
    name: 'FileMissing',
    reason: `No host that was read has ${path} as it was applied, and its source has changed, so the backup lacks it.`,
    remedy: 'Run `slipway apply`, and take another.',
  }));
  return { managedFiles, lost };
}

/** Of every host that gives them. With none, the backup could not bring back a control plane that starts. */
export async function gatherFlagFiles(read: Read, site: Site, servers: HostSpec[]) {
  const flagFiles: FlagFiles = {};
  const unkept: Problem[] = [];
  for (const host of servers) {
    try {
      const { files, missing } = await read(host, 'readFlagFiles', site, host);
      if (missing.length === 0) flagFiles[host.address] = files;
      else {
        const reason = `The control plane's flags name ${missing.join(', ')}, which is not on the host.`;
        unkept.push({
          name: 'FileMissing',
          host: host.address,
          reason,
          remedy: 'Put it back: the component needs it to start.',
        });
      }
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      unkept.push(...error.problems);
    }
  }
  if (unkept.length > 0 && Object.keys(flagFiles).length === 0) throw new Failure('refused', ...unkept);
  return { flagFiles, unkept };
}
