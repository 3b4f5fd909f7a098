// An etcd that is out of space: mistakes made meanwhile, its cure, and a backup that carries the alarm.
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { alarmsOn, raiseNoSpace } from '../harness/etcd-alarm.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged } from '../harness/health.ts';
import { containerIds, etcdctl, onEach } from '../harness/hosts.ts';

const test = chain('full-etcd', { version: '1.33.4', controlPlane: 3, workers: 0 });
const MIB = 2 ** 20;
const quota = (value) => ({
  configuration: { etcd: { local: { extraArgs: [{ name: 'quota-backend-bytes', value: `${value}` }] } } },
});
const members = (trial) => onEach(trial.controlPlane, async (host) => (await containerIds(host, 'etcd')).join());
const write = (trial, name) => trial.kubectl('create', 'configmap', name);

test('three hosts become a cluster with a small quota', (trial) => trial.create(quota(24 * MIB)));

test('under the alarm, a mistyped quota restarts one member, which is put back', async (trial) => {
  await raiseNoSpace(trial.host(1));
  const before = await members(trial);
  await trial.writeFile(quota('4Gi'));
  const apply = trial.operator.start('apply', '--yes', '--ignore-preflight-errors', 'ComponentSettings');
  expect(await apply.exits(3)).toContain('put back as it was, and is healthy');
  const after = await members(trial);
  expect(Object.keys(before).filter((name) => before[name] !== after[name])).toHaveLength(1);
  await trial.operator.start('cancel').exits(1);
  await eventually(() => write(trial, 'after-the-mistake'));
});

test('an etcd that is truly full refuses an upgrade, and is cured by a larger quota', async (trial) => {
  await trial.host(1).sh('head -c 1000000 /dev/urandom >/tmp/ballast');
  // The first alarms come from free pages, which no quota is needed against.
  // So it is full only when it refuses a key straight after a defragmentation.
  for (let [key, refusals] = [0, 0]; refusals < 2;) {
    if (refusals > 0) for (const cure of ['defrag --cluster', 'alarm disarm']) await etcdctl(trial.host(1), cure);
    const taken = (await etcdctl(trial.host(1), `put /ballast/${key} </tmp/ballast; true`)).includes('OK');
    [key, refusals] = taken ? [key + 1, 0] : [key, refusals + 1];
    if (key > 60) throw new Error('etcd has taken more than its quota.');
  }
  await expect(write(trial, 'while-full')).rejects.toThrow('database space exceeded');

  await trial.writeFile({ ...quota(24 * MIB), version: '1.34.3' });
  expect(await trial.operator.start('apply', '--yes').exits(2)).toContain('NOSPACE');
  await trial.writeFile(quota(24 * MIB));
  expect(await trial.operator.start('apply', '--yes').exits(3)).toContain('quota-backend-bytes');
  await trial.writeFile(quota(256 * MIB));
  await trial.operator.run('apply', '--yes');
  expect(await alarmsOn(trial.host(2))).toBe('');
  await write(trial, 'after-the-cure');
  await eventually(() => assertConverged(trial));
});

test('a backup that was taken under the alarm is restored, and takes writes', async (trial) => {
  await raiseNoSpace(trial.host(2));
  await trial.operator.run('backup', '--new-key', 'backup.key');
  await trial.operator.run('backup', '--out', 'full.backup', '--key', 'backup.key');
  await trial.operator.run('restore', 'full.backup', '--key', 'backup.key', '--yes');
  expect(await alarmsOn(trial.host(3))).toBe('');
  await trial.get('configmap', 'after-the-cure');
  await write(trial, 'after-the-restore');
  await assertConverged(trial);
});
