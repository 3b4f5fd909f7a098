// Shares a host task out among batches, where the cluster is too large for one history.
import { isControlPlane } from '../../cluster/site.ts';
import type { ChangeWindow, HostSpec } from '../../cluster/spec.ts';
import { BatchHandle } from './batch-handle.ts';
import type { HostTask } from './host-task.ts';
import type { Operation } from './operation.ts';
import { takeTurns, type Turn, turnOf } from './turns.ts';

/** For work that disrupts nothing. With the batch size, this bounds the activities and connections in use. */
const BATCHES_AT_ONCE = 4;

/** A host that has yet to be identified stays with the operation, which alone can check it against all others. */
export function isBatched(op: Operation, host: HostSpec): boolean {
  return op.isLarge && !isControlPlane(host) && op.hosts.has(host.address);
}

/** Lanes of equal width that together hold at most `slots` hosts. A turn fills one lane. */
export function lanesOf(op: Operation, slots: number): { lanes: number; width: number } {
  const lanes = Math.ceil(slots / op.batchSize);
  return { lanes, width: Math.floor(slots / lanes) };
}

/** In the order of the hosts. */
export function turnsOf(
  op: Operation,
  hosts: HostSpec[],
  hostTask: HostTask,
  width: number,
  windows: ChangeWindow[],
): Turn[] {
  const size = op.batchSize - (op.batchSize % width);
  const runs: (HostSpec | HostSpec[])[] = [];
  for (const host of hosts) {
    const last = runs.at(-1);
    if (!isBatched(op, host)) runs.push(host);
    else if (Array.isArray(last) && last.length < size) last.push(host);
    else runs.push([host]);
  }
  return runs.map((run) =>
    Array.isArray(run)
      ? new BatchHandle(op, run, { hostTask, width, windows })
      : turnOf(op, run, () => hostTask.run(op, run)),
  );
}

/** As `op.everywhere`, at any size. */
export function spread(op: Operation, hosts: HostSpec[], hostTask: HostTask): Promise<void> {
  const batched = hosts.filter((host) => isBatched(op, host) && !op.skipped.has(host.address));
  const own = hosts.filter((host) => !isBatched(op, host));
  const limits = { slots: BATCHES_AT_ONCE, maxFailures: () => Infinity, windows: [] };
  return op.together([
    op.everywhere(own, (host) => hostTask.run(op, host)),
    takeTurns(op, turnsOf(op, batched, hostTask, op.batchSize, []), limits),
  ]);
}
