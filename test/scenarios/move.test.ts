// Members come back at other addresses, and keep their data.
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { assertConverged } from '../harness/health.ts';
import { etcdctl, etcdMembers } from '../harness/hosts.ts';
import { callWebFrom, deployWeb } from '../harness/workload.ts';

const test = chain('move', { version: '1.34.3', controlPlane: 1, workers: 2 });

/** Without an endpoint, the lone control-plane host's own address is the cluster's. */
let extra = { configuration: { controlPlaneEndpoint: undefined } };

async function move(trial, number: number, address: string) {
  const host = trial.host(number);
  const from = host.address;
  const before = [await etcdMembers(trial.host(1)), (await trial.get('node', host.name)).metadata.uid];
  await host.moveTo(address);
  await trial.writeFile(extra);
  expect(await trial.operator.start('status', '--exit-code').exits(1)).toContain(
    `${host.name} has moved from ${from}.`,
  );
  expect(await trial.operator.run('apply', '--yes')).toContain('1 host to move');
  await trial.logIn();
  await assertConverged(trial);
  const { metadata, status } = await trial.get('node', host.name);
  expect([await etcdMembers(trial.host(1)), metadata.uid]).toEqual(before);
  expect(status.addresses).toContainEqual({ type: 'InternalIP', address });
  expect(await etcdctl(trial.host(1), 'member list')).not.toContain(`//${from}:`);
  expect((await trial.get('configmap', 'kept')).data).toEqual({ since: 'before' });
  expect((await callWebFrom(trial.lab, host.name)).answer).toMatch(/^web-/);
}

test('a cluster with one control-plane host runs a Service', async (trial) => {
  await trial.create(extra);
  await trial.kubectl('create', 'configmap', 'kept', '--from-literal=since=before');
  await deployWeb(trial.lab);
});

test('a worker moves', (trial) => move(trial, 3, '10.77.0.103'));

test('the lone control-plane host moves, and the workers follow it', (trial) => move(trial, 1, '10.77.0.101'));

test('one of three control-plane hosts moves', async (trial) => {
  extra = { configuration: { controlPlaneEndpoint: '10.77.0.101:6443' } };
  trial.controlPlane.push(await trial.lab.addHost(), await trial.lab.addHost());
  await trial.writeFile(extra);
  await trial.operator.run('apply', '--yes');
  await move(trial, 5, '10.77.0.105');
});
