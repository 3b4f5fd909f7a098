// A home that containers share, and a machine that users share.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { othersPresent } from '../../../workers/home/presence.ts';
import { useServer } from '../../../workers/server/choose.ts';
import { command } from '../../lab/process.ts';
import { cleanUp, connect, newEnv, serverOf } from './rig.ts';

afterAll(cleanUp);

test('a process in another PID namespace counts for as long as it lives, and keeps others from its server', async () => {
  const env = await newEnv();
  const folder = join(env.SLIPWAY_HOME, 'temporal', 'users');
  const script = `const { announce } = await import(${JSON.stringify(join(import.meta.dirname, '../../../workers/home/presence.ts'))});
await announce(process.argv[1]); console.log('there'); process.stdin.resume();`;
  const node = [process.execPath, '--import', 'tsx', '--input-type=module', '-e', script, folder];
  const child = spawn('unshare', ['--pid', '--fork', '--mount-proc', '--kill-child', ...node]);
  onTestFinished(() => void child.kill('SIGKILL'));
  await once(child.stdout, 'data');

  expect(await othersPresent(folder)).toEqual([{ pid: 1, foreign: true }]);
  await expect(useServer(env)).rejects.toMatchObject({
    kind: 'refused',
    message: expect.stringContaining('another container'),
  });
  child.kill('SIGKILL');
  await expect.poll(() => othersPresent(folder), { timeout: 30_000 }).toEqual([]);
});

test("only the home's owner reaches the embedded server, and it listens on no other port", async () => {
  const env = await newEnv();
  await connect(env, 'prod');
  const { port, pid } = await serverOf(env);
  // An HTTP/2 server sends its settings unasked.
  const greeting = ['bash', '-c', `head -c 9 </dev/tcp/127.0.0.1/${port} 2>/dev/null | wc -c`];
  expect(await command('env', greeting)).toBe('9\n');
  expect(
    await command('setpriv', ['--reuid=65534', '--regid=65534', '--clear-groups', ...greeting], { cwd: '/' }),
  ).toBe('0\n');
  expect(await command('ss', ['-Hltnp'])).not.toContain(`pid=${pid},`);
});
