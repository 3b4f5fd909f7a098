// Bundles, gathered from a real registry with TLS and a password.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { Agent, request } from 'undici';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openBundle } from '../../access/artifacts/bundle.ts';
import { openProgram } from '../../access/artifacts/programs.ts';
import { pullImage } from '../../access/artifacts/registry.ts';
import { bundleArtifacts } from '../../client/artifacts.ts';
import { candidate } from '../fixtures/candidate.ts';
import { eventually } from '../harness/eventually.ts';
import { REGISTRY_USER, registryFiles } from '../harness/registry.ts';
import { command } from '../lab/process.ts';
import { freePort, listen } from './sandbox.ts';

const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
const LIST = 'application/vnd.oci.image.index.v1+json';
const digestOf = (content: string) => `sha256:${createHash('sha256').update(content).digest('hex')}`;
const described = (mediaType: string, content: string) => ({
  mediaType,
  digest: digestOf(content),
  size: content.length,
});

/** One layer for each architecture. */
const images = ['amd64', 'arm64'].map((architecture) => {
  const platform = { os: 'linux', architecture };
  const [config, layer] = [JSON.stringify(platform), `layer for ${architecture}`];
  const manifest = JSON.stringify({
    schemaVersion: 2,
    mediaType: MANIFEST,
    config: described('application/vnd.oci.image.config.v1+json', config),
    layers: [described('application/vnd.oci.image.layer.v1.tar', layer)],
  });
  return { platform, config, layer, manifest };
});
const list = JSON.stringify({
  schemaVersion: 2,
  mediaType: LIST,
  manifests: images.map(({ manifest, platform }) => ({ ...described(MANIFEST, manifest), platform })),
});

let folder, server, registry, name;
beforeAll(async () => {
  folder = fs.mkdtempSync(join(tmpdir(), 'slipway-bundle-'));
  const port = await freePort();
  const { config, caFile, password } = await registryFiles(folder, 'localhost', port);
  server = spawn('docker-registry', ['serve', config], { stdio: 'ignore' });
  name = `127.0.0.1:${port}`;
  fs.writeFileSync(join(folder, 'password'), password);
  fs.writeFileSync(join(folder, 'kubelet'), 'the kubelet');
  const ca = fs.readFileSync(caFile, 'utf8');
  registry = {
    name,
    mirrors: [],
    ca,
    login: { username: REGISTRY_USER, password: { file: join(folder, 'password') } },
  };

  const dispatcher = new Agent({ connect: { ca } });
  const send = async (method, url, body?, type = 'application/octet-stream') => {
    const headers = { authorization: `Basic ${btoa(`${REGISTRY_USER}:${password}`)}`, 'content-type': type };
    const answer = await request(url, { method, body, headers, dispatcher });
    expect(answer.statusCode, await answer.body.text()).toBeLessThan(300);
    return answer.headers.location;
  };
  await eventually(() => send('GET', `https://${name}/v2/`), { everyMs: 50 });
  const root = `https://${name}/v2/k8s/pause`;
  for (const { config, layer, manifest, platform } of images) {
    for (const blob of [config, layer]) {
      await send('PUT', `${await send('POST', `${root}/blobs/uploads/`)}&digest=${digestOf(blob)}`, blob);
    }
    await send('PUT', `${root}/manifests/${platform.architecture}`, manifest, MANIFEST);
  }
  await send('PUT', `${root}/manifests/3.10.1`, list, LIST);
  await dispatcher.close();
});
afterAll(() => {
  server.kill();
  fs.rmSync(folder, { recursive: true });
});

const pull = async (image, arch, registries = [registry]) =>
  buffer((await pullImage(image, arch, fs.mkdtempSync(join(folder, 'cache')), { registries }))());
const member = (archive, path) => command('tar', ['-xO', path], { input: archive });

test('an image comes for the wanted platform, and one that is named by digest keeps that digest', async () => {
  const archive = await pull(`${name}/k8s/pause:3.10.1@${digestOf(list)}`, 'arm64');
  expect(JSON.parse(await member(archive, 'index.json')).manifests).toMatchObject([
    { ...described(LIST, list), annotations: { 'io.containerd.image.name': `${name}/k8s/pause@${digestOf(list)}` } },
  ]);
  expect(archive.includes('layer for arm64')).toBe(true);
  expect(archive.includes('layer for amd64')).toBe(false);
});

test.each([
  ['another architecture', 'amd64', {}, 'not built for linux/arm64'],
  ['an unknown tag', 'none', {}, 'HTTP 404'],
  ['a missing login', '3.10.1', { login: undefined }, 'HTTP 401'],
  ['an unknown CA', '3.10.1', { ca: undefined }, 'certificate'],
])('%s is named', async (_name, tag, changes, cause) => {
  await expect(pull(`${name}/k8s/pause:${tag}`, 'arm64', [{ ...registry, ...changes }])).rejects.toThrow(cause);
});

test('a token is fetched with the login and kept from the store that blobs are redirected to', async () => {
  const [{ manifest, config, layer }] = images;
  let corrupt = false;
  const store = createServer(({ url, headers }, res) => {
    if (headers.authorization) return res.writeHead(400).end();
    res.end(url.endsWith(digestOf(config)) ? config : corrupt ? 'other' : layer);
  });
  const front = createServer(({ url, headers }, res) => {
    if (url === '/token?service=test&scope=repository%3Aapp%3Apull' && headers.authorization?.startsWith('Basic '))
      return res.end('{"access_token":"granted"}');
    if (headers.authorization !== 'Bearer granted')
      return res
        .writeHead(401, { 'www-authenticate': `Bearer realm="http://${headers.host}/token",service="test"` })
        .end();
    if (url.includes('/manifests/')) return res.writeHead(200, { 'content-type': MANIFEST }).end(manifest);
    res.writeHead(307, { location: `http://127.0.0.1:${storePort}${url}` }).end();
  });
  const [storePort, port] = [await listen(store), await listen(front)];
  const registries = [{ ...registry, name: `127.0.0.1:${port}`, plainHttp: true }];
  try {
    expect((await pull(`127.0.0.1:${port}/app:1`, 'amd64', registries)).includes(layer)).toBe(true);
    corrupt = true;
    await expect(pull(`127.0.0.1:${port}/app:1`, 'amd64', registries)).rejects.toThrow('checksum says');
  } finally {
    for (const each of [store, front]) each.close();
  }
});

test('a bundle is a checksummed tar file that serves its parts, unless it is damaged, cut off or newer', async () => {
  const { settings, spec } = candidate({
    settings: { kubeletArtifact: { source: join(folder, 'kubelet'), checksums: {} } },
  });
  // Every image is the one that the registry has, by way of a mirror that answers for it.
  const mirror = createServer(({ url }, res) => {
    const [{ manifest, config, layer }] = images;
    res.writeHead(200, { 'content-type': MANIFEST });
    res.end([config, layer].find((blob) => url.includes(digestOf(blob))) ?? manifest);
  });
  settings.kubeadm.imageRepository = `${name}/k8s`;
  settings.registries = [{ ...registry, mirrors: [`http://127.0.0.1:${await listen(mirror)}/v2`] }];
  const path = join(folder, 'bundle.tar');
  const options = { path, cache: join(folder, 'downloads'), progress() {} };
  const cluster = { settings, hosts: [spec], upgradePath: [] };
  await bundleArtifacts(cluster, { archs: ['amd64'], from: '1.32.3' }, options).finally(() => mirror.close());
  await command('sha256sum', ['-c', 'bundle.tar.sha256'], { cwd: folder });
  const whole = fs.readFileSync(path);
  expect(JSON.parse(await member(whole, 'bundle.json')).format).toBe(1);

  const kubelet = (version, arch = 'amd64') =>
    openProgram({ ...settings, version, artifacts: { bundle: path } }, 'kubelet', arch, folder);
  expect(await text((await kubelet('1.33.4')).open(4))).toBe('kubelet');
  const bundle = await openBundle(path);
  const last = await bundle.open(bundle.find({ kind: 'image', name: `${name}/k8s/pause:3.10.1`, arch: 'amd64' }));
  expect(await member(await buffer(last.open()), 'index.json')).toContain('pause:3.10.1');
  await expect(kubelet('1.34.3', 'arm64')).rejects.toThrow('lacks kubelet 1.34.3 for arm64');

  const edited = (from, to) => Buffer.from(whole.toString('latin1').replace(from, to), 'latin1');
  for (const [content, cause] of [
    [edited('the kubelet', 'THE kubelet'), 'is damaged'],
    [whole.subarray(0, -2000), 'is cut off'],
    [edited('"format": 1', '"format": 2'), 'newer Slipway'],
    ['', 'is not a bundle'],
  ]) {
    fs.writeFileSync(path, content);
    await expect(kubelet('1.34.3')).rejects.toMatchObject({ kind: 'refused', message: expect.stringContaining(cause) });
  }
});
