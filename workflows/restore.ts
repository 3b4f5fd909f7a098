// `slipway restore`: builds the control plane anew from a backup. No host's etcd data is ever deleted.
import type { Input, RestoreParams } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { phasesIn } from '../cluster/phases.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import { claimCluster, saveRecord } from './runtime/claim.ts';
import { operate } from './runtime/operate.ts';
import {
  allows,
  catchUp,
  finishJoin,
  joinControlPlane,
  onAll,
  prepare,
  recordRunning,
  restoreTrail,
  startFromBackup,
  stop,
  trySnapshot,
} from './steps/restore.ts';
import { routes } from './steps/routes.ts';
import { applyObjects } from './steps/shared.ts';

export function restore(input: Input<RestoreParams>): Promise<Progress> {
  return operate(input, async (op) => {
    const servers = op.nodes.filter(isControlPlane);
    const workers = op.nodes.filter((node) => !isControlPlane(node));
    const isSeed = ({ address }: Node) => address === input.record.seed;
    const site = { ...op.site(input.record.applied), ca: input.record.ca, formerEndpoint: input.record.formerEndpoint };
    const working: Node[] = [];

    await claimCluster(
      op,
      servers.map(({ address }) => address),
    );
    await onAll(op, servers.filter(isSeed), (node) => restoreTrail(op, node));
    await onAll(op, servers, (node) => prepare(op, site, node));
    await trySnapshot(op, site, servers);
    await op.status.safePoint();
    await saveRecord(op, () => ({ stage: 'restoring', unapproved: undefined }), input.record);
    op.status.leaves = () => [
      'The control plane is not whole, and `apply` refuses it. `slipway restore` finishes that.',
    ];
    await onAll(op, servers, (node) => stop(op, site, node));
    await onAll(op, servers.filter(isSeed), (node) => startFromBackup(op, site, node));
    await applyObjects(
      op,
      site,
      phasesIn('config', 'addon').filter((phase) => allows(site, phase)),
    );
    for (const name of input.replaced) await op.anywhere(undefined, 'delete-node').deleteNode(site, name);

    const controlPlane = op.everywhere(servers, async (node) => {
      if (!isSeed(node)) await joinControlPlane(op, site, node);
      working.push(await finishJoin(op, site, node));
    });
    await op.together([
      controlPlane.then(() => recordRunning(op)),
      op.everywhere(workers, async (node) => working.push(...(await catchUp(op, site, node)))),
    ]);

    await recordRunning(op);
    await routes(
      op,
      site,
      op.nodes.filter(({ address }) => op.hosts.get(address)?.member.joined),
    );
    const names = working.map(({ name }) => name);
    await op.anywhere(undefined, 'restart/kube-proxy').restartKubeProxy(site, names);
    await op.anywhere(undefined, 'restart/coredns').rescueDns(site, names);
    await op.anywhere(undefined, 'verify').verify(site, names);
  });
}
