// On fake hosts with a real Temporal server: the command is killed after every single write, restart and call.
import { describe, test } from 'vitest';
import { JOURNEYS, killEverywhere } from '../workflow/journeys.ts';

describe.each(['take over', 'resume'] as const)('killed after every change, then run again to %s', (then) => {
  for (const journey of Object.values(JOURNEYS)) {
    test(`${journey.title} reaches the same state`, async () => {
      console.log(`${journey.title}: killed ${await killEverywhere(journey, 'change', then)} times`);
    });
  }
});
