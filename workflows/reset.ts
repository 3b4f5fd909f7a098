// `slipway reset`: takes Kubernetes off the hosts.
import { externalEtcdPaths } from '../cluster/etcd.ts';
import type { Input, ResetParams } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { isControlPlane } from '../cluster/site.ts';
import { spread } from './runtime/batching.ts';
import { claimCluster } from './runtime/claim.ts';
import { defineHostTask } from './runtime/host-task.ts';
import { operate } from './runtime/operate.ts';
import { type Owner, wipe } from './steps/wipe.ts';

const wiping = defineHostTask('reset', (op, host, owner: Owner) =>
  wipe(op, op.hosts.get(host.address)?.node ?? host, owner),
);

export function reset(input: Input<ResetParams>): Promise<Progress> {
  return operate(input, async (op) => {
    // It must work on a cluster that has lost its majority. The epoch still shuts others out of each host it wipes.
    await claimCluster(op, []);
    const owner = {
      name: input.cluster.name,
      id: input.former ?? op.stored?.id,
      keep: externalEtcdPaths(input.cluster.settings),
    };
    const hosts = input.cluster.hosts.filter(({ address }) => input.hosts.includes(address));
    op.status.leaves = () => ['Some hosts have not been wiped. `slipway reset` finishes that.'];
    // The audit trail needs the control plane's host workers, which end soon after their hosts are wiped.
    const last = hosts.filter((host) => isControlPlane(host) && host.queue !== undefined);
    for (const some of [hosts.filter((host) => !last.includes(host)), last]) await spread(op, some, wiping(owner));
  });
}
