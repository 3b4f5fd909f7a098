// An etcd under its alarm, and the snapshots that Slipway keeps beside it.
import { expect, test } from 'vitest';
import { SNAPSHOTS } from '../../activities/etcd/snapshot.ts';
import { statusOf } from '../../inspect/status.ts';
import { backUp, expectRestored, file, forgiveTheStop, keyFile, note } from './backups.ts';
import { CONTROL_PLANE, expectNoWork, expectState, NEW, parkedIn, problemsOf, refusalOf, running } from './rig.ts';

const GIB = 2 ** 30;
const etcdWith = (local) => ({ ...file, configuration: { etcd: { local } } });
const quota = (value) => etcdWith({ extraArgs: [{ name: 'quota-backend-bytes', value: `${value}` }] });
const etcdRestarts = (world) => world.restarts.filter((each) => each.endsWith('etcd'));
const snapshotsIn = (world) =>
  CONTROL_PLANE.flatMap((host) => world.machine(host).disk.list(SNAPSHOTS)).filter((name) => name.endsWith('.db'));

test('members under the alarm count as up, so a bad flag restarts one, which is put back', async () => {
  const { world, operator } = await running(file);
  Object.assign(world.etcd, { full: true, usedBytes: 2 * GIB });
  world.unknownFlags.add('--quota-backend-bytes');
  const parked = expectState(await operator.apply(quota(String(4 * GIB))), 'parked');
  expect(parkedIn(parked)).toEqual(['cp1 etcd/local']);
  expect(etcdRestarts(world)).toEqual(['cp1 etcd', 'cp1 etcd']);
  expect(world.etcd.members.filter((member) => world.etcd.isUp(member))).toHaveLength(3);
});

test('history that fills it is compacted away, with no restart, and an upgrade is refused until then', async () => {
  const { world, operator } = await running(file);
  Object.assign(world.etcd, { full: true, historyBytes: 2 * GIB });
  expect((await statusOf(await operator.open(file))).findings).toMatchObject([{ name: 'EtcdAlarm' }]);
  expect(await refusalOf(operator, () => operator.apply({ ...file, version: NEW }))).toMatchObject([
    { name: 'EtcdAlarm' },
  ]);
  expectState(await operator.apply(file), 'done');
  const calls = operator.line.changes.filter(({ call }) => call.startsWith('etcd.') && call !== 'etcd.moveLeader');
  expect(calls.map(({ call }) => call.slice(5))).toEqual([
    'compact',
    'defragment',
    'defragment',
    'defragment',
    'disarm',
  ]);
  expect([world.etcd.full, world.restarts]).toEqual([false, []]);
  await expectNoWork(operator, file);
});

test('data that fills it parks, naming the quota, and a larger one cures it', async () => {
  const { world, operator } = await running(file);
  Object.assign(world.etcd, { full: true, usedBytes: 2 * GIB });
  expect(problemsOf(expectState(await operator.apply(file), 'parked'))[0].remedy).toContain('quota-backend-bytes');
  expectState(await operator.apply(quota(4 * GIB)), 'done');
  expect([world.etcd.full, etcdRestarts(world)]).toEqual([false, CONTROL_PLANE.map((host) => `${host} etcd`)]);
});

test('a backup from under the alarm is restored without it', async () => {
  const { world, operator } = await running(file);
  note(world, 'before');
  world.etcd.full = true;
  expectState(await operator.restore(file, { path: (await backUp(operator)).path, keyFile }), 'done');
  forgiveTheStop(world);
  await expectRestored(world);
});

test.each([
  [
    'the snapshot cannot be unpacked',
    (machine) => ['etcdctl', 'etcdutl'].map((name) => machine.broken.set(name, 'no')),
    'etcd/try',
  ],
  ['a disk is too full', (machine) => (machine.freeBytes = 1000), 'etcd/room'],
])('a restore stops nothing if %s', async (_, damage, phase) => {
  const { world, operator } = await running(file);
  const { path } = await backUp(operator);
  damage(world.machine('cp1'));
  expect(parkedIn(expectState(await operator.restore(file, { path, keyFile }), 'parked'))).toEqual([`cp1 ${phase}`]);
  expectState(await operator.steer('cancel'), 'cancelled');
  expect(world.restarts.filter((each) => !each.endsWith('kubelet'))).toEqual([]);
  await expectNoWork(operator, file);
});

test('without room for the snapshot, an upgrade writes none and changes nothing', async () => {
  const { world, operator } = await running(file);
  for (const host of CONTROL_PLANE) world.machine(host).freeBytes = 2 ** 20;
  expect(problemsOf(expectState(await operator.apply({ ...file, version: NEW }), 'parked'))[0].name).toBe('DiskSpace');
  expect([snapshotsIn(world), world.restarts]).toEqual([[], []]);
});

test("each change of etcd's version takes a snapshot, and the last three stay", async () => {
  const { world, operator } = await running({ hosts: ['cp1'] });
  for (const patch of [30, 31, 32, 33])
    expectState(await operator.apply({ ...etcdWith({ imageTag: `3.5.${patch}-0` }), hosts: ['cp1'] }), 'done');
  expect(snapshotsIn(world)).toEqual([31, 32, 33].map((patch) => `before-etcd-3.5.${patch}.db`));
});
