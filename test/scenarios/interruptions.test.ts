// On fake hosts with a real Temporal server: the command is killed after every step, and after every single write, restart and call.
import { describe, test } from 'vitest';
import { JOURNEYS, killEverywhere } from '../workflow/journeys.ts';

describe('killed after every step and taken over from an empty home', () => {
  // The further control-plane hosts of a new cluster take the steps of a join.
  const create = { ...JOURNEYS.create, to: { hosts: ['cp1', 'w1'] } };
  for (const journey of Object.values({ ...JOURNEYS, create })) {
    test(`${journey.title} reaches the same state`, async () => {
      console.log(`${journey.title}: killed ${await killEverywhere(journey, 'step', 'take over')} times`);
    });
  }
});

describe.each(['take over', 'resume'] as const)('killed after every change, then run again to %s', (then) => {
  for (const journey of Object.values(JOURNEYS)) {
    test(`${journey.title} reaches the same state`, async () => {
      console.log(`${journey.title}: killed ${await killEverywhere(journey, 'change', then)} times`);
    });
  }
});
