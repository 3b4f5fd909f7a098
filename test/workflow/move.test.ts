// A member at a new address.
import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { statusOf } from '../../inspect/status.ts';
import {
  addressOf,
  at,
  CONTROL_PLANE,
  expectNoWork,
  expectState,
  nodeOf,
  nodesIn,
  OLD,
  refusalOf,
  running,
} from './rig.ts';

const NEW_ADDRESS = '192.0.2.77';
const moved = (file, host: string) => ({ ...file, entries: { [host]: { address: NEW_ADDRESS } } });
const three = { hosts: [...CONTROL_PLANE, 'w1'] };
const lone = { hosts: ['cp1', 'w1'], configuration: { controlPlaneEndpoint: undefined } };

test.each([
  ['a worker', three, 'w1'],
  ['one of three control-plane hosts', three, 'cp1'],
  ['a lone control-plane host, which is the endpoint', lone, 'cp1'],
])('%s follows its host, and keeps its data', async (_, file, name) => {
  const { world, operator } = await running(file);
  const ids = world.etcd.members.map(({ id }) => id);
  const { uid } = nodeOf(world, name).metadata;
  const host = world.machine(name);
  host.moveTo(NEW_ADDRESS);
  const wanted = moved(file, name);

  const { findings } = await statusOf(await operator.open(wanted));
  expect(findings[0]).toMatchObject({ name: 'Moved', reason: `${name} has moved from ${addressOf(name)}.` });
  expect(await refusalOf(operator, () => operator.renew(wanted))).toMatchObject([{ name: 'Moved' }]);
  expect(await refusalOf(operator, () => operator.apply({ ...wanted, kubelet: { maxPods: 9 } }))).toMatchObject([
    { name: 'Move' },
  ]);
  expect((await operator.plan(wanted)).hosts.find((each) => each.name === name).action).toBe('move');

  // The first run is killed as soon as it has changed the host's kubelet.
  operator.line.after = (change) => void (change.host === name && change.call === 'fenced.service' && operator.kill());
  await operator.apply(wanted);
  expectState(await operator.apply(wanted, { ignorePreflightErrors: ['Swap'] }), 'done');

  await expectNoWork(operator, wanted);
  expect(nodesIn(world)).toEqual(at(OLD, file.hosts));
  expect(nodeOf(world, name)).toMatchObject({ metadata: { uid }, status: { addresses: [{ address: NEW_ADDRESS }] } });
  expect(world.etcd.members.map(({ id }) => id)).toEqual(ids);
  expect(JSON.stringify([world.etcd.members, [...world.machines.values()].map(({ routes }) => routes)])).not.toContain(
    addressOf(name),
  );
  if (name === 'cp1')
    expect(new X509Certificate(host.disk.text('/etc/kubernetes/pki/etcd/peer.crt')).subjectAltName).toContain(
      NEW_ADDRESS,
    );
  if (file === lone) expect(world.machine('w1').kubelet.server).toBe(NEW_ADDRESS);
});

test('a copy of a member that still runs is a clone, and no move', async () => {
  const { world, operator } = await running(three);
  const copy = world.add('w1', NEW_ADDRESS);
  Object.assign(copy, { disk: world.clone().machine('w1').disk }).traits.machineId =
    world.machine('w1').traits.machineId;
  const problems = await refusalOf(operator, () => operator.apply(moved(three, 'w1')));
  expect(problems.map(({ name }) => name)).toContain('DuplicateMachineID');
});
