// `slipway certs renew`. It needs no API server, so it also repairs a cluster whose certificates have all expired.
import type { Input, Request } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { HostSpec } from '../cluster/spec.ts';
import { identify } from './change-host.ts';
import { claimCluster } from './engine/claim.ts';
import { operate } from './engine/operate.ts';
import { controlPlaneGroup, type Group, rolling, workerGroups } from './rolling.ts';
import { certs, kubeconfig, kubeletCertificate } from './steps.ts';

export function renewCertificates(input: Input<Request>): Promise<Progress> {
  return operate('renewCertificates', input, async (op) => {
    await claimCluster(op);
    const since = op.board.progress.startedAt;
    // What the cluster runs, so that a renewal applies none of the file's pending changes.
    const site = op.site(op.record.applied);
    const joined = new Set(op.record.members.filter((member) => member.joined).map(({ address }) => address));
    const hosts = input.cluster.hosts.filter(({ address, hold }) => joined.has(address) && hold === undefined);
    const [present, silent] = [true, false].map((known) =>
      hosts.filter(({ address }) => op.hosts.has(address) === known),
    );
    op.board.leaves = () => [
      'Some components may still run with their old certificates. `slipway certs renew` finishes that.',
    ];

    async function write(host: HostSpec): Promise<void> {
      const node = await identify(op, host);
      if (isControlPlane(node)) await certs(op, site, node, since).then(() => kubeconfig(op, site, node, since));
      await kubeletCertificate(op, site, node, since);
    }

    async function reload(host: HostSpec): Promise<void> {
      const node = await identify(op, host);
      await op.step(node, 'restart/kubelet', (run) => run.on(node, 'reloadKubelet', site, node), 'committed');
      if (!isControlPlane(node)) return;
      await op.step(
        node,
        'restart/control-plane',
        (run) => run.on(node, 'reloadControlPlane', site, node),
        'committed',
      );
    }

    // The operator has asked for this now, and it may be the repair of an outage: no window or canary holds it up.
    const now = (group: Group): Group => ({ ...group, rollout: { ...group.rollout, windows: [], canary: 0 } });
    for (const batch of [present ?? [], silent ?? []]) {
      // Members with expired certificates reject each other, so all have new ones before the first must become healthy.
      await op.everywhere(batch, write);
      for (const group of [controlPlaneGroup(op, batch.filter(isControlPlane), 0), ...workerGroups(op, batch)]) {
        await rolling(op, now(group), reload);
      }
    }
  });
}
