// A webhook and an S3 server on the loopback of a lab's hub, where the operator's commands run.
import { once } from 'node:events';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Lab } from '../lab/index.ts';
import { condaBin } from '../lab/tools.ts';
import { eventually } from './eventually.ts';

const LISTENER = `
require('node:http')
  .createServer(async (request, reply) => reply.end(console.log(await require('node:stream/consumers').text(request))))
  .listen(8099, '127.0.0.1', () => console.error('listening'));
process.stdin.on('end', process.exit).resume();`;

/** It ends with the lab. */
export async function startWebhook(lab: Lab) {
  const alerts = [];
  const server = lab.spawn(process.execPath, ['-e', LISTENER]);
  createInterface({ input: server.stdout }).on('line', (line) => alerts.push(JSON.parse(line)));
  await once(server.stderr, 'data');
  return { alerts, env: { HOOK_URL: 'http://127.0.0.1:8099/a-secret-path' }, notify: [{ url: { env: 'HOOK_URL' } }] };
}

export async function startS3(lab: Lab, bucket: string) {
  const [program, data] = [join(await condaBin('minio-server'), 'minio'), join(lab.dir, 'minio')];
  await mkdir(join(data, bucket), { recursive: true });
  const env = {
    MINIO_ROOT_USER: 'slipway',
    MINIO_ROOT_PASSWORD: 'the password of the store',
    MINIO_UPDATE: 'off',
    MINIO_BROWSER: 'off',
  };
  const endpoint = 'http://127.0.0.1:9000';
  let server;
  async function start() {
    server = lab.spawn(program, ['server', '--quiet', '--address=127.0.0.1:9000', data], {
      env: { ...env, HOME: lab.dir },
    });
    for (const output of [server.stdout, server.stderr]) output.resume();
    await eventually(async () => {
      if ((await lab.run('curl', ['-qsf', `${endpoint}/minio/health/cluster`])).code !== 0)
        throw new Error('MinIO is not up.');
    });
  }
  await start();
  const s3 = { endpoint, accessKeyId: { env: 'MINIO_ROOT_USER' }, secretAccessKey: { env: 'MINIO_ROOT_PASSWORD' } };
  return { env, s3, start, stop: () => (server.kill('SIGKILL'), once(server, 'close')) };
}
