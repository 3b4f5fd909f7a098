// `slipway remove`: takes one host out of the cluster, alive or dead.
import { externalEtcdPaths } from '../cluster/etcd.ts';
import type { Input, RemoveParams } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import type { Member } from '../cluster/records.ts';
import { isControlPlane, rolloutOf } from '../cluster/site.ts';
import { claimCluster, saveRecord } from './runtime/claim.ts';
import { operate } from './runtime/operate.ts';
import { drain } from './steps/change-host.ts';
import { endpoint } from './steps/endpoint.ts';
import { routes } from './steps/routes.ts';
import { wipe } from './steps/wipe.ts';

const UNWIPED_KEPT = 100;

export function remove(input: Input<RemoveParams>): Promise<Progress> {
  return operate(input, async (op) => {
    const { host, dead, cluster } = input;
    await claimCluster(op);
    const { id, name, applied } = op.record;
    const keep = externalEtcdPaths(cluster.settings);
    const site = op.site(applied);
    const rollout = rolloutOf(cluster, host);
    // From here on the host does no work for the cluster, and keeps none of its records.
    op.hosts.delete(host.address);
    const isOther = ({ address }: Member) => address !== host.address;
    const member = op.record.members.find((each) => !isOther(each));
    const wipeIt = async () => {
      if (!dead) await op.forHost(host, () => wipe(op, host, { id, name, keep }, 'committed'));
      else if (!input.replaced) op.skipped.add(host.address);
    };
    const strikeOff = () =>
      saveRecord(op, ({ members, unwiped = [] }) => {
        const owed = op.skipped.has(host.address) ? [...unwiped, ...(member ? [member] : [])] : unwiped.filter(isOther);
        return { members: members.filter(isOther), unwiped: owed.length > 0 ? owed.slice(-UNWIPED_KEPT) : undefined };
      });
    // An earlier removal has done all the rest.
    if (!member) return wipeIt().then(strikeOff);

    await op.status.safePoint();
    await drain(op, site, host, rollout, dead ? 'silent' : 'remove');
    op.status.leaves = () => [`${host.name} is partly removed. \`slipway remove ${host.name}\` finishes that.`];
    if (isControlPlane(host))
      await op.step(host, 'etcd/remove', async (run) => {
        for (const address of [host.address, member.movedFrom ?? []].flat())
          await run.anywhere('dropMember', site, address, null);
      });
    await saveRecord(op, ({ members }) => ({
      members: members.map((each) => (isOther(each) ? each : { ...each, joined: false, voter: false })),
    }));
    // The kubelet goes before its Node, which it would otherwise register again.
    await wipeIt();
    await op.anywhere(host, 'delete-node', 'committed').deleteNode(site, host.name);
    await strikeOff();

    op.status.leaves = () => [
      op.skipped.has(host.address)
        ? `${host.name} is out of the cluster, but was not wiped. If it answers again, \`slipway remove ${host.name}\` wipes it.`
        : `${host.name} is out of the cluster.`,
    ];
    const remaining = op.joinedNodes.filter(({ hold }) => hold === undefined);
    await routes(op, site, remaining);
    if (!isControlPlane(host)) return;
    // Until here, haproxy's health checks have kept clients away from it.
    const without = { ...site, controlPlane: site.controlPlane.filter(({ address }) => address !== host.address) };
    await op.everywhere(remaining.filter(isControlPlane), (node) => endpoint(op, without, node));
  });
}
