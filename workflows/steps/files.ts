// Managed files. They are sent ahead, and each is written by the change that restarts its users.
import type { BackupRef } from '../../cluster/inputs.ts';
import { filesOn } from '../../cluster/managed-files.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { spread } from '../runtime/batching.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import { Operation } from '../runtime/operation.ts';
import { type Applying, Work } from './work.ts';

export async function sendFiles(op: Operation, site: Site, node: Node, backup?: BackupRef): Promise<void> {
  if (filesOn(site.settings, node).length === 0) return;
  await op.step(node, 'files/send', async (run) => {
    const request = await run.on(node, 'requestFiles', site, node);
    // Without a queue, it runs on the executor, where the sources are.
    const here = { ...node, queue: undefined };
    if (request) await run.on(node, 'receiveFiles', await run.on(here, 'sealFiles', site, node, request, backup));
  });
}

/** For a host that joins: sends all its files, and writes those that nothing restarts for. */
export async function firstFiles(op: Operation, site: Site, node: Node, backup?: BackupRef): Promise<void> {
  await sendFiles(op, site, node, backup);
  if (filesOn(site.settings, node).length > 0) await op.on(node, 'files').plainFiles(site, node);
}

const sending = defineHostTask('files', async (op, { address }, site: Site) => {
  const node = op.hosts.get(address)?.node;
  if (node) await sendFiles(op, site, node);
});

/** Nothing is stopped for a file that its host cannot get. */
export async function sendChangedFiles(op: Applying, work: Work): Promise<void> {
  const due = work.members.filter((host) => work.planOf(host)?.files);
  if (due.length > 0) await spread(op, due, sending(op.site()));
}
