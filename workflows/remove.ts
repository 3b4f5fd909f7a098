// `slipway remove`: takes one host out of the cluster, alive or dead.
import { externalEtcdPaths } from '../cluster/etcd.ts';
import type { Input, RemoveRequest } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { isControlPlane, rolloutOf } from '../cluster/site.ts';
import { drain } from './change-host.ts';
import { endpoint } from './endpoint.ts';
import { claimCluster, saveRecord } from './engine/claim.ts';
import { operate } from './engine/operate.ts';
import { routes } from './steps.ts';

export function remove(input: Input<RemoveRequest>): Promise<Progress> {
  return operate('remove', input, async (op) => {
    const { host, dead, cluster } = input;
    await claimCluster(op);
    const { id, name, applied } = op.record;
    const keep = externalEtcdPaths(cluster.settings);
    const site = op.site(applied);
    const rollout = rolloutOf(cluster, host);
    // From here on the host does no work for the cluster, and keeps none of its records.
    op.hosts.delete(host.address);

    await op.board.safePoint();
    await drain(op, site, host, rollout, dead ? 'silent' : 'remove');
    op.board.leaves = () => [`${host.name} is partly removed. \`slipway remove ${host.name}\` finishes that.`];
    if (isControlPlane(host))
      await op.step(host, 'etcd/remove', (run) => run.anywhere('dropMember', site, host.address, null));
    await saveRecord(op, ({ members }) => ({
      members: members.map((member) =>
        member.address === host.address ? { ...member, joined: false, voter: false } : member,
      ),
    }));
    // The kubelet goes before its Node, which it would otherwise register again.
    if (!dead)
      await op.forHost(host, () =>
        op.step(host, 'reset', (run) => run.on(host, 'reset', { id, name, keep }), 'committed'),
      );
    await op.step(host, 'delete-node', (run) => run.anywhere('deleteNode', site, host.name), 'committed');
    await saveRecord(op, ({ members }) => ({ members: members.filter(({ address }) => address !== host.address) }));

    op.board.leaves = () => [
      `${host.name} is out of the cluster${op.skipped.has(host.address) ? ', but was not wiped' : ''}.`,
    ];
    const remaining = op.nodes.filter((node) => node.hold === undefined && op.hosts.get(node.address)?.member.joined);
    await routes(op, site, remaining);
    if (!isControlPlane(host)) return;
    // Until here, haproxy's health checks have kept clients away from it.
    const without = { ...site, controlPlane: site.controlPlane.filter(({ address }) => address !== host.address) };
    await op.everywhere(remaining.filter(isControlPlane), (node) => endpoint(op, without, node));
  });
}
