// What an operation takes on from another that it carries on.
import { isNamed } from '../../cluster/operation.ts';
import type { Operation } from './operation.ts';

/** Takes on what was decided. A parked step that the command does not name stays parked. */
export function inherit({ input: { handOver }, status, skipped, isBatch }: Operation): void {
  if (!handOver) return;
  const { steering, parked } = handOver;
  const hosts = 'hosts' in steering ? steering.hosts : undefined;
  const named = parked.filter((step) => hosts && isNamed(step, hosts));
  const moved = named.flatMap(({ host }) => host ?? []);
  status.inherited = parked
    .filter((step) => steering.command !== 'retry' || !named.includes(step))
    .map((step) => ({ ...step, skipped: named.includes(step) }));
  status.approvedAhead = steering.command === 'approve';
  // A removal goes on past a wipe that is skipped, so its host is not left out ahead.
  if (status.progress.kind !== 'remove') for (const address of handOver.skipped) skipped.add(address);
  const { command, actor, reason } = steering;
  if (!isBatch) status.note({ type: 'steered', at: Date.now(), command, hosts: moved, actor, reason });
}
