// `slipway maintain`: each host in turn is taken out of service, gets its script and its reboot, and is given back.
import type { Input } from '../cluster/inputs.ts';
import type { MaintainParams } from '../cluster/maintenance.ts';
import type { Progress } from '../cluster/operation.ts';
import { controlPlaneGroup, workerGroups } from '../cluster/rollout.ts';
import { isControlPlane } from '../cluster/site.ts';
import { claimCluster, onMajority } from './runtime/claim.ts';
import { operate } from './runtime/operate.ts';
import type { Operation, Run } from './runtime/operation.ts';
import { Cancelled } from './runtime/status.ts';
import { maintainHost } from './steps/maintain.ts';
import { rolling } from './steps/rolling.ts';

type Maintaining = Operation<MaintainParams>;

const roundOf = ({ input }: Maintaining) => input.round ?? input.id;

export function maintain(input: Input<MaintainParams>): Promise<Progress> {
  return operate(input, async (op) => {
    await claimCluster(op);
    // What the cluster runs, so that maintenance applies none of the file's pending changes.
    const site = op.site(op.record.applied);
    const specs = new Map(input.cluster.hosts.map((host) => [host.address, host]));
    const hosts = input.hosts.flatMap((address) => specs.get(address) ?? []);
    const controlPlane = controlPlaneGroup(
      op.input.cluster,
      hosts.filter(isControlPlane),
      input.cluster.rollout.canary,
    );
    const { script, reboot } = input;
    const terms = { site, script, reboot, round: roundOf(op), resumed: input.round !== undefined };
    await op.step(undefined, 'round/begin', (run) => saveRound(op, run, false), 'committed');
    try {
      for (const group of [controlPlane, ...workerGroups(op.input.cluster, hosts)]) {
        await rolling(op, group, maintainHost({ ...terms, rollout: group.rollout }));
      }
    } catch (error) {
      const left = 'The same command would carry this round on. Give it --afresh to begin a new one.';
      if (error instanceof Cancelled) await op.cleanUp(undefined, 'round/end', left, (run) => saveRound(op, run, true));
      throw error;
    }
    await op.step(undefined, 'round/end', (run) => saveRound(op, run, true), 'committed');
  });
}

function saveRound(op: Maintaining, run: Run, ended: boolean): Promise<void> {
  const { id: operation, task } = op.input;
  const round = { format: 1, id: roundOf(op), task, operation, epoch: op.epoch, ended } as const;
  return onMajority(op, run, op.record, (host) => run.on(host, 'saveRound', round));
}
