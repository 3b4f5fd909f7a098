// The rules of an adoption. What kubeadm really leaves is in test/scenarios/adopt.test.ts.
import { expect, test } from 'vitest';
import { takeBackup } from '../../activities/backup/take.ts';
import { HOST_RECORD } from '../../cluster/paths.ts';
import { manifestPath } from '../../render/static-pods.ts';
import { disown } from '../fakes/disown.ts';
import { forgiveTheStop, keyFile, newPath } from './backups.ts';
import { addressOf, expectNoWork, expectState, refusalOf, running, setting } from './rig.ts';

const hosts = ['cp1', 'w1'];
const AS_KUBEADM = { encryptSecrets: false, networkPolicies: 'ignore' };

test('only a file that names the CA adopts, by the settings that the cluster runs, and its first apply does no more', async () => {
  const { world, operator } = await running({ hosts, cluster: AS_KUBEADM });
  const file = { hosts, cluster: { adopt: disown(world, hosts), network: 'none' } };
  const refusal = (changed) => refusalOf(operator, () => operator.apply({ ...file, ...changed }));
  expect(await refusal({ cluster: {} })).toMatchObject([{ name: 'EtcdData' }]);
  expect(await refusal({ cluster: { adopt: `sha256:${'0'.repeat(64)}` } })).toMatchObject([{ name: 'Adoption' }]);
  const moved = { configuration: { networking: { podSubnet: '10.245.0.0/16' } } };
  expect(await refusal(moved)).toMatchObject([{ name: 'FixedSetting' }]);

  const labelled = { ...file, entries: { w1: { labels: { tier: 'web' } } } };
  expect((await operator.plan(labelled)).adopts).toEqual(hosts.map(addressOf));
  const adoption = await operator.apply(labelled);
  expectState(adoption, 'done');
  expect(adoption.steps.flatMap(({ changed }) => changed)).toEqual([HOST_RECORD, HOST_RECORD]);
  await expectNoWork(operator, file);
  expect((await operator.plan(labelled)).hosts.map(({ action }) => action)).toEqual(['none', 'change']);
});

test('a file that adopts never creates a cluster', async () => {
  const { operator } = setting();
  const file = { hosts, cluster: { adopt: `sha256:${'0'.repeat(64)}` } };
  expect(await refusalOf(operator, () => operator.apply(file))).toMatchObject([{ name: 'Adoption' }]);
});

async function adopted() {
  const { world, operator } = await running({ hosts, cluster: AS_KUBEADM });
  const file = { hosts, cluster: { adopt: disown(world, hosts), network: 'none' } };
  expectState(await operator.apply(file), 'done');
  return { world, operator, file };
}

test('an adopted kubelet is taken over by the step that has gates and hooks, and never by a repair', async () => {
  const { world, operator, file } = await adopted();
  world.machine('cp1').disk.remove(manifestPath('etcd'));
  world.settle();
  const { steps } = expectState(await operator.apply(file), 'done');
  expect(steps.find(({ phase }) => phase === 'repair').changed).toContain(manifestPath('etcd'));
  expect(steps.filter(({ changed }) => changed.includes('the kubelet'))).toMatchObject([{ phase: 'kubelet-start' }]);
});

test("a restore leaves the user's own encryption key where it is", async () => {
  const { world, operator, file } = await adopted();
  const [{ disk }, key] = [world.machine('cp1'), '/etc/kubernetes/pki/encryption.yaml'];
  const own = 'kind: EncryptionConfiguration\nresources: [{resources: [secrets], providers: [{kms: {name: vault}}]}]\n';
  disk.write(key, own);
  const { path } = await takeBackup(await operator.open(file), { path: newPath(), key: { keyFile } });
  expectState(await operator.restore(file, { path, keyFile }), 'done');
  forgiveTheStop(world);
  expect(disk.text(key)).toBe(own);
});
