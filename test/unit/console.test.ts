// The console's server, its cache and the list of known clusters, on what needs no Temporal.
import fc from 'fast-check';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { forget, givenClusters, knownClusters, remember } from '../../client/known.ts';
import { overviews } from '../../client/overview.ts';
import { Cached } from '../../console/cached.ts';
import { denialOf } from '../../console/guard.ts';
import { passwordOf } from '../../console/password.ts';
import { ROUTES } from '../../console/routes.ts';
import { startConsole } from '../../console/server.ts';
import { phasesOf, rowsOf } from '../../console/web/layout.ts';
import { Line } from '../fakes/line.ts';
import { World } from '../fakes/world.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-console-'));
const newEnv = () => ({ SLIPWAY_HOME: mkdtempSync(join(folder, 'home-')) });
const password = 'correct:horse battery ß';
const basic = (secret: string) => `Basic ${Buffer.from(`ana:${secret}`).toString('base64')}`;

function write(name: string, content: string): string {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}
const fileOf = (name: string, path = `${name}.yaml`) =>
  write(
    path,
    `{apiVersion: slipway/v1, kind: Cluster, name: ${name}, hosts: [{address: 192.0.2.11, role: control-plane}]}
---
{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.34.3, networking: {podSubnet: 10.244.0.0/16}}`,
  );

const world = new World();
world.add('cp1');
const hosts = vi.fn(new Line(world).host);
const served = await startConsole({ files: [fileOf('prod')], port: 0, password, client: { env: newEnv(), hosts } });
afterAll(async () => {
  await served.close();
  rmSync(folder, { recursive: true });
});

function ask(route: string, headers = {}, body?: string) {
  const [method, path] = route.split(' ');
  return new Promise((resolve, reject) => {
    request(served.url, { method, path, headers }, async (response) =>
      resolve({ status: response.statusCode, headers: response.headers, body: await text(response) }),
    )
      .on('error', reject)
      .end(body);
  });
}
const authorization = basic(password);

describe.each(['GET /', 'GET /console.js', 'GET /console.css', 'GET /icon.svg', 'GET /x', ...ROUTES.keys()])(
  '%s',
  (route) => {
    test('is refused without the password', async () => {
      for (const headers of [{}, { authorization: basic('') }, { authorization: basic(`${password}!`) }]) {
        expect(await ask(route, headers)).toMatchObject({ status: 401, body: expect.stringMatching(/^Sign in/) });
      }
    });

    test('is refused from another origin or under another name, even with the password', async () => {
      const origins = ['null', 'http://127.0.0.1:1', 'https://example.com'].map((origin) => ({ origin }));
      const sites = ['cross-site', 'same-site'].map((site) => ({ 'sec-fetch-site': site }));
      const names = ['example.com', 'localhost.example.com', 'example.com:127.0.0.1'].map((host) => ({ host }));
      for (const headers of [...origins, ...sites, ...names]) {
        expect((await ask(route, { authorization, ...headers })).status, JSON.stringify(headers)).toBe(403);
      }
    });
  },
);

test('the page comes with a strict policy, also through a tunnel on another port', async () => {
  const { status, headers } = await ask('GET /', { authorization, host: 'localhost:9', origin: 'http://localhost:9' });
  expect([status, headers['content-security-policy']]).toEqual([200, expect.stringMatching(/^default-src 'none'/)]);
  expect(headers['content-security-policy']).not.toMatch(/unsafe|\*|http/);
});

test('no other text passes for the password', () => {
  const passes = (secret: string) => !denialOf({ host: 'localhost', authorization: basic(secret) }, password);
  const near = fc.tuple(fc.nat(password.length), fc.string()).map(([end, more]) => password.slice(0, end) + more);
  fc.assert(
    fc.property(near, (secret) => passes(secret) === (secret.trim() === password)),
    { seed: 1 },
  );
});

test.each([
  ['text/plain', '{"operation":"x","command":"cancel"}', 'application/json'],
  ['application/json', '{', 'not JSON'],
  ['application/json', '{"operation":"x","command":"reset"}', 'Invalid'],
  ['application/json', '{"operation":"x","command":"skip","hosts":[]}', 'hosts'],
  ['application/json', '{"operation":"x","command":"cancel"}', 'no longer open'],
])('a button sent as %s %s is refused', async (type, body, why) => {
  const answer = await ask('POST /api/steer?cluster=prod', { authorization, 'content-type': type }, body);
  expect(answer).toMatchObject({ status: 400, body: expect.stringContaining(why) });
});

test('many tabs cause no more reading of the hosts than one', async () => {
  const health = async () => JSON.parse((await ask('GET /api/clusters', { authorization })).body)[0].overview?.health;
  await expect.poll(health, { timeout: 30_000 }).toBe('absent');
  const reads = hosts.mock.calls.length;
  await Promise.all(Array.from({ length: 20 }, health));
  expect(reads).toBeGreaterThan(0);
  expect(hosts).toHaveBeenCalledTimes(reads);
});

test('a reading that expires while it is taken is taken again', async () => {
  let count = 0;
  const cached = new Cached(1e9, async () => ++count);
  const first = Promise.all([cached.fresh(), cached.fresh()]);
  cached.expire();
  expect([await first, await cached.fresh(), await cached.fresh()]).toEqual([[1, 1], 2, 2]);
});

test('the password is never a default, a short one or an empty one', async () => {
  const of = (sources) => passwordOf({ env: {}, required: false, ...sources });
  expect((await of({})).password).not.toBe((await of({})).password);
  expect(await of({ file: write('password', `\uFEFF${password}\r\n`) })).toEqual({ password, made: false });
  await expect(of({ required: true })).rejects.toThrow('of your own');
  await expect(of({ file: join(folder, 'absent') })).rejects.toThrow('cannot be read');
  for (const value of ['', 'short'])
    await expect(of({ env: { SLIPWAY_CONSOLE_PASSWORD: value } })).rejects.toThrow('16');
});

describe('the known clusters', () => {
  test('keep every concurrent entry, and the latest file of a name', async () => {
    const env = newEnv();
    await Promise.all(['c', 'a', 'b'].map((name) => remember(env, name, fileOf(name))));
    await remember(env, 'a', fileOf('a', 'moved.yaml'));
    await remember(env, 'piped', '/dev/stdin');
    await forget(env, 'b');
    const clusters = [
      { name: 'a', file: join(folder, 'moved.yaml') },
      { name: 'c', file: join(folder, 'c.yaml') },
    ];
    expect(JSON.parse(readFileSync(join(env.SLIPWAY_HOME, 'clusters.json'), 'utf8'))).toEqual({ format: 1, clusters });
    await expect(forget(env, 'b')).rejects.toThrow('No known cluster');
  });

  test("leave a newer release's list as it is", async () => {
    const env = newEnv();
    writeFileSync(join(env.SLIPWAY_HOME, 'clusters.json'), '{"format":2}');
    await expect(remember(env, 'a', fileOf('a'))).rejects.toThrow('newer Slipway');
    await expect(knownClusters(env)).rejects.toThrow('newer Slipway');
  });

  test('refuse two given files of one cluster', async () => {
    await expect(givenClusters([fileOf('a'), fileOf('a', 'twin.yaml')])).rejects.toThrow('both describe cluster a');
  });

  test('show a missing or reused file as unknown, beside the others', async () => {
    const files = { gone: join(folder, 'gone.yaml'), old: fileOf('new'), prod: fileOf('prod') };
    const known = Object.entries(files).map(([name, file]) => ({ name, file }));
    expect(await overviews(known, { env: newEnv(), hosts: new Line(world).host })).toMatchObject([
      { health: 'unknown', problems: [{ remedy: expect.stringContaining('--forget gone') }] },
      { health: 'unknown', problems: [{ name: 'OtherCluster' }] },
      { health: 'absent', problems: [] },
    ]);
  });
});

test('the grid puts failures first, then the running hosts of a large fleet, and keeps the order of phases', () => {
  const step = (host: string, phase: string, state = 'done') => ({ host, phase, state });
  const steps = [step('a', 'stage'), step('a', 'join'), step('b', 'stage'), step('b', 'etcd', 'running')];
  steps.push(step('c', 'stage', 'parked'));
  const order = (few: number) => rowsOf(steps, [{ address: 'idle' }], few).map(({ host }) => host);
  expect([order(9).join(), order(2).join()]).toEqual(['c,idle,a,b', 'c,b,a,idle']);
  expect(phasesOf(rowsOf(steps, [], 9))).toEqual(['stage', 'etcd', 'join']);
});
