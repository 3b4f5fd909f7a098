// `slipway apply`: creates, repairs, grows, upgrades or reconfigures, as the plan says.
import type { ApplyParams, Input } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { claimCluster } from './runtime/claim.ts';
import { operate } from './runtime/operate.ts';
import { forgetApprovals } from './steps/canary.ts';
import { encryptSecrets, prepareEncryption } from './steps/encryption.ts';
import { freeEtcdSpace, isEtcdFull } from './steps/etcd-space.ts';
import { sendChangedFiles } from './steps/files.ts';
import { finishInWaves } from './steps/finish.ts';
import { recordMembers } from './steps/first-record.ts';
import { Joining } from './steps/join.ts';
import { moveMembers } from './steps/move.ts';
import { admitNewcomers } from './steps/prepare.ts';
import { reconfigure, repair } from './steps/reconfigure.ts';
import { upgrade } from './steps/upgrade.ts';
import { type Applying, Work } from './steps/work.ts';

export function apply(input: Input<ApplyParams>): Promise<Progress> {
  return operate(input, async (op) => {
    await claimCluster(op);
    await recordMembers(op);
    const work = new Work(op);
    const joining = new Joining(op, work);
    await admitNewcomers(op, work);

    // New workers join beside the rest, so that a host which parks holds up no other.
    const changed = changeCluster(op, work, joining);
    await finishInWaves(op, work, [changed.then(() => encryptSecrets(op, work)), joining.workers(changed)]);
    if (work.isComplete()) await forgetApprovals(op);
  });
}

async function changeCluster(op: Applying, work: Work, joining: Joining): Promise<void> {
  const wasRunning = op.record.stage === 'running';
  await sendChangedFiles(op, work);
  await moveMembers(op, work);
  await prepareEncryption(op, work);
  await repair(op, work);
  if (isEtcdFull(op)) await freeEtcdSpace(op, work);
  await joining.controlPlane();
  if (work.workersJoinFirst) await joining.workersNow();
  for (const version of op.input.upgrades) await upgrade(op, work, version);
  if (op.input.upgrades.length === 0 && wasRunning) await reconfigure(op, work);
}
