import { Connection } from '@temporalio/client';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { birthOf } from '../../../workers/home/presence.ts';
import { hasHistory } from '../../../workers/server/choose.ts';
import { condaBin } from '../../lab/tools.ts';
import { cleanUp, connect, newEnv, request, serverOf, slowWork, toEnd, underWay } from './rig.ts';

afterAll(cleanUp);

const ends = (pid) => vi.waitFor(async () => expect(await birthOf(pid)).toBeUndefined(), { timeout: 120_000 });

/** Runs a command in its own process group, as a terminal would, and signals the group once it is at work. */
async function killCommand(env, signal, ...clusters) {
  const args = ['--import', 'tsx', join(import.meta.dirname, 'command.ts'), ...clusters];
  const options = { env: { ...process.env, ...env }, detached: true, stdio: ['ignore', 'pipe', 'inherit'] };
  const child = spawn(process.execPath, args, options);
  const exited = once(child, 'exit');
  expect(String(await Promise.race([once(child.stdout, 'data'), exited]))).toBe('under way\n');
  process.kill(-child.pid, signal);
  await exited;
}

describe.concurrent('the embedded server', () => {
  test('outlives Ctrl-C in the terminal that started it, but not for ever', async () => {
    const env = await newEnv();
    await killCommand(env, 'SIGINT', 'prod');
    const { pid } = await serverOf(env);
    expect(await birthOf(pid)).toBeDefined();
    await ends(pid);

    const operations = await connect(env, 'prod');
    expect(await operations.start(request('first'))).toEqual({ resumed: true });
    expect(await toEnd(operations)).toMatchObject({ state: 'done' });
  });

  test('is adopted after kill -9 of its command, whose operations can be resumed or superseded', async () => {
    const env = await newEnv();
    await killCommand(env, 'SIGKILL', 'resumed', 'superseded');
    const leftover = await serverOf(env);
    const [same, other] = await Promise.all([connect(env, 'resumed'), connect(env, 'superseded')]);
    expect(await serverOf(env)).toEqual(leftover);

    const [resumed, superseded] = [await same.current(), await other.current()];
    expect(await other.start(request('second'))).toEqual({ resumed: false, superseded: superseded.id });
    expect(await same.start(request('first'))).toEqual({ resumed: true });
    expect(await toEnd(same)).toMatchObject({ id: resumed.id, state: 'done', steps: [{ changed: ['did first'] }] });
    await Promise.all([same.close(), other.close()]);
    expect(await birthOf(leftover.pid)).toBeUndefined();
  });

  test('is shared by commands that start together, stops with the last, and keeps its identity and history', async () => {
    const env = await newEnv();
    expect(hasHistory(env)).toBe(false);
    const [first, second] = await Promise.all([connect(env, 'a'), connect(env, 'b')]);
    const { pid, port } = await serverOf(env);
    expect(first.server).toBe(second.server);
    await first.close();
    expect(await birthOf(pid)).toBeDefined();

    const connection = Connection.lazy({ address: `127.0.0.1:${port}`, channelArgs: { 'grpc.enable_http_proxy': 0 } });
    const { config } = await connection.workflowService.describeNamespace({ namespace: 'default' });
    await connection.close();
    expect(Number(config.workflowExecutionRetentionTtl.seconds) / 86_400).toBe(365);

    expect(await second.current()).toBeUndefined();
    await second.start(request('first'));
    await second.close();
    expect(await birthOf(pid)).toBeUndefined();
    expect(hasHistory(env)).toBe(true);
    const later = await connect(env, 'b');
    expect(later.server).toBe(first.server);
    expect(await later.current()).toMatchObject({ kind: 'apply', state: 'running' });
  });

  test('is restarted when killed under a command, whose operation goes on', async () => {
    const env = await newEnv();
    const { work, finish } = slowWork();
    const operations = await connect(env, 'prod', work);
    await operations.start(request('first', { input: { note: 'first', heartbeatTimeout: '10s' } }));
    const { ended } = await underWay(operations);
    const { pid } = await serverOf(env);
    process.kill(pid, 'SIGKILL');
    await ends(pid);
    finish();
    expect(await ended).toMatchObject({ state: 'done' });
  });

  test('ends when its home is deleted; the command says so, and the next has a new identity', async () => {
    const env = await newEnv();
    const operations = await connect(env, 'prod', slowWork().work);
    await operations.start(request('first'));
    const { ended } = await underWay(operations);
    const { pid } = await serverOf(env);
    await rm(env.SLIPWAY_HOME, { recursive: true });
    const next = await connect(env, 'prod');
    await expect(ended).rejects.toThrow(/was deleted while this command ran/);
    await ends(pid);
    await operations.close();
    expect(next.server).not.toBe(operations.server);
    expect(await next.current()).toBeUndefined();
  });

  test('starts over a half-made database, and spares the process that now has the recorded pid', async () => {
    const env = await newEnv();
    const folder = join(env.SLIPWAY_HOME, 'temporal');
    const bystander = spawn('sleep', ['600'], { detached: true, stdio: 'ignore' });
    try {
      await mkdir(folder, { recursive: true });
      const stale = { format: 1, pid: bystander.pid, birth: 'an-earlier-boot', port: 0 };
      await writeFile(join(folder, 'server.json'), JSON.stringify(stale));
      await writeFile(join(folder, 'unfinished'), '');
      await writeFile(join(folder, 'temporal.db'), 'half');
      expect(hasHistory(env)).toBe(false);
      const operations = await connect(env, 'prod');
      expect(await operations.current()).toBeUndefined();
      await operations.close();
      expect(await birthOf(bystander.pid)).toBeDefined();
    } finally {
      bystander.kill();
    }
  });

  test("of another release gets a database of its own and says so, and the former's comes back with it", async () => {
    const env = await newEnv();
    const older = join(await condaBin('temporalio-cli-1.6', 'temporalio-cli=1.6.1'), 'temporal');
    const formerly = { ...env, SLIPWAY_TEMPORAL_BIN: older };
    const first = await connect(formerly, 'prod');
    await first.start(request('first'));
    await first.close();
    // As in a home of 0.1.0, where only the server's log names its release.
    await rm(join(env.SLIPWAY_HOME, 'temporal/release.json'));

    const warn = vi.fn();
    const newer = await connect(env, 'prod', undefined, { warn });
    expect(warn.mock.calls).toMatchObject([[{ name: 'TemporalRelease' }]]);
    expect(await newer.start(request('second'))).toEqual({ resumed: false });
    expect(await toEnd(newer)).toMatchObject({ state: 'done' });
    await newer.close();

    const again = await connect(formerly, 'prod');
    expect(await again.start(request('first'))).toEqual({ resumed: true });
  });

  test('that cannot be started is refused with the cause', async () => {
    const problemOf = async (more) => (await connect(await newEnv(more), 'prod').catch((error) => error)).problems[0];
    expect((await problemOf({ SLIPWAY_TEMPORAL_BIN: '' })).remedy).toContain('temporalio-cli');
    expect((await problemOf({ SLIPWAY_TEMPORAL_BIN: '/etc' })).reason).toContain('/etc, which is not a program');
    expect((await problemOf({ SLIPWAY_TEMPORAL_BIN: '/bin/cat' })).evidence.join()).toContain('--headless');
    expect((await problemOf({ TEMPORAL_NAMESPACE: 'ops' })).reason).toContain('no address');
  });
});
