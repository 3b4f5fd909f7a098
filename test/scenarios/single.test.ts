import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { assertConverged, assertWiped } from '../harness/health.ts';
import { authorities } from '../harness/hosts.ts';

const test = chain('single', { version: '1.34.3', controlPlane: 1, workers: 0 });
const asRoot = { cluster: { ssh: { user: 'root' } } };

let first: string[];

test('one host, reached as root, becomes a cluster', async (trial) => {
  await trial.create(asRoot);
  await assertConverged(trial);
  await trial.kubectl('--namespace=kube-system', 'wait', '--for=condition=Available', 'deployment/coredns');
  await trial.kubectl('create', 'configmap', 'first-life');
  first = await authorities(trial.host(1));
});

test('reset wipes it', async (trial) => {
  await trial.operator.run('reset', '--yes');
  await assertWiped(trial.hosts);
});

test('apply then makes a new cluster, with new CAs and none of the old data', async (trial) => {
  await trial.create(asRoot);
  await assertConverged(trial);
  expect(new Set([...first, ...(await authorities(trial.host(1)))]).size).toBe(8);
  expect(await trial.kubectl('get', 'configmaps', '--output=name')).not.toContain('first-life');
});
