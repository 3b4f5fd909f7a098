// `slipway rollback`: ends a trial, and gives the control plane its former binaries back.
import type { Input, OperationParams } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { controlPlaneGroup } from '../cluster/rollout.ts';
import { isControlPlane } from '../cluster/site.ts';
import { minorOf } from '../cluster/versions.ts';
import { claimCluster, saveRecord } from './runtime/claim.ts';
import { operate } from './runtime/operate.ts';
import { rolling } from './steps/rolling.ts';
import { swapBinaries } from './steps/trial.ts';

export function rollback(input: Input<OperationParams>): Promise<Progress> {
  return operate(input, async (op) => {
    const { cluster, basis } = input;
    await claimCluster(op);
    op.status.leaves = () => ['Some hosts may still run the trial. `slipway rollback` takes them back.'];
    await saveRecord(op, ({ trial }) => ({ trial: trial && { ...trial, rollingBack: true } }));

    // What is down goes first, so that the API is never left with nothing. No window or canary holds it up.
    const isDown = ({ address }: { address: string }) => Number(basis.unhealthy.includes(address));
    const servers = cluster.hosts
      .filter(
        (host) =>
          isControlPlane(host) && op.record.members.some(({ address, joined }) => joined && address === host.address),
      )
      .sort((a, b) => isDown(b) - isDown(a));
    const group = controlPlaneGroup(cluster, servers, 0);
    await rolling(op, { ...group, rollout: { ...group.rollout, windows: [] } }, (host) => swapBinaries(op, host));
    if (op.skipped.size > 0) return;

    await saveRecord(op, ({ unapproved }) => {
      const owed = unapproved?.filter(({ kind, group: title }) => kind !== 'apply' || title !== group.title);
      return { trial: undefined, unapproved: owed?.length ? owed : undefined };
    });
    const [running, wanted] = [op.record.started, cluster.settings.version];
    if (minorOf(wanted) > minorOf(running))
      op.status.progress.left.push(
        `The file still names ${wanted}. Set kubernetesVersion to v${running}, or the next \`apply\` upgrades again.`,
      );
  });
}
