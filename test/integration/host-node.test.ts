// Which Node a host worker gets.
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { nodeCheck } from '../../render/host-worker.ts';
import { defaultNode, readNode } from '../../workers/host/node.ts';
import { attempt, command } from '../lab/process.ts';
import { condaBin } from '../lab/tools.ts';
import { listen } from './sandbox.ts';

test.each([
  ['linux', 'x64', 'v22.1.0', 'amd64', /^own$/],
  ['linux', 'x64', 'v20.19.0', 'amd64', /v24[\d.]+-linux-x64\.tar\.gz$/],
  ['linux', 'x64', 'v25.2.1', 'amd64', /linux-x64/],
  ['linux', 'x64', 'v24.0.0', 'arm64', /linux-arm64/],
  ['darwin', 'arm64', 'v24.0.0', 'arm64', /linux-arm64/],
])('from %s on %s with Node %s, an %s host gets %s', (platform, arch, version, host, source) => {
  expect(defaultNode(host, { platform, arch, version, execPath: 'own' })).toMatch(source);
});

test.each([
  [20, 1],
  [22, 0],
])("on the host, Node %i's check exits with %i", async (major, code) => {
  const node = join(await condaBin(`nodejs-${major}`, `nodejs=${major}`), 'node');
  expect(await attempt('sh', ['-c', nodeCheck(node)])).toMatchObject({ code, stderr: code ? /v20/ : '' });
});

test('a release is downloaded, checked against its SHASUMS256.txt and unpacked', async () => {
  const cwd = await mkdtemp(join(tmpdir(), 'slipway-node-'));
  const pack = `mkdir -p node-v24/bin; echo program >node-v24/bin/node; echo other >node-v24/bin/npm
    tar -czf good.tar.gz node-v24; tar -czf empty.tar.gz node-v24/bin/npm; cp good.tar.gz bad.tar.gz; echo >>bad.tar.gz
    sha256sum *.gz >SHASUMS256.txt; echo >>bad.tar.gz`;
  await command('sh', ['-ec', pack], { cwd });
  const server = createServer(({ url }, response) => {
    readFile(join(cwd, url)).then(
      (bytes) => response.end(bytes),
      () => response.writeHead(404).end(),
    );
  });
  onTestFinished(() => rm(cwd, { recursive: true }).then(() => void server.close()));
  const port = await listen(server);
  const read = (name) => readNode(`http://127.0.0.1:${port}/${name}.tar.gz`, join(cwd, 'cache'));
  expect(String(await read('good'))).toBe('program\n');
  await expect(read('bad')).rejects.toThrow(/SHA-256/);
  await expect(read('empty')).rejects.toThrow('no bin/node');
});
