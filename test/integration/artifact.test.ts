import { createHash } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { openArtifact } from '../../access/artifacts/artifact.ts';

const body = 'kubelet'.repeat(30_000);
const sha256 = createHash('sha256').update(body).digest('hex');
const FILE = '/1.34.3/amd64/kubelet';

let folder, server, routes, requests;
beforeEach(async () => {
  folder = fs.mkdtempSync(join(tmpdir(), 'slipway-artifact-'));
  requests = [];
  routes = { [FILE]: (res) => res.end(body), [`${FILE}.sha256`]: (res) => res.end(sha256) };
  server = createServer(({ url, headers }, res) => {
    const [path] = url.split('?');
    requests.push(path);
    (routes[path] ?? (() => res.writeHead(404).end()))(res, headers);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
});
afterEach(() => {
  server.close();
  fs.rmSync(folder, { recursive: true });
});

const open = (source, given) =>
  openArtifact({ source, checksums: given ? { '1.34.3/amd64': given } : {} }, '1.34.3', 'amd64', folder);
const get = (given) => open(`http://127.0.0.1:${server.address().port}/{version}/{arch}/kubelet?token=hush`, given);

test('a local file is hashed, checked, and hashed again once it changes', async () => {
  const source = join(folder, '{version}-{arch}');
  await expect(open(source)).rejects.toMatchObject({
    kind: 'refused',
    message: expect.stringContaining('1.34.3-amd64'),
  });
  fs.writeFileSync(join(folder, '1.34.3-amd64'), body);
  expect(await text((await open(source, sha256.toUpperCase())).open())).toBe(body);
  fs.appendFileSync(join(folder, '1.34.3-amd64'), '!');
  await expect(open(source, sha256)).rejects.toThrow(`checksum says ${sha256}`);
});

test('concurrent and later callers share one download', async () => {
  for (const artifact of [...(await Promise.all([get(), get(), get()])), await get()]) {
    expect(artifact.sha256).toBe(sha256);
    expect(await text(artifact.open())).toBe(body);
  }
  expect(requests).toEqual([`${FILE}.sha256`, FILE]);
});

test('a given checksum replaces the published one, and redirects are followed', async () => {
  routes['/cdn'] = routes[FILE];
  routes[FILE] = (res) => res.writeHead(302, { location: '/cdn' }).end();
  expect((await get(sha256)).sha256).toBe(sha256);
  expect(requests).toEqual([FILE, '/cdn']);
  await expect(get('0'.repeat(64))).rejects.toThrow('checksum says 000');
});

test('a published checksum may be a line of sha256sum', async () => {
  routes[`${FILE}.sha256`] = (res) => res.end(`${sha256.toUpperCase()}  kubelet\r\n`);
  expect((await get()).sha256).toBe(sha256);
});

const cut = (res) => res.writeHead(200, { 'content-length': body.length }).write('kube', () => res.destroy());
test.each([
  ['cut download', FILE, cut, 'transient', 'failed'],
  ['corrupt download', FILE, (res) => res.end('other'), 'refused', 'SHA-256'],
  ['busy server', FILE, (res) => res.writeHead(503).end(), 'transient', 'HTTP 503'],
  ['missing release', FILE, undefined, 'refused', 'HTTP 404'],
  ['missing checksum', `${FILE}.sha256`, undefined, 'refused', 'HTTP 404'],
  ['page in place of a checksum', `${FILE}.sha256`, (res) => res.end('<html>'), 'refused', 'does not hold'],
])('a %s is named and never used, and a retry works', async (_name, path, route, kind, cause) => {
  const good = routes[path];
  routes[path] = route;
  const failure = await get().catch((error) => error);
  expect(failure).toMatchObject({ kind, message: expect.stringContaining(cause) });
  expect(JSON.stringify(failure)).not.toContain('hush');
  expect(fs.readdirSync(folder).filter((name) => kind === 'refused' || !name.endsWith('.partial'))).toEqual([]);
  routes[path] = good;
  expect((await get()).sha256).toBe(sha256);
});

test('a damaged cache is filled again, and the leftovers of a killed download go', async () => {
  await get();
  fs.writeFileSync(join(folder, sha256), 'rot');
  fs.writeFileSync(join(folder, 'old.partial'), '');
  fs.utimesSync(join(folder, 'old.partial'), 0, 0);
  expect(await text((await get()).open())).toBe(body);
  expect(fs.readdirSync(folder)).not.toContain('old.partial');
});

test('a password in the URL is refused and not repeated', async () => {
  await expect(open(`http://me:hush@127.0.0.1:${server.address().port}/`)).rejects.toThrow(/^(?!.*hush).*password/);
  expect(requests).toEqual([]);
});

/** Serves at most `most` bytes of what is asked for, and then hangs up. */
const ranged = (offsets, most) => (res, headers) => {
  const from = Number(/\d+/.exec(headers.range ?? '0')[0]);
  offsets.push(from);
  res.writeHead(from > 0 ? 206 : 200, { 'content-length': body.length - from });
  if (body.length - from <= most) res.end(body.slice(from));
  else res.write(body.slice(from, from + most), () => setTimeout(() => res.destroy(), 50));
};

test('a download that keeps breaking goes on from where it stopped', async () => {
  const offsets = [];
  routes[FILE] = ranged(offsets, 80_000);
  expect(await text((await get()).open())).toBe(body);
  expect(offsets).toEqual([0, 80_000, 160_000]);
});

test.each([
  ['is resumed', body.slice(0, 1000), [1000]],
  ['is fetched again if it is corrupt', 'x'.repeat(1000), [1000, 0]],
])('what a killed download left %s', async (_name, left, expected) => {
  const offsets = [];
  routes[FILE] = ranged(offsets, Infinity);
  fs.writeFileSync(join(folder, `${sha256}.99999999.id.partial`), left);
  expect(await text((await get()).open())).toBe(body);
  expect(offsets).toEqual(expected);
});

test("checksums are found where containerd's and runc's releases have them", async () => {
  routes['/containerd.tar.gz'] = routes['/runc.amd64'] = routes[FILE];
  routes['/containerd.tar.gz.sha256sum'] = (res) => res.end(`${sha256}  containerd.tar.gz\n`);
  routes['/runc.sha256sum'] = (res) =>
    res.end(
      `-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n${'0'.repeat(64)}  runc.arm64\n${sha256}  runc.amd64\n`,
    );
  for (const name of ['containerd.tar.gz', 'runc.{arch}']) {
    expect((await open(`http://127.0.0.1:${server.address().port}/${name}`)).sha256).toBe(sha256);
  }
});

test('a file with checksums of other releases only is refused', async () => {
  const artifact = { source: process.execPath, checksums: { '1.33.4/amd64': '0'.repeat(64) } };
  await expect(openArtifact(artifact, '1.34.3', 'amd64', folder)).rejects.toThrow(
    'No checksum is given for 1.34.3/amd64',
  );
});
