// `slipway apply`: creates, repairs, grows, upgrades or reconfigures, as the plan says.
import { uuid4 } from '@temporalio/workflow';
import type { ApplyParams, Input } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { type ClusterRecord, withMembers } from '../cluster/records.ts';
import { isControlPlane } from '../cluster/site.ts';
import { isBatched } from './runtime/batching.ts';
import { claimCluster, saveRecord } from './runtime/claim.ts';
import { operate } from './runtime/operate.ts';
import { forgetApprovals } from './steps/canary.ts';
import { encryptSecrets, prepareEncryption } from './steps/encryption.ts';
import { freeEtcdSpace, isEtcdFull } from './steps/etcd-space.ts';
import { finishInWaves } from './steps/finish.ts';
import { joinWorkers } from './steps/join-worker.ts';
import { bootstrap, Joining } from './steps/join.ts';
import { moveMembers } from './steps/move.ts';
import { admitNewcomers } from './steps/prepare.ts';
import { reconfigure, repair } from './steps/reconfigure.ts';
import { upgrade } from './steps/upgrade.ts';
import { type Applying, Work } from './steps/work.ts';

export function apply(input: Input<ApplyParams>): Promise<Progress> {
  return operate('apply', input, async (op) => {
    await claimCluster(op);
    await recordIntent(op);
    const work = new Work(op);
    await admitNewcomers(op, work);
    const joining = new Joining(op, work);
    const created = op.record.stage !== 'running';
    let admitsWorkers = input.upgrades.length === 0 && !isEtcdFull(op) && work.movers.length === 0;

    async function changeCluster(): Promise<void> {
      await moveMembers(op, work);
      await prepareEncryption(op, work);
      await repair(op, work);
      if (isEtcdFull(op)) await freeEtcdSpace(op, work);
      await op.everywhere(work.newcomers.filter(isControlPlane), (host) => joining.join(host));
      await op.status.until(() => op.record.stage === 'running');
      for (const version of input.upgrades) await upgrade(op, work, version);
      if (input.upgrades.length === 0 && !created) await reconfigure(op, work);
      admitsWorkers = true;
      await encryptSecrets(op, work);
    }

    // A new worker depends on no other host, except that it must not be newer than the control plane, and needs to write.
    const workers = work.newcomers.filter((host) => !isControlPlane(host));
    const batched = workers.filter((host) => isBatched(op, host));
    const single = workers.filter((host) => !isBatched(op, host));
    await finishInWaves(op, work, [
      changeCluster(),
      bootstrap(op, work, joining),
      op.everywhere(single, (host) => op.status.until(() => admitsWorkers).then(() => joining.join(host))),
      op.status.until(() => admitsWorkers && op.record.stage === 'running').then(() => joinWorkers(op, work, batched)),
    ]);
    if (work.isComplete()) await forgetApprovals(op);
  });
}

/** The cluster's id and its hosts' keys are on the control plane before any host is changed. */
function recordIntent(op: Applying): Promise<void> {
  const { name, settings } = op.input.cluster;
  const fresh = { applied: settings, started: settings.version };
  const seed = op.nodes.find(isControlPlane)?.address ?? '';
  const first: ClusterRecord = {
    format: 1,
    id: uuid4(),
    name,
    revision: [0, 0],
    stage: 'new',
    seed,
    members: [],
    ...fresh,
  };
  return saveRecord(
    op,
    (record) => ({
      ...(record.stage === 'new' && fresh),
      members: withMembers(
        record.members,
        [...op.hosts.values()].map(({ member }) => member),
      ),
    }),
    op.stored ?? first,
  );
}
