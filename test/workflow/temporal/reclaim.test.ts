import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { cleanUp, connect, newEnv, request, toEnd } from './rig.ts';

afterEach(cleanUp);

test('the next command takes over the activities of one that was killed, before they time out', async () => {
  const env = await newEnv();
  const operations = await connect(env, 'prod');
  const command = spawn(process.execPath, ['--import', 'tsx', join(import.meta.dirname, 'endless-command.ts')], {
    env: { ...env, PATH: process.env.PATH },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  await once(command.stdout, 'data');
  command.kill('SIGKILL');
  await once(command, 'exit');

  expect(await operations.start(request('first'))).toEqual({ resumed: true });
  expect(await toEnd(operations)).toMatchObject({ state: 'done', steps: [{ changed: ['did first'] }] });
});
