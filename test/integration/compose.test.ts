// docker-compose.yml without a Docker engine: Compose reads it, and its command lines run in a network namespace.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp, mkdir, mkdtemp, readFile, rm, stat, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { DYNAMIC_SETTINGS } from '../../workers/server/dev-server.ts';
import { eventually } from '../harness/eventually.ts';
import { root } from '../harness/program.ts';
import { startTlsTemporal } from '../harness/tls-temporal.ts';
import { attempt, command, outcomeOf } from '../lab/process.ts';
import { condaBin, temporalBin } from '../lab/tools.ts';

const folder = await mkdtemp(join(tmpdir(), 'slipway-compose-'));
const [app, clusters, home] = ['app', 'clusters', 'home'].map((name) => join(folder, name));
const SETTINGS = {
  POSTGRES_PASSWORD: 'database0password',
  SLIPWAY_CONSOLE_PASSWORD: 'console-password-of-this-test',
  SLIPWAY_CLUSTERS: clusters,
};
const cleanups = [() => rm(folder, { recursive: true, force: true })];
let compose, services, configs;

const config = (env) => attempt(compose, ['--env-file', '/dev/null', 'config', '--format', 'json'], { cwd: root, env });

beforeAll(async () => {
  compose = join(await condaBin('docker-compose'), 'docker-compose');
  const { code, stdout, stderr } = await config(SETTINGS);
  expect([code, stderr]).toEqual([0, '']);
  ({ services, configs } = JSON.parse(stdout));
});
afterAll(async () => {
  while (cleanups.length > 0) await cleanups.pop()();
});

test.each(Object.keys(SETTINGS))('%s has no default', async (name) => {
  const { code, stderr } = await config({ ...SETTINGS, [name]: '' });
  expect([code === 0, stderr]).toEqual([false, expect.stringContaining(name)]);
});

test('every port is on loopback, every image has a version, and what is written is on named volumes', () => {
  const all = Object.values(services);
  const ports = all.flatMap(({ ports = [] }) => ports.map(({ host_ip, published }) => `${host_ip}:${published}`));
  expect(ports.sort()).toEqual([7233, 7480, 8233, 9464].map((port) => `127.0.0.1:${port}`));
  expect(all.filter(({ image, build }) => !build && !/:\d/.test(image))).toEqual([]);
  const written = all.flatMap(({ volumes = [] }) => volumes.filter(({ read_only }) => !read_only));
  expect(new Set(written.map(({ type, source }) => `${type} ${source}`))).toEqual(
    new Set(['volume database', 'volume home']),
  );
  const dynamic = Object.entries(parse(configs.dynamic.content)).map(([name, [{ value }]]) => [name, value]);
  expect(DYNAMIC_SETTINGS).toMatchObject(Object.fromEntries(dynamic));
});

/** As the Dockerfile does, from the files that .dockerignore lets through. */
async function buildImage(): Promise<string> {
  for (const name of (await readFile(join(root, '.dockerignore'), 'utf8')).match(/(?<=^!).+/gm)) {
    await cp(join(root, name), join(app, name), { recursive: true });
  }
  await symlink(join(root, 'node_modules'), join(app, 'node_modules'));
  await command('npm', ['run', 'build'], { cwd: app });
  return join(app, /ln -s \/app\/(\S+)/.exec(await readFile(join(root, 'Dockerfile'), 'utf8'))[1]);
}

/** It has no way out, and its second address stands for the container's. */
async function newNetwork() {
  const script = 'ip link set lo up && ip address add 10.77.0.1/32 dev lo && echo ready && cat';
  const holder = spawn('unshare', ['--net', 'sh', '-c', script], { stdio: ['pipe', 'pipe', 'inherit'] });
  cleanups.push(() => holder.stdin.end());
  expect(String(await Promise.race([once(holder.stdout, 'data'), once(holder, 'exit')]))).toBe('ready\n');
  return (program, args, options = {}) => {
    const child = spawn('nsenter', ['--target', String(holder.pid), '--net', program, ...args], options);
    cleanups.push(() => child.kill('SIGKILL'));
    return child;
  };
}

test("the file's own commands make the namespace, and run the worker and the console until they are stopped", async () => {
  const enter = await newNetwork();
  const [program, temporal] = await Promise.all([buildImage(), startTlsTemporal({ lab: { spawn: enter } })]);
  cleanups.push(() => temporal.stop());
  await mkdir(clusters);
  const PATH = `${dirname(await temporalBin())}:${process.env.PATH}`;
  function start(service, argv = [...(services[service].entrypoint ?? [program]), ...services[service].command]) {
    const own = { PATH, HOME: folder, SLIPWAY_HOME: home, TEMPORAL_ADDRESS: temporal.plainAddress };
    const [first, ...args] = argv.map((word) => word.replaceAll('$$', '$'));
    const child = enter(first, args, { cwd: clusters, env: { ...services[service].environment, ...own } });
    return { child, ended: outcomeOf(child) };
  }
  const run = (...argv) => start('worker', argv).ended;
  const get = (service, page, ...flags) =>
    run('curl', '-qs', '-w', ' %{http_code}', ...flags, `10.77.0.1:${services[service].ports[0].target}${page}`);

  expect(await start('namespace').ended).toMatchObject({ code: 0 });
  await run(program, ...'init --control-plane 10.77.0.1 --kubernetes-version v1.34.3 --out cluster.yaml'.split(' '));
  expect(await start('worker').ended).toMatchObject({ code: 2, stderr: expect.stringContaining('keys create') });
  const { keys } = JSON.parse((await run(program, 'keys', 'create', '-o', 'json')).stdout);
  const healthCheck = services.worker.healthcheck.test.slice(1);
  expect(await run(...healthCheck)).toMatchObject({ code: 1 });

  const [worker, console] = [start('worker'), start('console')];
  await eventually(async () => expect(await run(...healthCheck)).toMatchObject({ code: 0 }));
  expect((await get('worker', '/metrics')).stdout).toContain('\nslipway_worker_healthy 1\n');
  expect(await start('worker').ended).toMatchObject({ code: 2, stderr: expect.stringContaining('--listen') });
  const published = ['--header', `Host: 127.0.0.1:${services.console.ports[0].published}`];
  await eventually(async () => expect((await get('console', '/', ...published)).stdout).toMatch(/ 401$/));
  const signedIn = await get('console', '/', ...published, '--user', `ada:${SETTINGS.SLIPWAY_CONSOLE_PASSWORD}`);
  expect(signedIn.stdout).toMatch(/<html[^]* 200$/);

  const exported = (await run(program, 'keys', 'export')).stdout;
  const teammate = { env: { SLIPWAY_HOME: join(folder, 'teammate') }, input: exported };
  expect(await command(program, ['keys', 'import', '-'], teammate)).toContain(keys[0].id);
  expect((await stat(join(teammate.env.SLIPWAY_HOME, 'keyring.json'))).mode & 0o777).toBe(0o600);

  for (const { child } of [worker, console]) child.kill('SIGTERM');
  const [{ code, stderr }, served] = await Promise.all([worker.ended, console.ended]);
  const log = stderr.match(/.+/g).map((line) => JSON.parse(line));
  expect([code, log.at(-1).message]).toEqual([0, 'stopped']);
  expect(log).toContainEqual(expect.objectContaining({ format: 1, message: 'serving', key: keys[0].id }));
  expect(stderr).not.toContain(JSON.parse(exported).keys[0].secret);
  expect(served.stdout + served.stderr).not.toContain(SETTINGS.SLIPWAY_CONSOLE_PASSWORD);
});
