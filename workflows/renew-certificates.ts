// `slipway certs renew`. It needs no API server, so it also repairs a cluster whose certificates have all expired.
import type { Input, RenewParams } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { controlPlaneGroup, type Group, workerGroups } from '../cluster/rollout.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import { spread } from './runtime/batching.ts';
import { claimCluster } from './runtime/claim.ts';
import { defineHostTask } from './runtime/host-task.ts';
import { operate } from './runtime/operate.ts';
import { identify } from './steps/change-host.ts';
import { rolling } from './steps/rolling.ts';
import { certs, kubeconfig, kubeletCertificate } from './steps/shared.ts';

const write = defineHostTask('renew', async (op, host, { site, since }: { site: Site; since: number }) => {
  const node = await identify(op, host);
  if (isControlPlane(node)) {
    const keepNames = true;
    await certs(op, site, node, since, undefined, keepNames);
    await kubeconfig(op, site, node, since);
  }
  await kubeletCertificate(op, site, node, since);
});

const reload = defineHostTask('reload', async (op, host, site: Site) => {
  const node = await identify(op, host);
  await op.on(node, 'restart/kubelet', 'committed').reloadKubelet(site, node);
  if (!isControlPlane(node)) return;
  await op.on(node, 'restart/control-plane', 'committed').reloadControlPlane(site, node);
});

export function renewCertificates(input: Input<RenewParams>): Promise<Progress> {
  return operate(input, async (op) => {
    await claimCluster(op);
    const since = op.status.progress.startedAt;
    // What the cluster runs, so that a renewal applies none of the file's pending changes.
    const site = op.site(op.record.applied);
    const joined = new Set(op.record.members.filter((member) => member.joined).map(({ address }) => address));
    const hosts = input.cluster.hosts.filter(({ address, hold }) => joined.has(address) && hold === undefined);
    const [present, silent] = [true, false].map((known) =>
      hosts.filter(({ address }) => op.hosts.has(address) === known),
    );
    op.status.leaves = () => [
      'Some components may still run with their old certificates. `slipway certs renew` finishes that.',
    ];

    // An operator asks for this now, and it may be the repair of an outage: no window or canary holds it up.
    const now = ({ rollout, ...group }: Group): Group => ({
      ...group,
      rollout: { ...rollout, windows: input.inWindows ? rollout.windows : [], canary: 0 },
    });
    const [writing, reloading] = [write({ site, since }), reload(site)];
    for (const some of [present ?? [], silent ?? []]) {
      // Members with expired certificates reject each other, so all have new ones before the first must become healthy.
      await spread(op, some, writing);
      for (const group of [
        controlPlaneGroup(op.input.cluster, some.filter(isControlPlane), 0),
        ...workerGroups(op.input.cluster, some),
      ]) {
        await rolling(op, now(group), reloading);
      }
    }
  });
}
