import { Context } from '@temporalio/activity';
import { Client, Connection } from '@temporalio/client';
import { copyFile, mkdir, readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { sectionsOf } from '../../../activities/runtime/uninterrupted.ts';
import {
  bundle,
  cleanUp,
  connect,
  newEnv,
  refuse,
  request,
  serverOf,
  slowWork,
  startWorker,
  succeed,
  toEnd,
  underWay,
} from './rig.ts';

const marker = 'MARKER-0f3a9c';
let env, address, stranger;

beforeAll(async () => {
  env = await newEnv();
  await connect(env, 'keeps-the-server-up');
  address = `127.0.0.1:${(await serverOf(env)).port}`;
  stranger = new Client({ connection: Connection.lazy({ address, channelArgs: { 'grpc.enable_http_proxy': 0 } }) });
});
afterAll(async () => {
  await stranger?.connection.close();
  await cleanUp();
});

const refusal = (kind, text) => ({ kind, message: expect.stringContaining(text) });

/** Every file of the home, each of which must be private. */
async function storedText() {
  let stored = '';
  for (const name of ['', ...(await readdir(env.SLIPWAY_HOME, { recursive: true }))]) {
    // Records of presence are empty, and come and go.
    if (name.includes('v1.')) continue;
    const path = join(env.SLIPWAY_HOME, name);
    const file = await stat(path);
    expect(file.mode & 0o077, name).toBe(0);
    if (file.isFile()) stored += await readFile(path, 'latin1');
  }
  return stored;
}

async function parked(cluster, intent = 'first') {
  const operations = await connect(env, cluster, refuse);
  await operations.start(request(intent));
  const progress = await toEnd(operations);
  await operations.close();
  expect(progress.state).toBe('parked');
  return progress;
}

async function running(cluster, home = env, options = {}) {
  const { work, finish } = slowWork();
  const operations = await connect(home, cluster, work);
  await operations.start(request('first'));
  return { operations, finish, ...(await underWay(operations, options)) };
}

describe.concurrent('on one server', () => {
  test('a signal that is not sealed is never acted on, and the operation ends as failed', async () => {
    await parked('unsealed');
    await stranger.workflow.getHandle('slipway/unsealed').signal('steer', { command: 'retry', hosts: [] });
    let ran = false;
    const progress = await toEnd(await connect(env, 'unsealed', async () => (ran = true)));
    expect(progress).toMatchObject({
      state: 'failed',
      problems: [{ evidence: [expect.stringMatching(/not sealed/)] }],
    });
    expect(ran).toBe(false);
  });

  test('a bug in workflow code ends the operation as failed, and its message is stored sealed', async () => {
    const operations = await connect(env, 'buggy');
    await operations.start(request('first', { input: { note: marker, bug: true } }));
    expect(await toEnd(operations)).toMatchObject({ state: 'failed', problems: [{ evidence: [marker] }] });
    expect(await operations.current()).toMatchObject({ state: 'failed' });
    expect((await storedText()).includes(marker)).toBe(false);
  });

  test('whoever only watches an operation whose code cannot go on leaves it open', async () => {
    const runner = await connect(env, 'watched');
    await runner.start(request('first', { input: { note: marker, bug: true } }));
    const watcher = await connect(env, 'watched');
    const asked = { namespace: 'default', execution: { workflowId: 'slipway/watched' } };
    const described = async () =>
      (await stranger.workflowService.describeWorkflowExecution(asked)).workflowExecutionInfo;
    const { taskQueue } = await described();
    const executor = await startWorker(env, taskQueue);
    await expect(toEnd(watcher, { onlyWatch: true }).finally(executor.stop)).rejects.toMatchObject(
      refusal('transient', 'still open'),
    );
    expect((await described()).closeTime).toBeNull();
  });

  test('an interrupted command lets a begun restart finish, and begins no other', async () => {
    const [interrupt, steps] = [new AbortController(), []];
    async function work() {
      const sections = sectionsOf(Context.current());
      await sections.run('a restart', async () => {
        interrupt.abort();
        await Context.current().cancelled.catch(() => sleep(3000));
        steps.push(sections.signal.aborted ? 'aborted' : 'finished');
      });
      await sections.run('another', async () => steps.push('begun'));
    }
    const operations = await connect(env, 'restarting', work);
    await operations.start(request('first'));
    await toEnd(operations, { signal: interrupt.signal });
    await operations.close();
    expect(steps).toEqual(['finished']);
  });

  test('a watch that is interrupted leaves no query for the next worker', async () => {
    await parked('withdrawn');
    const { workflowService: service, connection } = stranger;
    const asked = { namespace: 'default', execution: { workflowId: 'slipway/withdrawn' } };
    const { taskQueue: name } = (await service.describeWorkflowExecution(asked)).workflowExecutionInfo;
    await service.resetStickyTaskQueue(asked);
    await toEnd(await connect(env, 'withdrawn'), { onlyWatch: true, signal: AbortSignal.timeout(1000) });
    await sleep(1000);
    const poll = () => service.pollWorkflowTaskQueue({ namespace: 'default', taskQueue: { name, kind: 1 } });
    expect((await connection.withDeadline(Date.now() + 5000, poll)).query).toBeNull();
  });

  test('a parked operation is read without a worker, refuses what does not fit, and finishes on retry', async () => {
    const { id } = await parked('steered');
    const operations = await connect(env, 'steered');
    expect(await operations.current()).toMatchObject({ id, state: 'parked', steps: [{ state: 'parked' }] });
    expect(await operations.resumable({ kind: 'apply', intent: 'first' })).toMatchObject({ id });
    expect(await operations.resumable({ kind: 'apply', intent: 'other' })).toBeUndefined();
    expect(await operations.resumable({ kind: 'reset', intent: 'first' })).toBeUndefined();
    for (const [command, text] of [
      [{ command: 'skip', hosts: ['192.0.2.9'] }, 'nothing parked on 192.0.2.9'],
      [{ command: 'approve' }, 'not waiting for approval'],
      [{ command: 'resume' }, 'not paused'],
    ]) {
      await expect(operations.steer(command)).rejects.toMatchObject(refusal('refused', text));
    }
    await operations.steer({ command: 'retry', hosts: ['192.0.2.1'] });
    expect(await toEnd(operations)).toMatchObject({ id, state: 'done' });
    expect(await operations.current()).toMatchObject({ id, state: 'done', steps: [{ changed: ['did first'] }] });
    await expect(operations.steer({ command: 'cancel' })).rejects.toMatchObject(refusal('refused', 'no open'));
  });

  test('the same request resumes a parked operation and retries its steps', async () => {
    const { id } = await parked('again');
    const operations = await connect(env, 'again');
    expect(await operations.start(request('first'))).toEqual({ resumed: true });
    expect(await toEnd(operations)).toMatchObject({ id, state: 'done' });
  });

  test('another version cannot steer a parked operation, and supersedes it', async () => {
    const { id } = await parked('upgraded');
    const operations = await connect(env, 'upgraded', succeed, { bundle: { ...bundle, hash: 'newer' } });
    await expect(operations.steer({ command: 'cancel' })).rejects.toMatchObject(refusal('refused', 'version'));
    expect(await operations.start(request('first'))).toEqual({ resumed: false, superseded: id });
    expect(await toEnd(operations)).toMatchObject({ state: 'done' });
  });

  test('a running operation holds the cluster, except against --take-over', async () => {
    const first = await running('busy');
    const second = await connect(env, 'busy');
    const { id, actor, steps } = await second.current();
    expect(steps).toMatchObject([{ state: 'running', waitingFor: 'the end of first' }]);
    await expect(second.start(request('second'))).rejects.toMatchObject(
      refusal('held', `${actor} is running operation ${id}`),
    );
    expect(await second.start(request('second', { takeOver: true }))).toEqual({ resumed: false, superseded: id });
    expect(await toEnd(second)).toMatchObject({ state: 'done', steps: [{ changed: ['did second'] }] });
    expect(await first.ended).toMatchObject({ id, state: 'held', problems: [{ name: 'Superseded' }] });
  });

  test('an interrupted command abandons its activity, and the next one takes it up', async () => {
    const interrupt = new AbortController();
    const first = await running('interrupted', env, { signal: interrupt.signal });
    interrupt.abort();
    const { id, state } = await first.ended;
    expect(state).toBe('running');
    await first.operations.close();
    const second = await connect(env, 'interrupted');
    expect(await second.resume({ kind: 'apply', intent: 'other' })).toBe(false);
    expect(await second.resume({ kind: 'apply', intent: 'first' })).toBe(true);
    expect(await toEnd(second)).toMatchObject({ id, state: 'done', steps: [{ changed: ['did first'] }] });
  });

  test('a wait for a change window ends following, unless asked to stay', async () => {
    const operations = await connect(env, 'window');
    await operations.start(request('first', { input: { window: true } }));
    expect(await toEnd(operations)).toMatchObject({ state: 'waiting' });
    // In the test workflow, `pause` opens the window.
    const open = ({ state }) => state === 'waiting' && void operations.steer({ command: 'pause' });
    expect(await operations.follow(open, { waitForWindow: true })).toMatchObject({ state: 'done' });
  });

  test("an operation under another operator's key holds the cluster, except against --take-over", async () => {
    await parked('foreign');
    const other = await connect(await newEnv({ TEMPORAL_ADDRESS: address }), 'foreign');
    const byName = await connect(await newEnv({ TEMPORAL_ADDRESS: address.replace('127.0.0.1', 'localhost') }), 'any');
    expect(byName.server).toBe(other.server);
    await expect(other.start(request('first'))).rejects.toMatchObject({
      kind: 'held',
      message: expect.stringMatching(/^\S+@\S+ has an operation open.*another key/),
    });
    expect(await other.start(request('first', { takeOver: true }))).toMatchObject({ resumed: false });
    expect(await toEnd(other)).toMatchObject({ state: 'done' });
  });

  test('a teammate with the same key is held off only while the executor lives', async () => {
    const interrupt = new AbortController();
    const first = await running('team', env, { signal: interrupt.signal });
    const teamEnv = await newEnv({ TEMPORAL_ADDRESS: address });
    await mkdir(teamEnv.SLIPWAY_HOME);
    await copyFile(join(env.SLIPWAY_HOME, 'keyring.json'), join(teamEnv.SLIPWAY_HOME, 'keyring.json'));
    const teammate = await connect(teamEnv, 'team');
    await expect(teammate.start(request('first'))).rejects.toMatchObject({ kind: 'held' });
    interrupt.abort();
    const { id } = await first.ended;
    await first.operations.close();
    expect(await teammate.start(request('first'))).toEqual({ resumed: false, superseded: id });
  });

  test('a namespace that does not exist is an error, not an empty history', async () => {
    const operations = connect(await newEnv({ TEMPORAL_ADDRESS: address, TEMPORAL_NAMESPACE: 'typo' }), 'any');
    await expect(operations).rejects.toMatchObject(refusal('refused', 'typo'));
  });
});

test('nothing in an input, result, memo, heartbeat, signal or failure is stored or logged in the clear', async () => {
  const slow = slowWork();
  let attempts = 0;
  const operations = await connect(env, 'sealed', (note) => (++attempts === 1 ? refuse(note) : slow.work(note)));
  await operations.start(request(marker));
  expect((await toEnd(operations)).steps[0].problems[0].reason).toBe(`cannot do ${marker}`);
  await operations.steer({ command: 'retry', hosts: [], marker });
  const { ended } = await underWay(operations);
  slow.finish();
  expect((await ended).steps[0].changed).toEqual([`slowly did ${marker}`]);
  await operations.start(request('fails', { input: { note: marker, fail: true } }));
  expect(await toEnd(operations)).toMatchObject({
    state: 'failed',
    problems: [{ reason: expect.stringContaining(marker) }],
  });
  await operations.close();

  const stored = await storedText();
  // What is not sealed is found, in the database and in the log.
  expect(
    ['slipway/sealed', 'binary/slipway-sealed', 'Activity failed'].filter((text) => !stored.includes(text)),
  ).toEqual([]);
  expect(stored.includes(marker)).toBe(false);
});
