import { afterAll, beforeAll, test } from 'vitest';
import { type Shape, Trial } from './trial.ts';

/**
 * Returns a `test` for checks that share one lab and build on each other. After a failure the cluster is in an unknown
 * state, so the rest of the file is not run.
 */
export function chain(name: string, shape: Shape): (title: string, body: (trial: Trial) => Promise<void>) => void {
  let trial: Trial | undefined;
  let failed = false;
  beforeAll(async () => void (trial = await Trial.start(name, shape)));
  afterAll(() => trial?.finish(failed));

  return (title, body) =>
    test(title, async ({ skip, onTestFailed }) => {
      if (failed || !trial) return skip('an earlier test of this chain failed');
      onTestFailed(({ task }) => {
        failed = true;
        trial?.log.write(`FAILED: ${task.result?.errors?.[0]?.message}`);
      });
      trial.log.say(`== ${title}`);
      await body(trial);
    });
}
