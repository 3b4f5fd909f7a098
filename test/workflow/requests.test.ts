// Work that starts from an intent: on a schedule, from a parent workflow, after an approval, or detached.
import { ScheduleClient } from '@temporalio/client';
import { randomUUID } from 'node:crypto';
import { copyFile, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { newBackupKey } from '../../access/crypto/age.ts';
import { LAUNCH } from '../../activities/maintenance/host-scripts.ts';
import { EVERYTHING } from '../../cluster/intent.ts';
import { STEER } from '../../cluster/operation.ts';
import { AWAITING, scheduledIdOf } from '../../cluster/request.ts';
import { sealingConverter } from '../../workers/codec/codec.ts';
import { bundleWorkflows } from '../../workers/operator/bundler.ts';
import { startExecutor } from '../../workers/operator/executor.ts';
import { describe as describeRun } from '../../workers/server/workflow-run.ts';
import { configMap } from '../fixtures/addons.ts';
import { NEW, OLD } from './operator.ts';
import { cleanUp, eventually, expectRunning, newTeam } from './team.ts';

afterAll(cleanUp);

const ONE = { hosts: ['cp1'] };
const APPLY = { command: 'apply', options: EVERYTHING };
const actor = (name) => ({ name, source: 'ci', claimed: true });
const inputOf = (cluster, intent, authority, more = {}) => ({
  ...{ format: 1, workflow: 'request', cluster, intent, authority, ifBusy: 'report' },
  terms: { actor: actor('robot'), backoffMs: 1 },
  ...more,
});

/** A cluster that runs, a worker whose file is `wanted`, and no command. */
async function served(name, file, wanted = file, company = name) {
  const team = await newTeam(name, company);
  const ada = await team.machine('ada');
  expect(await ada.operator.apply(ada.own(file))).toMatchObject({ state: 'done' });
  await ada.operator.leave();
  const [worker, { connection, taskQueue }] = await Promise.all([team.worker('worker', wanted), team.program()]);
  const start = (input, workflowId = randomUUID(), type = input.workflow) =>
    connection.workflows.start(type, { workflowId, taskQueue, args: [input] });
  return { ...team, ada, worker, connection, taskQueue, start };
}

describe.concurrent('a request', () => {
  test('on a Schedule renews certificates twice, and leaves an upgrade that waits for approval alone', async () => {
    const file = { hosts: ['cp1', 'w1', 'w2'] };
    const { world, keyring, ada, connection, taskQueue } = await served('scheduled', file);
    const schedules = new ScheduleClient({
      connection: connection.workflows.connection,
      dataConverter: sealingConverter(keyring),
    });
    const args = [inputOf('scheduled', { command: 'renew' }, { schedule: true })];
    const action = {
      type: 'startWorkflow',
      workflowType: 'request',
      workflowId: scheduledIdOf('scheduled', 'renew'),
      taskQueue,
      args,
    };
    const schedule = await schedules.create({
      scheduleId: 'renew',
      spec: { intervals: [{ every: '1s' }] },
      state: { remainingActions: 2 },
      action,
    });
    const actions = async (count) => {
      await eventually(async () => expect((await schedule.describe()).info.recentActions).toHaveLength(count));
      const { recentActions } = (await schedule.describe()).info;
      return Promise.all(
        recentActions.map(({ action }) => connection.workflows.getHandle(action.workflow.workflowId).result()),
      );
    };
    const renewal = { state: 'ended', operation: { kind: 'renewCertificates', state: 'done', actor: 'robot' } };
    expect(await actions(2)).toMatchObject([renewal, renewal]);

    const upgraded = { ...file, version: NEW, cluster: { rollout: { canary: 1 } } };
    await ada.detach(upgraded);
    const { id } = await ada.wait(upgraded);
    await schedule.trigger();
    expect((await actions(3))[2]).toMatchObject({ state: 'busy', problems: [{ name: 'Held' }] });
    expect(await ada.wait(upgraded)).toMatchObject({ id, state: 'waiting', waiting: { for: 'approval' } });
    expect(await ada.operator.steer('approve')).toMatchObject({ id, state: 'done' });
    expectRunning(world, file.hosts, NEW);
  });

  test("of a parent workflow upgrades two clusters in order, and a copy of the parent's input does nothing", async () => {
    const east = await served('east', ONE, { ...ONE, version: NEW }, 'company');
    const west = await served('west', ONE, { ...ONE, version: NEW }, 'company');
    const { connection, keyring } = east;
    const stray = await east.start(inputOf('east', APPLY, { parent: randomUUID() }));
    await expect(stray.result()).rejects.toMatchObject({ cause: { type: 'NotAdmitted' } });

    const bundle = await bundleWorkflows(join(import.meta.dirname, 'parent-workflow.ts'));
    const setup = {
      server: connection.server,
      taskQueue: 'parents',
      identity: 'test',
      bundle,
      activities: {},
      log: () => undefined,
    };
    const executor = await startExecutor({ ...setup, dataConverter: sealingConverter(keyring) });
    const requests = Object.entries({ east, west }).map(([name, { taskQueue }]) => ({
      taskQueue,
      input: inputOf(name, APPLY),
    }));
    const [first, second] = await connection.workflows
      .execute('inOrder', { workflowId: 'fleet', taskQueue: 'parents', args: [requests] })
      .finally(() => executor.stop());
    expect([first, second]).toMatchObject(Array(2).fill({ state: 'ended', operation: { state: 'done' } }));
    expect(first.operation.endedAt).toBeLessThanOrEqual(second.operation.startedAt);
    for (const { world } of [east, west]) expectRunning(world, ONE.hosts, NEW);
  });

  test('that needs approval runs only the plan that was approved', async () => {
    const { world, ada, worker, start } = await served('asked', ONE, { hosts: ['cp1', 'w1'] });
    const request = await start(inputOf('asked', APPLY, { approval: true }));
    const awaited = (not) =>
      eventually(async () => {
        const shown = await request.query(AWAITING);
        expect(shown.digest).not.toBe(not);
        return shown;
      });
    const approve = ({ digest }, run = request.firstExecutionRunId) =>
      request.signal(STEER, { command: 'approve', run, digest, actor: actor('bob') });
    const first = await awaited();
    await approve(first, 'another run');
    await copyFile(await worker.operator.write(worker.own({ hosts: ['cp1', 'w2'] })), worker.path);
    await worker.logs({ message: 'file changed' });
    await approve(first);
    const second = await awaited(first.digest);
    expect([second.plan.hosts.map(({ name }) => name), worker.line.changes]).toEqual([['cp1', 'w2'], []]);
    await approve(second);
    expect(await request.result()).toMatchObject({ state: 'ended', operation: { state: 'done' } });
    expectRunning(world, ['cp1', 'w2'], OLD);
    expect((await (await ada.open(ONE)).history())[0].actor.name).toBe('bob');
  });

  test('cannot be used for another cluster or kind, or with another plan', async () => {
    const { worker, connection, taskQueue, start } = await served('guarded', ONE);
    const result = async (...args) => (await start(...args)).result();
    const reset = (cluster, authority) => inputOf(cluster, { command: 'reset' }, authority);
    expect(await result(reset('guarded', { confirmed: 'another digest' }))).toMatchObject({ state: 'stale' });
    expect(await result(reset('other', { schedule: true }), scheduledIdOf('other', 'x'))).toMatchObject({
      problems: [{ name: 'OtherCluster' }],
    });
    for (const [id, type] of [
      [randomUUID(), 'request'],
      [scheduledIdOf('guarded', 'x'), 'drift'],
    ])
      await expect(result(reset('guarded', { schedule: true }), id, type)).rejects.toMatchObject({
        cause: { type: 'NotAdmitted' },
      });

    // The bytes of one Schedule's input, under the id of another.
    const sealedFor = { type: 'workflow', namespace: 'default', workflowId: scheduledIdOf('guarded', 'a') };
    const plain = {
      metadata: { encoding: Buffer.from('json/plain') },
      data: Buffer.from(JSON.stringify(reset('guarded', { schedule: true }))),
    };
    const workflowId = `${scheduledIdOf('guarded', 'b')}-2030-01-01T00:00:00Z`;
    await connection.workflows.workflowService.startWorkflowExecution({
      ...{
        namespace: 'default',
        workflowId,
        requestId: randomUUID(),
        workflowType: { name: 'request' },
        taskQueue: { name: taskQueue },
      },
      input: { payloads: await connection.codec.encode([plain], sealedFor) },
    });
    await eventually(async () => expect((await describeRun(connection, workflowId)).taskAttempts).toBeGreaterThan(1));
    await connection.workflows.getHandle(workflowId).terminate();
    expect(worker.line.changes).toEqual([]);
  });
});

describe.concurrent('a worker', () => {
  test('restores the latest backup of its store', async () => {
    const { identity, recipient } = await newBackupKey();
    const store = await mkdtemp(join(tmpdir(), 'slipway-store-'));
    const file = { ...ONE, cluster: { backups: { to: store, recipients: [recipient] } } };
    const { world, ada, start } = await served('kept', file);
    const input = { format: 1, workflow: 'backup', cluster: 'kept', authority: { schedule: true } };
    expect(await (await start(input, scheduledIdOf('kept', randomUUID()))).result()).toMatchObject({ state: 'done' });

    world.machine('cp1').wipe();
    const options = { path: 'latest', keyFile: join(store, 'backup.key') };
    await writeFile(options.keyFile, identity, { mode: 0o600 });
    await (await (await ada.open(file)).propose({ command: 'restore', options }, { detach: true })).start();
    expect(await ada.wait(file)).toMatchObject({ kind: 'restore', state: 'done' });
    expectRunning(world, ONE.hosts, OLD);
    await rm(store, { recursive: true });
  });

  test('runs every other operation too, with addons and managed files from its own copies', async () => {
    const cluster = {
      addons: [{ name: 'maps', manifests: './maps.yaml' }],
      files: [{ source: './motd', path: '/etc/motd' }],
    };
    const file = { hosts: ['cp1', 'w1'], cluster };
    const team = await newTeam('every');
    const [ada, spare] = await Promise.all([team.machine('ada'), team.machine('worker')]);
    await writeFile(join(ada.folder, 'maps.yaml'), configMap('new'));
    await writeFile(join(spare.folder, 'maps.yaml'), configMap('old'));
    await writeFile(join(ada.folder, 'motd'), 'new');
    await writeFile(join(spare.folder, 'motd'), 'old');
    const worker = await team.worker('worker', file);
    await expect(ada.detach(file)).rejects.toThrow('lacks the files of addon maps');
    await writeFile(join(worker.folder, 'maps.yaml'), configMap('new'));
    await expect(ada.detach(file)).rejects.toThrow('motd, which differs from what was planned');
    await writeFile(join(worker.folder, 'motd'), 'new');
    await ada.detach(file);
    await writeFile(join(ada.folder, 'maps.yaml'), 'only the worker reads its copy');
    expect(await ada.wait(file)).toMatchObject({ state: 'done' });
    expect(team.world.store.list('ConfigMap', { namespace: 'default' })).toMatchObject([{ metadata: { name: 'new' } }]);
    expect(team.world.machine('w1').disk.text('/etc/motd')).toBe('new');

    worker.operator.line.before = ({ host, args: [text, env] }) => {
      if (text !== LAUNCH) return;
      team.world.machine(host).disk.write(`${env.RUN}/started`, 'boot');
      team.world.machine(host).disk.write(`${env.RUN}/result`, '0\n');
    };
    const script = { text: 'true', title: 'true', timeoutSeconds: 60 };
    for (const intent of [
      { command: 'maintain', options: { script } },
      { command: 'renew' },
      { command: 'remove', host: 'w1' },
      { command: 'reset' },
    ]) {
      await (await (await ada.open(file)).propose(intent, { detach: true })).start();
      expect(await ada.wait(file), intent.command).toMatchObject({ state: 'done' });
    }
    expect(ada.operator.line.changes).toEqual([]);
  });
});
