// An operation that rests in one home, seen and steered from another with a Temporal server of its own.
import { expect, test } from 'vitest';
import { statusOf } from '../../inspect/status.ts';
import { stateOf } from '../fakes/state.ts';
import {
  addressOf,
  at,
  deploy,
  expectNoWork,
  expectState,
  nodeOf,
  nodesIn,
  office,
  OLD,
  parkedIn,
  refusalOf,
  running,
} from './rig.ts';

const file = { hosts: ['cp1', 'w1', 'w2'] };
const grown = { hosts: [...file.hosts, 'w3', 'w4'] };

async function stranger(world, wanted) {
  const other = office.operator(world, { ownServer: true });
  return { other, client: await other.open(wanted) };
}

test('a parked join is read, and each host retried or skipped, from a new home', async () => {
  const { world, operator } = await running(file);
  for (const host of ['w3', 'w4']) world.machine(host).broken.set('kubelet', 'Error: no good');
  const { id } = expectState(await operator.apply(grown), 'parked');
  const { other, client } = await stranger(world, grown);

  const status = await statusOf(client);
  expect(status).toMatchObject({ elsewhere: true, operation: { id, state: 'parked' } });
  expect(status.findings).toContainEqual(expect.objectContaining({ name: 'OperationParked' }));
  expect(status.operation.steps.find(({ state }) => state === 'parked').problems[0].reason).toContain('Error: no good');
  expect(await refusalOf(other, () => other.steer('approve'))).toMatchObject([{ name: 'Steering' }]);
  await other.open({ ...grown, kubelet: { maxPods: 50 } });
  expect(await refusalOf(other, () => other.steer('retry'))).toMatchObject([
    { reason: expect.stringContaining('another cluster file') },
  ]);

  for (const host of ['w3', 'w4']) world.machine(host).broken.clear();
  await other.open(grown);
  expect(parkedIn(expectState(await other.steer('retry', 'w3'), 'parked'))).toEqual(['w4 kubelet-start']);

  // The first home's own operation is stale by now.
  const first = await operator.open(grown);
  expect((await statusOf(first)).operation.id).not.toBe(id);
  expectState(await operator.steer('skip', 'w4'), 'incomplete');
  expect(nodesIn(world)).toEqual(at(OLD, ['cp1', 'w1', 'w2', 'w3']));
  expect((await first.history()).slice(0, 3)).toMatchObject([
    { outcome: 'incomplete', commands: [{ command: 'skip', hosts: [addressOf('w4')] }] },
    {
      outcome: 'superseded',
      details: { 'Carries on': id },
      commands: [{ command: 'retry', hosts: [addressOf('w3')] }],
    },
    { id, outcome: 'superseded' },
  ]);
});

test('a canary is approved from a new home, once, and by nothing but approve', async () => {
  const { world, operator } = await running(file);
  const careful = { ...file, kubelet: { maxPods: 50 }, cluster: { rollout: { canary: 1 } } };
  expectState(await operator.apply(careful), 'waiting');
  const { other, client } = await stranger(world, careful);
  expect(await statusOf(client)).toMatchObject({
    operation: { waiting: { for: 'approval' } },
    unapproved: [{ hosts: [addressOf('w1')] }],
  });
  const before = stateOf(world).machines.w2;

  expectState(await other.apply(careful), 'waiting');
  expect(stateOf(world).machines.w2).toEqual(before);
  expectState(await operator.steer('approve'), 'done');
  await expectNoWork(other, careful);
  expect((await statusOf(client)).operation.state).toBe('done');
});

test('a parked removal is not said to be finished by apply, and a new home cancels it and gives the node back', async () => {
  const { world, operator } = await running(file);
  const hasty = { ...file, cluster: { rollout: { drain: { timeout: '1s' } } } };
  deploy(world, 'till', 2, 2);
  expect(parkedIn(await operator.remove(hasty, 'w1'))).toEqual(['w1 drain']);
  const { other } = await stranger(world, file);
  expect((await other.plan(file)).unfinished.kind).toBe('remove');

  expectState(await other.steer('cancel'), 'cancelled');
  expect(nodeOf(world, 'w1').spec.unschedulable).toBeFalsy();
  await expectNoWork(other, file);
});

test('an operation that may still be running is not touched', async () => {
  const { world, operator } = await running(file);
  operator.line.after = ({ host }) => void (host === 'w3' && operator.kill());
  await operator.apply(grown);
  const { other } = await stranger(world, grown);
  expect(await refusalOf(other, () => other.steer('cancel'), 'held')).toMatchObject([{ name: 'Held' }]);
});
