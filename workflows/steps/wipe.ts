import type { Contact } from '../../cluster/site.ts';
import { listOf } from '../../cluster/words.ts';
import type { Operation } from '../runtime/operation.ts';
import type { Mode, Subject } from '../runtime/step.ts';

export interface Owner {
  name: string;
  id?: string;
  /** Files that stay although kubeadm would have written them. */
  keep: string[];
}

export async function wipe(op: Operation, host: Contact & Subject, owner: Owner, mode?: Mode): Promise<void> {
  const left = await op.on(host, 'reset', mode).reset(owner);
  if (left.length === 0) return;
  op.status.progress.warnings.push({
    name: 'FilesKept',
    host: host.address,
    reason: `These are not Slipway's, and stay: ${listOf(left)}.`,
    remedy: 'Delete them yourself if the host is to keep no secret.',
  });
}
