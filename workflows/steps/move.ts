// Having a member follow its host to a new address. It is out of service until then, so no window holds this up.
import { phasesIn } from '../../cluster/phases.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { spread } from '../runtime/batching.ts';
import { saveRecord } from '../runtime/claim.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import { awaitNode } from './await-node.ts';
import { identify } from './change-host.ts';
import { endpoint } from './endpoint.ts';
import { startControlPlane } from './join-control-plane.ts';
import { credentials, startKubelet } from './join-steps.ts';
import { routes } from './routes.ts';
import { applyObjects, kubeletCertificate } from './shared.ts';
import type { Applying, Work } from './work.ts';

const reconnect = defineHostTask('reconnect', async (op, host, site: Site) => {
  const node = await identify(op, host);
  await op.on(node, 'restart/kubelet', 'committed').reconnectKubelet(site, node);
});

async function moveControlPlane(op: Applying, site: Site, node: Node): Promise<void> {
  await op.on(node, 'gate').mayMaintain(site, node);
  await endpoint(op, site, node, 'committed');
  await credentials(op, site, node);
  await startKubelet(op, site, node);
  if (!site.settings.kubeadm.etcd.external) await op.on(node, 'etcd/move', 'committed').moveMember(site, node);
  await startControlPlane(op, site, node);
}

export async function moveMembers(op: Applying, work: Work): Promise<void> {
  if (work.movers.length === 0) return;
  const site = op.site();
  const nodes = op.nodes.filter((node) => work.planOf(node)?.action === 'move');
  for (const node of nodes.filter(isControlPlane)) await op.forHost(node, () => moveControlPlane(op, site, node));
  const workers = nodes.filter((node) => !isControlPlane(node));
  await op.everywhere(workers, (node) => kubeletCertificate(op, site, node).then(() => startKubelet(op, site, node)));
  const moved = nodes.filter(({ address }) => !op.skipped.has(address));
  const serving = op.joinedNodes.filter(({ hold }) => hold === undefined);

  // All that dials the endpoint has lost it, so nothing is gained by going host by host.
  if (moved.some(({ address }) => address === site.endpoint.host)) {
    await spread(
      op,
      serving.filter((node) => !nodes.includes(node)),
      reconnect(site),
    );
    await applyObjects(
      op,
      site,
      [...phasesIn('config'), 'addon/kube-proxy' as const].filter((phase) => work.allows(phase)),
    );
  }
  await op.everywhere(moved, async (node) => {
    await op.anywhere(node, 'node-address').awaitNodeAddress(site, node);
    await op.anywhere(node, 'restart/kube-proxy').restartKubeProxy(site, [node.name]);
    await awaitNode(op, site, node, 'ready');
  });
  await routes(op, site, serving);
  const arrived = moved.filter(({ address }) => !op.skipped.has(address)).map(({ address }) => address);
  await saveRecord(op, ({ members }) => ({
    members: members.map((member) => (arrived.includes(member.address) ? { ...member, movedFrom: undefined } : member)),
  }));
  for (const address of arrived) work.done.add(address);
}
