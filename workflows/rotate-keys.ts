// `slipway certs rotate`. The record has the stage, so a later run, from any machine, goes on where this one stops.
import type { Input, RotateParams } from '../cluster/inputs.ts';
import type { Progress } from '../cluster/operation.ts';
import { claimCluster } from './runtime/claim.ts';
import { operate } from './runtime/operate.ts';
import * as steps from './steps/rotate.ts';

export function rotateKeys(input: Input<RotateParams>): Promise<Progress> {
  return operate(input, async (op) => {
    await claimCluster(op);
    if (!op.record.rotation) await steps.makeKeys(op);
    op.status.leaves = () => steps.standing(op);
    if (input.expired) await steps.replaceExpiredCas(op);

    await steps.inStage(op, 'trust', () => steps.rollOut(op));
    await steps.inStage(op, 'move', async () => {
      await steps.rollOut(op);
      await steps.rewriteSecrets(op);
      await steps.restartPods(op);
      await steps.awaitApproval(op);
    });
    await steps.inStage(op, 'serve', async () => {
      await steps.rollOut(op);
      await steps.rewriteSecrets(op);
    });
    await steps.inStage(op, 'retire', async () => {
      await steps.rollOut(op);
      await steps.purgeFormerKeys(op);
    });
    await steps.inStage(op, 'clear', () => steps.deleteKeyrings(op));
  });
}
