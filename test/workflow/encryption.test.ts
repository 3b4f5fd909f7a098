// The fake hosts also report any API server that writes with a key which another lacks.
import { expect, test } from 'vitest';
import { CA } from '../fakes/machine.ts';
import { expectNoWork, expectState, office, refusalOf, running, setting } from './rig.ts';

const plain = { hosts: ['cp1', 'cp2'], cluster: { encryptSecrets: false } };
const encrypted = { ...plain, cluster: { encryptSecrets: true } };
const CONFIG = '/etc/kubernetes/pki/encryption.yaml';

const loadedOn = (world, hosts) =>
  hosts.map((host) => world.machine(host).pods.byName.get('kube-apiserver').encryption);
const namesOf = (problems) => problems.map(({ name }) => name);

test('turned on by commands that each die after writing the key, it ends with one key and every Secret rewritten', async () => {
  const { world } = await running(plain);
  world.store.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system' } });
  world.store.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'kube-system', name: 'early' } });
  const [keys, rewrites] = [new Set(), []];
  for (let killed = true; killed; await office.dismiss()) {
    killed = false;
    const operator = office.operator(world);
    operator.line.after = ({ call, args: [first] }) => {
      if (call === 'kubernetes.patch' && first.kind === 'Secret')
        rewrites.push([first.name, ...loadedOn(world, plain.hosts).map(({ writes }) => writes)]);
      const file = call === 'fenced.write' && first.find(({ path }) => path === CONFIG);
      if (!file) return;
      keys.add(/secret: (\S+)/.exec(file.content)[1]);
      killed = true;
      operator.kill();
    };
    const progress = await operator.apply(encrypted, { takeOver: true });
    if (!killed) expectState(progress, 'done');
  }
  expect([keys.size, rewrites]).toEqual([1, [['early', true, true]]]);
  const operator = office.operator(world);
  await expectNoWork(operator, encrypted);
  expect(namesOf(await refusalOf(operator, () => operator.apply(plain)))).toEqual(['Encryption']);
});

test('it is not turned on while a control-plane host is held', async () => {
  const { operator } = await running(plain);
  const held = { ...encrypted, entries: { cp2: { hold: 'a disk swap' } } };
  expect(namesOf(await refusalOf(operator, () => operator.apply(held)))).toEqual(['ControlPlaneAbsent']);
});

test('a new cluster encrypts from its first start, and so does a host that joins it', async () => {
  const { world, operator } = setting();
  expectState(await operator.apply({ ...encrypted, hosts: ['cp1'] }), 'done');
  expectState(await operator.apply(encrypted), 'done');
  const [first, second] = loadedOn(world, plain.hosts);
  expect([first.writes, second]).toEqual([true, first]);
  expect(operator.line.changes.filter(({ args }) => args[0]?.some?.(({ path }) => path === CONFIG))).toHaveLength(2);
  await expectNoWork(operator, encrypted);
});

test('a CA is external, and refused, only when no host has its key', async () => {
  const { world, operator } = await running(plain);
  const key = CA.replace(/crt$/, 'key');
  world.machine('cp1').disk.remove(key);
  expect((await operator.plan(plain)).hosts[0].changes).toContainEqual(expect.objectContaining({ what: key }));
  world.machine('cp2').disk.remove(key);
  expect(namesOf(await refusalOf(operator, () => operator.apply(plain)))).toEqual(['ExternalCA', 'ExternalCA']);
});
