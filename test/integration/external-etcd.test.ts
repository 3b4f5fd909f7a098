// The checks of an external etcd, against real members on loopback.
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hostOver } from '../../access/host/connect.ts';
import { localTransport } from '../../access/host/local.ts';
import { observeEtcd } from '../../activities/etcd/membership.ts';
import { checkExternalEtcd } from '../../activities/external-etcd/check.ts';
import { settingsWith } from '../fixtures/render.ts';
import { command } from '../lab/process.ts';
import { etcdBin } from '../lab/tools.ts';
import { makePki, newPeerUrl, startEtcd } from './control-plane.ts';
import { freePort } from './sandbox.ts';

const at = { host: hostOver(localTransport()) };
const pem = (name) => `-----BEGIN CERTIFICATE-----\n${name}\n-----END CERTIFICATE-----\n`;
let pki, one, other, dead;

beforeAll(async () => {
  pki = await makePki();
  [one, other] = await Promise.all(['one', 'other'].map(async (name) => startEtcd(pki, name, await newPeerUrl())));
  dead = `https://127.0.0.1:${await freePort()}`;
  const tls = [`--endpoints=${one.url}`, `--cacert=${pki.ca}`, `--cert=${pki.cert}`, `--key=${pki.key}`];
  const key = '/taken/configmaps/kube-system/kube-root-ca.crt';
  await command(join(await etcdBin(), 'etcdctl'), [...tls, 'put', key, `k8s ${pem('our CA')}`]);
});
afterAll(async () => {
  await Promise.all([at.host.close(), one.stop(), other.stop()]);
  await pki.remove();
});

function siteWith(fields = {}, prefix = '/registry', ca = 'our CA') {
  const external = { endpoints: [one.url], caFile: pki.ca, certFile: pki.cert, keyFile: pki.key, ...fields };
  const apiServer = { extraArgs: [{ name: 'etcd-prefix', value: prefix }] };
  return { settings: settingsWith('1.34.3', { etcd: { external }, apiServer }), ca: pem(ca) };
}

const verdict = (site, holding) =>
  checkExternalEtcd(at, site, holding).then(
    (warnings) => `passed with ${warnings.length}`,
    (failure) => failure.message,
  );

test.each([
  ['none', '/registry', 'our CA', /^passed with 0/],
  ['none', '/take', 'our CA', /^passed with 0/],
  ['none', '/taken', 'our CA', /already holds a Kubernetes cluster, under \/taken\//],
  ['some', '/registry', 'our CA', /holds nothing under \/registry\//],
  ['ours', '/taken', 'our CA', /^passed with 0/],
  ['ours', '/taken', 'their CA', /a cluster with another CA/],
])('expecting %s under %s, with %s', async (holding, prefix, ca, expected) => {
  expect(await verdict(siteWith({}, prefix, ca), holding)).toMatch(expected);
});

test('a dead endpoint stops a creation, and is only reported once the cluster runs', async () => {
  const site = siteWith({ endpoints: [dead, one.url] }, '/taken');
  expect(await verdict(site, 'none')).toContain(dead);
  expect(await verdict(site, 'some')).toBe('passed with 1');
  expect(await observeEtcd(at, site)).toMatchObject([
    { name: 'one', healthy: true, leader: true, external: true },
    { name: dead, healthy: false },
  ]);
});

test('faulty files and endpoints are named', async () => {
  const faults = [
    [{ endpoints: [one.url, other.url] }, /different etcd clusters/],
    [{ endpoints: [dead] }, /No endpoint of the external etcd answers/],
    [{ caFile: join(pki.dir, 'absent') }, /are missing: .*absent/],
    [{ caFile: pki.key }, /leaf.key is not a certificate/],
    [{ keyFile: join(pki.dir, 'ca.key') }, /ca.key is not the key of/],
    [{ certFile: undefined, keyFile: undefined }, /No endpoint of the external etcd answers/],
  ];
  for (const [fields, expected] of faults) {
    const site = siteWith();
    Object.assign(site.settings.kubeadm.etcd.external, fields);
    expect(await verdict(site, 'none')).toMatch(expected);
  }
});
