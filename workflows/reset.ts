// `slipway reset`: takes Kubernetes off the hosts.
import { externalEtcdPaths } from '../cluster/etcd.ts';
import type { Input, ResetRequest } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { defineChore } from './engine/chore.ts';
import { claimCluster } from './engine/claim.ts';
import { spread } from './engine/fleet.ts';
import { operate } from './engine/operate.ts';

const wipe = defineChore('reset', (op, host, owner: { name: string; id?: string }) =>
  op.step(op.hosts.get(host.address)?.node ?? host, 'reset', (run) => run.on(host, 'reset', owner)),
);

export function reset(input: Input<ResetRequest>): Promise<Progress> {
  return operate('reset', input, async (op) => {
    // It must work on a cluster that has lost its majority. The epoch still shuts others out of each host it wipes.
    await claimCluster(op, []);
    const owner = {
      name: input.cluster.name,
      id: input.former ?? op.stored?.id,
      keep: externalEtcdPaths(input.cluster.settings),
    };
    const hosts = input.cluster.hosts.filter(({ address }) => input.hosts.includes(address));
    op.board.leaves = () => ['Some hosts have not been wiped. `slipway reset` finishes that.'];
    await spread(
      op,
      hosts,
      wipe(() => owner),
    );
  });
}
