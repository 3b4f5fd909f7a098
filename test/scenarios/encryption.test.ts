import { join } from 'node:path';
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { etcdctl, onEach, PKI } from '../harness/hosts.ts';
import { tracesOf } from '../harness/secrets.ts';
import type { Trial } from '../harness/trial.ts';
import type { LabHost } from '../lab/index.ts';

const test = chain('encryption', { version: '1.34.3', controlPlane: 2, workers: 0 });
const encrypted = { cluster: { encryptSecrets: true } };
const plain = { cluster: { encryptSecrets: false } };
const CONFIG = `${PKI}/encryption.yaml`;

const valueOf = (name: string) => `the-value-of-${name}`;
const store = (trial: Trial, kind: string, name: string) =>
  trial.kubectl('create', ...kind.split(' '), name, `--from-literal=value=${valueOf(name)}`);
const read = async (trial: Trial, name: string) => atob((await trial.get('secret', name)).data.value);
const stored = (host: LabHost, name: string) =>
  etcdctl(host, `get /registry/secrets/default/${name} --print-value-only`);

/** On how many hosts a value is somewhere in etcd's database or write-ahead log. */
async function copiesOf(trial: Trial, name: string): Promise<number> {
  const found = await onEach(trial.hosts, (host) => host.sh(`grep -rlaF ${valueOf(name)} /var/lib/etcd || [ $? = 1 ]`));
  return Object.values(found).filter(Boolean).length;
}

async function expectHidden(trial: Trial, name: string) {
  await store(trial, 'secret generic', name);
  await store(trial, 'configmap', `control-${name}`);
  for (const host of trial.hosts) expect(await stored(host, name)).toMatch(/^k8s:enc:secretbox:v1:slipway-/);
  expect(await copiesOf(trial, `control-${name}`)).toBe(trial.hosts.length);
  expect(await copiesOf(trial, name)).toBe(0);
  expect(await read(trial, name)).toBe(valueOf(name));
}

test("with the setting off, a Secret is in etcd's files", async (trial) => {
  await trial.create(plain);
  await store(trial, 'secret generic', 'early');
  expect(await stored(trial.host(2), 'early')).toContain(valueOf('early'));
  expect(await copiesOf(trial, 'early')).toBe(2);
});

test('turning it on survives a kill between the first API server that encrypts and the second', async (trial) => {
  await trial.writeFile(encrypted);
  const first = trial.operator.start('apply', '--yes');
  expect(await first.progress(({ phase, what }) => phase === 'encryption/write' && what === 'done')).toBeDefined();
  await trial.operator.forgetHome();
  expect(first.output).toContain("stay readable in etcd's files");
  await store(trial, 'secret generic', 'midway');
  await trial.operator.run('apply', '--yes', '--take-over');
  for (const name of ['early', 'midway']) {
    expect(await stored(trial.host(1), name)).toMatch(/^k8s:enc:secretbox:v1:slipway-/);
    expect(await read(trial, name)).toBe(valueOf(name));
  }
  await trial.operator.run('plan', '--exit-code');
});

test("a new Secret's value is not in etcd's files, where a ConfigMap's is", (trial) => expectHidden(trial, 'late'));

test("both hosts have one key, which is in none of the operator's files or output", async (trial) => {
  const { n1, n2 } = await onEach(trial.hosts, (host) => host.sh(`stat -c %a ${CONFIG}; cat ${CONFIG}`));
  expect(n1).toBe(n2);
  const [, key] = /^600\n.*secret: "?([\w+/]{43})/s.exec(n1);
  expect((await tracesOf(trial.operator)).filter(({ content }) => content.includes(key))).toEqual([]);
});

test('turning it off is refused', async (trial) => {
  await trial.writeFile(plain);
  expect(await trial.operator.start('plan').exits(2)).toContain('cannot be turned off');
  await trial.writeFile(encrypted);
});

test('a backup brings the key to a wiped host', async (trial) => {
  const [path, key] = ['cluster.backup', 'backup.key'].map((name) => join(trial.lab.dir, name));
  await trial.operator.run('backup', '--new-key', key);
  await trial.operator.run('backup', '--out', path, '--key', key);
  await trial.operator.run('reset', '--yes');
  trial.controlPlane = [trial.host(1)];
  await trial.writeFile(encrypted);
  await trial.operator.run('restore', path, '--key', key, '--yes');
  expect(await read(trial, 'late')).toBe(valueOf('late'));
});

test('a cluster whose file does not mention it encrypts from the start', async (trial) => {
  await trial.operator.run('reset', '--yes');
  await trial.create();
  await expectHidden(trial, 'fresh');
  await trial.operator.run('plan', '--exit-code');
});
