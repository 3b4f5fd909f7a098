import { join } from 'node:path';
import { expect } from 'vitest';
import { clientIdentity } from '../../render/pki/certificates.ts';
import { createAuthority, issue } from '../../render/pki/x509.ts';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { apiServerVersion, containerIds, fileDigest, onEach, PKI, remains } from '../harness/hosts.ts';
import type { Trial } from '../harness/trial.ts';
import type { LabHost } from '../lab/index.ts';

// The third host runs etcd, and is not in the cluster file.
const test = chain('external-etcd', { version: '1.33.4', controlPlane: 2, workers: 1 });

const DAY = 24 * 3600;
const FILES = {
  caFile: `${PKI}/etcd/ca.crt`,
  certFile: `${PKI}/apiserver-etcd-client.crt`,
  keyFile: `${PKI}/apiserver-etcd-client.key`,
};
let client: Record<string, string>;

const urlsOf = (trial: Trial) => [2379, 12379].map((port) => `https://${trial.host(3).address}:${port}`);
const writeFile = (trial: Trial) =>
  trial.writeFile({ configuration: { etcd: { local: undefined, external: { endpoints: urlsOf(trial), ...FILES } } } });
const refusal = (trial: Trial, ...args: string[]) => trial.operator.start(...args).exits(2);
const etcdctl = (trial: Trial, args: string) =>
  trial.host(3).sh(`cd /srv/etcd; etcdctl --endpoints ${urlsOf(trial)[0]} --cacert ca --cert cert --key key ${args}`);

async function put(host: LabHost, files: Record<string, string>) {
  for (const [path, content] of Object.entries(files)) await host.sh(`install -Dm600 /dev/stdin ${path}`, content);
}

async function startEtcd(trial: Trial) {
  const host = trial.host(3);
  const ca = await createAuthority('external-etcd', 'ECDSA-P256', DAY);
  const identity = { ...clientIdentity('etcd'), ips: [host.address], usages: ['server', 'client'] };
  const [server, pair] = await Promise.all(
    [identity, clientIdentity('api')].map((who) => issue(who, 'ECDSA-P256', ca, DAY)),
  );
  client = { [FILES.caFile]: ca.cert, [FILES.certFile]: pair.cert, [FILES.keyFile]: pair.key };
  await put(host, { '/srv/etcd/ca': ca.cert, '/srv/etcd/cert': server.cert, '/srv/etcd/key': server.key });
  const urls = urlsOf(trial).join();
  await host.sh(
    `systemd-run --unit=outside-etcd --working-directory=/srv/etcd etcd --name outside --data-dir data \\
      --listen-client-urls ${urls} --advertise-client-urls ${urls} \\
      --client-cert-auth --trusted-ca-file ca --cert-file cert --key-file key`,
  );
  await eventually(() => etcdctl(trial, 'put /other-tenant untouched'), { seconds: 30 });
}

test('missing client files and an external CA are refused before any change', async (trial) => {
  trial.workers = [];
  await startEtcd(trial);
  await writeFile(trial);
  await put(trial.host(1), { ...client, [`${PKI}/ca.crt`]: client[FILES.caFile] });
  const before = await onEach(trial.hosts, fileDigest);
  const output = await refusal(trial, 'apply', '--yes');
  expect(output).toContain(`${PKI}/ca.crt is there without its key`);
  expect(output).toContain(`are missing: ${FILES.caFile}`);
  expect(await onEach(trial.hosts, fileDigest)).toEqual(before);
  await trial.host(1).sh(`rm ${PKI}/ca.crt`);
  await put(trial.host(2), client);
});

test('a cluster is created on it, with no etcd and no etcd CA of its own', async (trial) => {
  await trial.operator.run('apply', '--yes');
  await trial.logIn();
  await trial.kubectl('create', 'configmap', 'kept', '--from-literal=since=1.33');
  expect(await etcdctl(trial, 'get /registry/configmaps/default/kept --keys-only')).toContain('kept');
  for (const host of trial.hosts) {
    expect(await containerIds(host, 'etcd')).toEqual([]);
    expect(await host.sh(`ls ${PKI}/etcd`)).toBe('ca.crt\n');
  }
  expect(await trial.operator.run('status')).toContain('1 of 1 voters healthy');
  expect(await trial.operator.run('certs', 'check')).toContain('external-etcd-client');
});

test('an upgrade keeps the data, and leaves nothing to do', async (trial) => {
  trial.version = '1.34.3';
  await writeFile(trial);
  await trial.operator.run('apply', '--yes');
  expect(await onEach(trial.hosts, apiServerVersion)).toEqual({ n1: '1.34.3', n2: '1.34.3' });
  expect((await trial.get('configmap', 'kept')).data).toEqual({ since: '1.33' });
  await trial.operator.run('plan', '--exit-code');
});

test('it is backed up, but neither restored nor moved to a local etcd', async (trial) => {
  const [path, key] = ['cluster.backup', 'backup.key'].map((name) => join(trial.lab.dir, name));
  await trial.operator.run('backup', '--new-key', key);
  await trial.operator.run('backup', '--out', path, '--key', key);
  expect(await refusal(trial, 'restore', path, '--key', key, '--yes')).toContain('etcdutl snapshot restore');
  await trial.writeFile();
  expect(await refusal(trial, 'plan')).toContain('etcd is "external" on the cluster and cannot change');
  await writeFile(trial);
});

test('remove and reset leave the client files and etcd as they were', async (trial) => {
  await trial.operator.run('remove', 'n2', '--yes');
  await trial.operator.run('reset', '--yes');
  for (const host of trial.hosts) {
    expect((await remains(host)).sort()).toEqual(Object.keys(client).sort());
    for (const [path, content] of Object.entries(client)) expect(await host.sh(`cat ${path}`)).toBe(content);
  }
  expect(await etcdctl(trial, 'member list')).toMatch(/^\w+, started, outside, .*\n$/);
  expect(await etcdctl(trial, 'get /other-tenant')).toContain('untouched');
});

test("a new cluster is refused on the former one's data", async (trial) => {
  expect(await refusal(trial, 'apply', '--yes')).toContain('already holds a Kubernetes cluster');
});
