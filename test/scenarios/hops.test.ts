import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { assertConverged, assertHealthy } from '../harness/health.ts';

const test = chain('hops', { version: '1.31.4', controlPlane: 1, workers: 0 });

test('one host becomes a 1.31.4 cluster', async (trial) => {
  await trial.create();
  await assertHealthy(trial);
  await trial.kubectl('create', 'configmap', 'kept', '--from-literal=since=1.31.4');
});

test('a single apply takes it through every minor to 1.34.3, with its data', async (trial) => {
  const host = trial.host(1);
  trial.version = '1.34.3';
  await trial.writeFile({ cluster: { upgradePath: ['1.32.3', '1.33.4'] } });

  const served: string[] = [];
  const apply = trial.operator.start('apply', '--yes');
  while (apply.running) {
    const answer = await host.sh(`curl -qsk --max-time 2 https://${host.address}:6443/version || true`);
    const version = /"gitVersion": *"v([\d.]+)/.exec(answer)?.[1];
    if (version && version !== served.at(-1)) served.push(version);
    await sleep(1000);
  }
  await apply.exits(0);

  expect(served).toEqual(['1.31.4', '1.32.3', '1.33.4', '1.34.3']);
  await assertConverged(trial);
  expect((await trial.get('configmap', 'kept')).data).toEqual({ since: '1.31.4' });
});
