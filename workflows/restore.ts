// `slipway restore`: builds the control plane anew from a backup. No host's etcd data is ever deleted.
import type { Input, RestoreParams } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { isControlPlane, trustOf } from '../cluster/site.ts';
import { claimCluster } from './runtime/claim.ts';
import { operate } from './runtime/operate.ts';
import * as steps from './steps/restore.ts';
import { routes, routesDigest } from './steps/routes.ts';

export function restore(input: Input<RestoreParams>): Promise<Progress> {
  return operate(input, async (op) => {
    const { record, replaced } = input;
    const servers = op.nodes.filter(isControlPlane);
    const seed = servers.filter(({ address }) => address === record.seed);
    const site = { ...op.site(record.applied), ...trustOf(record), formerEndpoint: record.formerEndpoint };
    const addresses = servers.map(({ address }) => address);

    await claimCluster(op, addresses);
    await steps.onAll(op, seed, (node) => steps.restoreTrail(op, node));
    await steps.onAll(op, servers, (node) => steps.prepare(op, site, node));
    await steps.trySnapshot(op, site, servers);
    await steps.recordRestoring(op);
    await steps.onAll(op, servers, (node) => steps.stop(op, site, node));
    await steps.onAll(op, seed, (node) => steps.startFromBackup(op, site, node));
    if (input.revoked.length > 0) await op.anywhere(undefined, 'revoke').deleteGrants(site, input.revoked);
    await steps.applyClusterObjects(op, site);
    for (const name of replaced) await op.anywhere(undefined, 'delete-node').deleteNode(site, name);
    const names = await steps.rejoinHosts(op, site);
    await routes(op, site, op.joinedNodes, await routesDigest(op, site));
    await op.anywhere(undefined, 'restart/kube-proxy').restartKubeProxy(site, names);
    await op.anywhere(undefined, 'restart/coredns').rescueDns(site, names);
    await op.anywhere(undefined, 'verify').verify(site, names);
  });
}
