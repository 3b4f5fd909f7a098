// The start of an operation that carries on another, which rests on another Temporal server.
import { isNamed } from '../../cluster/operation.ts';
import { isControlPlane } from '../../cluster/site.ts';
import { claimCluster } from '../runtime/claim.ts';
import type { Operation } from '../runtime/operation.ts';
import { Cancelled } from '../runtime/status.ts';
import { dropLearner } from './join-control-plane.ts';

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

/** Undoes what the parked steps that are given up would have undone themselves. After `cancel`, that is all. */
export async function windUp(op: Operation): Promise<void> {
  const { handOver, cluster } = op.input;
  if (!handOver) return;
  const { kind } = op.status.progress;
  const cancelled = handOver.steering.command === 'cancel';
  const abandoned = handOver.parked.filter(({ host = '' }) => cancelled || op.skipped.has(host));
  if (!cancelled && abandoned.length === 0) return;
  await claimCluster(op, kind === 'reset' || kind === 'restore' ? [] : undefined);
  for (const { host, name, phase } of op.stored && op.stored.stage !== 'new' ? abandoned : []) {
    const spec = cluster.hosts.find(({ address }) => address === host);
    const site = op.site(op.record.applied);
    if (spec && isControlPlane(spec) && phase === 'etcd/join') await dropLearner(op, site, spec, undefined);
    if (host !== undefined && name !== undefined && phase === 'drain')
      await op.cleanUp({ address: host, name }, 'uncordon', `${name} may still be cordoned.`, (run) =>
        run.anywhere('uncordon', site, name),
      );
  }
  if (!cancelled) return;
  for (const node of kind === 'maintain' ? op.nodes.filter(isControlPlane) : []) {
    await op.cleanUp(node, 'round/end', 'The same command may carry the round on.', async (run) => {
      const { round } = await run.on(node, 'readMaintenance');
      if (round) await run.on(node, 'saveRound', { ...round, operation: op.input.id, epoch: op.epoch, ended: true });
    });
  }
  op.status.leaves = () => [`Operation ${handOver.operation} is ended. \`slipway plan\` shows what it left undone.`];
  throw new Cancelled();
}
