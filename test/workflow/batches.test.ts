// A fleet whose workers are in child workflows. With batches of two, w1 and w2 are one and w3 and w4 the other.
import { WorkflowClient } from '@temporalio/client';
import { expect, test, vi } from 'vitest';
import { takeBackup } from '../../activities/backup/take.ts';
import { NETWORK_INPUTS } from '../../render/network.ts';
import { forgiveTheStop, keyFile, newPath, wipe } from './backups.ts';
import { CLUSTER } from './operator.ts';
import { at, expectNoWork, expectState, nodesIn, office, OLD, parkedIn, running, setting } from './rig.ts';

const WORKERS = ['w1', 'w2', 'w3', 'w4'];
const file = { hosts: ['cp1', ...WORKERS] };
const hooks = { before: 'before $SLIPWAY_NODE', after: 'after $SLIPWAY_NODE' };
const PATIENCE = { timeout: 60_000 };
const workflows = new WorkflowClient({ connection: office.connection });

/** Each worker must restart its kubelet. */
const edited = (rollout = {}, v = '2') => ({
  ...file,
  entries: Object.fromEntries(WORKERS.map((host) => [host, { kubeletArgs: { v } }])),
  cluster: { rollout },
});

const restarted = (world) => world.restarts.map((restart) => restart.replace(' kubelet', ''));
const batchOf = ({ id }, number) => workflows.getHandle(`slipway/${CLUSTER}/${id}/${number}`);
const statusOf = async (handle) => (await handle.describe()).status.name;

async function batched() {
  const found = await running(file);
  found.operator.batchSize = 2;
  return found;
}

function failRestarts({ line }, hosts: string[]) {
  line.before = ({ host, call }) => {
    if (call === 'fenced.service' && hosts.includes(host)) throw new Error('The connection was reset.');
  };
}

test('workers join in batches, park one by one, and each has its phases in the trail', async () => {
  const { world, operator } = setting();
  operator.batchSize = 2;
  failRestarts(operator, ['w1', 'w4']);
  const parked = expectState(await operator.apply(file), 'parked');
  expect(parkedIn(parked).sort()).toEqual(['w1 kubelet-start', 'w4 kubelet-start']);
  expect(nodesIn(world)).toEqual(at(OLD, ['cp1', 'w2', 'w3']));
  expect(await statusOf(batchOf(parked, 2))).toBe('RUNNING');

  failRestarts(operator, []);
  expect(parkedIn(await operator.steer('skip', 'w4'))).toEqual(['w1 kubelet-start']);
  expect(expectState(await operator.steer('retry'), 'incomplete').left).toContain('Skipped: w4.');
  expect(nodesIn(world)).toEqual(at(OLD, ['cp1', 'w1', 'w2', 'w3']));
  for (const host of ['cp1', 'w1', 'w2', 'w3']) expect(world.machine(host).routes, host).toHaveLength(3);

  const [{ steps, commands }] = await (await operator.open(file)).history();
  const own = steps.filter(({ name }) => name === 'w1');
  expect(own.map(({ phase }) => phase)).toEqual(expect.arrayContaining(['preflight', 'stage', 'register', 'joined']));
  expect(own.find(({ phase }) => phase === 'kubelet-start')).toMatchObject({
    state: 'done',
    attempts: 7,
    parkedAt: [expect.any(Number)],
  });
  expect(commands.map(({ command, hosts }) => [command, hosts.length])).toEqual([
    ['skip', 1],
    ['retry', 1],
  ]);
});

test('the canary, maxFailures and maxUnavailable hold across batches, also after a retry', async () => {
  const { world, operator } = await batched();
  const wanted = edited({ canary: 1, maxFailures: 1, hooks });
  expectState(await operator.apply(wanted), 'waiting');
  expect(restarted(world)).toEqual(['w1']);

  failRestarts(operator, ['w2', 'w3']);
  expect(parkedIn(await operator.steer('approve'))).toEqual(['w2 kubelet-start', 'w3 kubelet-start']);
  failRestarts(operator, []);
  world.events = [];
  expectState(await operator.steer('retry'), 'done');
  const scripts = world.events.filter(({ did }) => did === 'script').map(({ what }) => what);
  expect(scripts.slice(2)).toEqual(['before w4', 'after w4']);
  await expectNoWork(operator, wanted);
});

test('a batch whose work goes well never says that it rests, so a host parked in another does not end the command', async () => {
  const { world, operator } = await batched();
  failRestarts(operator, ['w2']);
  const parked = expectState(await operator.apply(edited({ maxFailures: 1 })), 'parked');
  expect(restarted(world)).toEqual(['w1', 'w3', 'w4']);
  const { events } = await batchOf(parked, 2).fetchHistory();
  expect(events.filter((event) => event.signalExternalWorkflowExecutionInitiatedEventAttributes)).toEqual([]);
});

test('a pause stops a batch between two hosts, and a cancellation ends it there', async () => {
  const { world, operator } = await batched();
  operator.line.before = async ({ call }) => {
    if (call !== 'fenced.service') return;
    await operator.signal('pause');
    const batch = batchOf(await (await operator.open(edited())).current(), 1);
    await vi.waitUntil(
      async () => (await batch.fetchHistory()).events?.some((event) => event.workflowExecutionSignaledEventAttributes),
      PATIENCE,
    );
  };
  const paused = expectState(await operator.apply(edited()), 'waiting');
  expect(expectState(await operator.steer('cancel'), 'cancelled').left).toContain('Not finished: w2, w3, w4.');
  expect([restarted(world), await statusOf(batchOf(paused, 1))]).toEqual([['w1'], 'COMPLETED']);
});

test('a command that is killed inside a batch resumes it', async () => {
  const { world, operator } = await batched();
  operator.line.after = ({ host, call }) => host === 'w2' && call === 'fenced.service' && operator.kill();
  const { id } = expectState(await operator.apply(edited()), 'running');
  expect(expectState(await operator.apply(edited()), 'done').id).toBe(id);
  expect(restarted(world)).toEqual(WORKERS);
});

test('an operation that is superseded takes its batches with it', async () => {
  const { world, operator } = await batched();
  failRestarts(operator, ['w1']);
  const parked = expectState(await operator.apply(edited()), 'parked');
  failRestarts(operator, []);
  expectState(await operator.apply(edited({}, '3')), 'done');
  await vi.waitUntil(async () => (await statusOf(batchOf(parked, 1))) === 'TERMINATED', PATIENCE);
  expect(restarted(world)).toEqual(WORKERS);
});

test('a restore reconnects and rejoins its workers in batches', async () => {
  const { world, operator } = await batched();
  const { path } = await takeBackup(await operator.open(file), { path: newPath(), key: { keyFile } });
  wipe(world, 'cp1', 'w2', 'w3');
  const { steps } = expectState(await operator.restore(file, { path, keyFile }), 'done');
  forgiveTheStop(world);
  expect(new Set(steps.filter(({ name, batched }) => WORKERS.includes(name) && !batched))).toEqual(new Set());
  expect(nodesIn(world)).toEqual(at(OLD, file.hosts));
  await expectNoWork(operator, file);
});

test("a restore mends the routes that differ from the backup's, and sends none to a worker that has them", async () => {
  const { world, operator } = await batched();
  const { path } = await takeBackup(await operator.open(file), { path: newPath(), key: { keyFile } });
  const [script] = NETWORK_INPUTS;
  const { disk } = world.machine('w3');
  disk.write(script, disk.text(script).replace(/^ \S+ via .*\n/m, ''), 0o755);
  wipe(world, 'cp1');
  const { id } = expectState(await operator.restore(file, { path, keyFile }), 'done');
  forgiveTheStop(world);
  await expectNoWork(operator, file);
  const sent = async (number) =>
    (await batchOf({ id }, number).fetchHistory()).events.some(
      (event) => event.activityTaskScheduledEventAttributes?.activityType.name === 'network',
    );
  // Each batch comes twice: to catch up, and for the routes.
  expect(await Promise.all([1, 2, 3, 4].map(sent))).toEqual([false, true, false, false]);
});
