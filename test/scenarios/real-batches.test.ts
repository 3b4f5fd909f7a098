// Workers in child workflows, on real hosts.
import { join } from 'node:path';
import { expect } from 'vitest';
import { EVERYTHING } from '../../cluster/intent.ts';
import { chain } from '../harness/chain.ts';
import { assertConverged } from '../harness/health.ts';
import { operatorEnvironment } from '../harness/operator.ts';
import { root } from '../harness/program.ts';

const test = chain('real-batches', { version: '1.33.4', controlPlane: 1, workers: 3 });

async function inBatches(trial, intent) {
  const { lab, programs, operator } = trial;
  const args = [
    join(root, 'node_modules/.bin/tsx'),
    join(root, 'test/harness/in-small-batches.ts'),
    JSON.stringify(intent),
  ];
  const { stdout } = await lab.run(process.execPath, args, {
    cwd: lab.dir,
    env: operatorEnvironment(lab, programs, operator.home),
  });
  const { state, steps } = JSON.parse(stdout);
  const inChildren = new Set(steps.flatMap(({ batched, host }) => (batched ? host : [])));
  expect([state, inChildren], stdout).toEqual(['done', new Set(trial.workers.map(({ address }) => address))]);
}

test('three workers join and are upgraded in batches of two', async (trial) => {
  await trial.writeFile();
  await inBatches(trial, { command: 'apply', options: EVERYTHING });
  await trial.logIn();
  trial.version = '1.34.3';
  await trial.writeFile({ cluster: { rollout: { maxUnavailable: 2 } } });
  await inBatches(trial, { command: 'apply', options: EVERYTHING });
  await assertConverged(trial);
});

test('a restore reconnects two of them, and rejoins one that was wiped', async (trial) => {
  await trial.operator.run('backup', '--new-key', 'backup.key');
  await trial.operator.run('backup', '--key', 'backup.key', '--out', 'lab.backup');
  await trial.host(4).wipe();
  await inBatches(trial, { command: 'restore', options: { path: 'lab.backup', keyFile: 'backup.key' } });
  await assertConverged(trial);
});
