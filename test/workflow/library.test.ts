// The example in docs/library.md: against the built package, and against its source with fake hosts.
import { AsyncLocalStorage } from 'node:async_hooks';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { copyFile, mkdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { hostPool } from '../../access/pool.ts';
import * as library from '../../client/index.ts';
import { at, NEW, nodesIn, office, OLD, setting } from './rig.ts';

vi.mock('../../access/pool.ts');

const root = join(import.meta.dirname, '../..');
const [, example] = /```ts\n(.*?)```/s.exec(await readFile(join(root, 'docs/library.md'), 'utf8'));
const project = join(office.folder, 'project');
const installed = join(project, 'node_modules/slipway');
const run = (program: string, args: string[], options = {}) =>
  promisify(execFile)(program, args, { cwd: project, ...options }).catch((error) => {
    throw new Error(error.message + error.stdout);
  });
const tool = (name: string) => join(root, 'node_modules/.bin', name);

beforeAll(async () => {
  await mkdir(installed, { recursive: true });
  await copyFile(join(root, 'package.json'), join(installed, 'package.json'));
  await symlink(join(root, 'node_modules'), join(installed, 'node_modules'));
  const build = (script: string) => run(tool('tsx'), [script, join(installed, 'dist')], { cwd: root });
  await Promise.all(['scripts/build.ts', 'scripts/declarations.ts'].map(build));
});

test('the example type-checks against the built package, and reports a host that it cannot reach', async () => {
  await writeFile(join(project, 'example.mts'), example);
  const types = ['--types', 'node', '--typeRoots', join(root, 'node_modules/@types')];
  await run(tool('tsc'), ['--strict', '--module', 'nodenext', '--lib', 'es2023', ...types, 'example.mts']);

  const mute = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  onTestFinished(() => void mute.close());
  await once(mute, 'listening');
  const { operator } = setting();
  const entries = { cp1: { ssh: { host: '127.0.0.1', port: mute.address().port } } };
  const env = { ...operator.env, HOME: project, CLUSTER_FILE: await operator.write({ hosts: ['cp1'], entries }) };
  const { stdout, stderr } = await run(process.execPath, ['example.mjs'], { env });
  expect([stdout, stderr]).toEqual(['fake: 0 of 1 hosts answer\n', expect.stringMatching(/^\[SshAgent\]/m)]);
});

test('the package exports these values, and types that need no other package', async () => {
  const list = "console.log(Object.keys(await import('slipway')).join())";
  const { stdout } = await run(process.execPath, ['--input-type=module', '-e', list]);
  expect(stdout).toBe(
    'Failure,InvalidFile,adopt,forgetCluster,generateToken,init,installTemporal,mergedConfig,newBackupKey,openCluster,openFleet,render,runWorker,sealingKeys,statusOfAll,validate,verifyExport\n',
  );
  const code = (await readFile(join(installed, 'dist/index.d.ts'), 'utf8')).replace(/\/\*.*?\*\//gs, '');
  expect(code).not.toMatch(/\b(any|import(?!")|reference|ClusterClient|Site|Survey)\b/);
});

test('the built console serves its page and the known clusters, and stops cleanly', async () => {
  const { operator } = setting();
  const program = join(installed, 'dist/slipway.js');
  expect((await run(program, ['status', '--all'], { env: operator.env })).stdout).toContain('No cluster is known');
  const child = execFile(program, ['console', '--port=0', '-ojson'], { env: operator.env });
  onTestFinished(() => void child.kill());
  const { url, password } = JSON.parse((await once(child.stdout, 'data'))[0]);
  const headers = { authorization: `Basic ${btoa(`ana:${password}`)}` };
  expect(await (await fetch(`${url}console.js`, { headers })).text()).toContain('Hosts by phases');
  expect(await (await fetch(`${url}api/clusters`, { headers })).json()).toEqual([]);
  child.kill('SIGTERM');
  expect(await once(child, 'exit')).toEqual([0, null]);
});

test('the example creates a cluster, with its reason in the history', async () => {
  const { world, operator } = setting();
  vi.mocked(hostPool).mockReturnValue({ host: operator.line.host, close: async () => undefined });
  const file = await operator.write({ hosts: ['cp1'] });
  for (const [name, value] of Object.entries({ ...operator.env, CLUSTER_FILE: file })) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const source = join(office.folder, 'example.mts');
  await writeFile(source, example.replace("'slipway'", JSON.stringify(join(root, 'client/index.ts'))));
  await import(source);

  expect(nodesIn(world)).toEqual(at(OLD, ['cp1']));
  const cluster = await library.openCluster(file);
  expect(await cluster.history().finally(cluster.close)).toMatchObject([{ outcome: 'done', reason: 'Nightly run' }]);
});

test('it does what the command line does: a file, a backup, tokens, maintenance and an export', async () => {
  const { operator } = setting();
  vi.mocked(hostPool).mockReturnValue({ host: operator.line.host, close: async () => undefined });
  const path = (name) => join(office.folder, `library-${name}`);
  await writeFile(path('init.yaml'), library.init({ controlPlane: ['192.0.2.11'], kubernetesVersion: NEW }));
  expect(await library.validate(path('init.yaml'))).toEqual([]);
  expect(
    await library.render(path('init.yaml'), { nodeName: 'cp1', address: '192.0.2.11', out: path('out') }),
  ).toContain(path('out/etc/kubernetes/manifests/etcd.yaml'));

  await operator.apply({ hosts: ['cp1'] });
  const cluster = await library.openCluster(await operator.write({ hosts: ['cp1'] }), { env: operator.env });
  onTestFinished(cluster.close);
  const { recipient } = await library.newBackupKey();
  expect(await cluster.backup({ path: path('backup'), key: { recipient } })).toMatchObject({ version: OLD });
  const { token } = await cluster.tokens.create();
  expect((await cluster.tokens.list()).tokens).toMatchObject([{ token }]);
  expect(await cluster.describe('no', 'cp1')).toMatchObject({ kind: 'Node' });
  expect((await cluster.propose({ command: 'maintain', options: { reboot: true } })).summary).toContain('  reboot it');
  expect(library.verifyExport('export', await cluster.exportHistory()).ok).toBe(true);
  const keys = library.sealingKeys({ env: operator.env });
  expect(await library.sealingKeys({ env: { SLIPWAY_HOME: path('home') } }).import(await keys.export())).toEqual(
    await keys.list(),
  );
});

test("an operation leaves no async context enabled, as each would slow the program's every later promise", async () => {
  const [used, disabled] = (['run', 'disable'] as const).map((name) => vi.spyOn(AsyncLocalStorage.prototype, name));
  onTestFinished(() => [used, disabled].forEach((spy) => spy.mockRestore()));
  const { operator } = setting();
  vi.mocked(hostPool).mockReturnValue({ host: operator.line.host, close: async () => undefined });
  operator.line.after = () => operator.kill();
  await operator.apply({ hosts: ['cp1'] });
  const enabled = () => [...new Set(used.mock.contexts)].filter((each) => !disabled.mock.contexts.includes(each));
  // The one for activities' contexts serves the whole process.
  await expect.poll(() => enabled().length, { timeout: 30_000 }).toBe(1);
});
