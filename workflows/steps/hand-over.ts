// The first steps of an operation that carries on another, which rests on another Temporal server.
import { isControlPlane } from '../../cluster/site.ts';
import { claimCluster } from '../runtime/claim.ts';
import type { Operation } from '../runtime/operation.ts';
import { Cancelled } from '../runtime/status.ts';
import { dropLearner } from './join-control-plane.ts';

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
