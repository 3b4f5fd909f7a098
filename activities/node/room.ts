import { Failure } from '../../cluster/problem.ts';
import { MIB, sizeOf } from '../../cluster/words.ts';
import type { Attempt } from '../runtime/attempt.ts';

/** etcd may be on the same disk, and takes 64 MiB at a time for its log. */
const SPARE_BYTES = 256 * MIB;

/** Transient, because another control-plane host may have more. */
export async function assertRoom(at: Attempt, folder: string, bytes: number, what: string): Promise<void> {
  const free = await at.host.freeBytes(folder);
  if (free >= bytes + SPARE_BYTES) return;
  throw new Failure('transient', {
    name: 'DiskSpace',
    reason: `${what} needs ${sizeOf(bytes + SPARE_BYTES)} free in ${folder}, with room to spare for etcd, and there are ${sizeOf(free)}. Nothing was written.`,
    remedy: 'Make room on that disk, then retry.',
  });
}
