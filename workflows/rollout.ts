// `slipway apply` on a fleet: takes the plans that were confirmed through its waves.
import { ApplicationFailure } from '@temporalio/workflow';
import type { RolloutInput, RolloutProgress } from '../cluster/fleet.ts';
import { RolloutStatus } from './runtime/rollout-status.ts';
import { Cancelled } from './runtime/status.ts';
import * as steps from './steps/waves.ts';

const FRESH_MS = 10 * 60_000;

export async function rollout(input: RolloutInput): Promise<RolloutProgress> {
  const fleet = new RolloutStatus(input);
  if (fleet.progress.startedAt > input.confirmedAt + FRESH_MS)
    throw ApplicationFailure.nonRetryable('It was confirmed too long ago, or the clocks differ.', 'NotAdmitted');
  try {
    for (const [index, wave] of fleet.waves.entries()) {
      if (steps.hasWork(wave) && wave.approve) {
        await steps.awaitApproval(fleet, wave);
        // Days may have passed.
        await steps.assertHealthy(fleet, fleet.waves[index - 1]);
      }
      await steps.changeClusters(fleet, wave);
      await steps.assertHealthy(fleet, wave);
      if (await steps.soak(fleet, wave)) await steps.assertHealthy(fleet, wave);
      wave.progress.state = 'done';
    }
  } catch (error) {
    if (!(error instanceof Cancelled)) throw error;
  }
  return fleet.finish();
}
