// What a worker does by itself, and the alerts of a command at a terminal.
import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { newBackupKey } from '../../access/crypto/age.ts';
import { listBackups, storeBackup, verifyBackup } from '../../activities/backup/stored.ts';
import { EVERYTHING } from '../../cluster/intent.ts';
import { scheduledIdOf } from '../../cluster/request.ts';
import { statusOf } from '../../inspect/status.ts';
import { clientIdentity } from '../../render/pki/certificates.ts';
import { expiryOf, issue } from '../../render/pki/x509.ts';
import { fleetOf } from './fleet-rig.ts';
import { office } from './rig.ts';

const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 100 });
const PKI = '/etc/kubernetes/pki';

async function run(client, intent) {
  await (await client.propose(intent)).start();
  return client.follow(() => undefined);
}

async function created(name: string) {
  const fleet = await fleetOf(name, [{ name: 'all', clusters: [name] }]);
  expect((await run(await fleet.open(name), { command: 'apply', options: EVERYTHING })).state).toBe('done');
  const keys = [await newBackupKey(), await newBackupKey()];
  const keyFile = join(fleet.folder, 'backup.key');
  await writeFile(keyFile, keys[1].identity);
  const backups = { to: 'store', recipients: keys.map(({ recipient }) => recipient), keep: { last: 2 } };
  return { fleet, world: fleet.worlds[name], keyFile, backups, store: join(fleet.folder, 'store') };
}

test("retention deletes only this cluster's own verified backups, and the latest restores a wiped cluster", async () => {
  const { fleet, world, keyFile, backups, store } = await created('stored');
  await fleet.write({ cluster: { backups } });
  const client = await fleet.open('stored');
  const receipt = JSON.stringify({
    format: 1,
    clusterId: 'another',
    writtenAt: 1,
    version: '1.33.4',
    bytes: 1,
    sha256: '',
  });
  const earlier = 'stored-20200101-000000-aaaa.backup';
  const others = {
    'notes.txt': '',
    'stored-20200102-000000-bbbb.backup': '',
    [earlier]: '',
    [`${earlier}.json`]: receipt,
  };
  await mkdir(store);
  for (const [name, text] of Object.entries(others)) await writeFile(join(store, name), text);
  const reports = [];
  for (let turn = 0; turn < 3; turn++) reports.push(await storeBackup(client, client.deps.cache));
  const names = reports.map(({ path }) => path.split('/').at(-1));
  expect(reports.map(({ deleted }) => deleted)).toEqual([[], [], [names[0]]]);
  expect((await listBackups(client.cluster)).map(({ name }) => name)).toEqual([names[2], names[1], earlier]);
  expect(await readdir(store)).toEqual(expect.arrayContaining(Object.keys(others)));

  const verify = (word, key?) => verifyBackup(client.cluster, word, client.deps.cache, key);
  expect(await verify('latest', keyFile)).toMatchObject({ name: names[2], verified: 'decrypted' });
  await writeFile(join(store, names[1]), 'rot', { flag: 'a' });
  await expect(verify(names[1])).rejects.toThrow('differs from what was written');
  world.machine('cp1').wipe();
  expect((await run(client, { command: 'restore', options: { path: 'latest', keyFile } })).state).toBe('done');
  world.violations.length = 0;
});

test('a worker keeps the Schedules, renews only what is due, and tells of drift and of a failed backup once', async () => {
  const { fleet, world, backups, store } = await created('upkept');
  const { disk } = world.machine('cp1');
  const schedules = { renewCertificates: '240h', drift: '0 3 1 1 *' };
  await fleet.write({ cluster: { backups: { ...backups, schedule: '240h' }, schedules } });
  const client = await fleet.open('upkept');
  expect((await statusOf(client)).findings.map(({ name }) => name)).toEqual(['BackupOverdue']);
  const worker = await fleet.worker([fleet.fileOf('upkept')]);
  const lastRuns = async () => Object.fromEntries((await client.schedules()).map(({ name, last }) => [name, last]));
  async function trigger(name) {
    const before = (await lastRuns())[name];
    // The server names a run by its second.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const patch = { triggerImmediately: {} };
    await office.connection.workflowService.patchSchedule({
      namespace: 'default',
      scheduleId: scheduledIdOf('upkept', name),
      patch,
    });
    await eventually(async () => expect((await lastRuns())[name]).not.toEqual(before));
    return (await lastRuns())[name].state;
  }
  const first = { backup: { state: 'done' }, renewCertificates: { state: 'empty' }, drift: { state: 'same' } };
  await eventually(async () => expect(await lastRuns()).toMatchObject(first));
  expect([(await statusOf(client)).findings, worker.lines.upkept.changes]).toEqual([[], []]);

  const ca = { cert: disk.text(`${PKI}/front-proxy-ca.crt`), key: disk.text(`${PKI}/front-proxy-ca.key`) };
  const aged = await issue(clientIdentity('front-proxy-client'), 'ECDSA-P256', ca, 40 * 86_400);
  disk.write(`${PKI}/front-proxy-client.crt`, aged.cert, 0o644);
  disk.write(`${PKI}/front-proxy-client.key`, aged.key, 0o600);
  expect([await trigger('drift'), await trigger('drift')]).toEqual(['drifted', 'drifted']);
  expect(await trigger('renewCertificates')).toBe('done');
  expect(expiryOf(disk.text(`${PKI}/front-proxy-client.crt`))).toBeGreaterThan(expiryOf(aged.cert));
  await eventually(async () =>
    expect(await worker.metrics()).toMatch(
      /health\{cluster="upkept",health="healthy"\} 1[^]*kind="authority"[^]*backup_age_seconds\{[^]*overdue\{cluster="upkept"\} 0[^]*slipway_drift\{/,
    ),
  );

  const kept = await readdir(store);
  await fleet.write({ cluster: { backups: { ...backups, schedule: '241h', to: 'backup.key/store' } } });
  await eventually(() => expect(fleet.alerts.map(({ event }) => event)).toEqual(['drift', 'backup-failed']));
  expect([await readdir(store), fleet.alerts[1].text]).toEqual([
    kept,
    expect.stringMatching(/upkept[^]*ENOTDIR[^]*slipway backup/),
  ]);
  await eventually(async () => expect((await lastRuns()).drift).toBeUndefined());
});

test('a command at a terminal alerts before it exits, and a dead webhook holds nothing up', async () => {
  const { fleet, world } = await created('told');
  const hooked = {
    entries: { cp1: { labels: { a: 'b' } } },
    cluster: { rollout: { hooks: { before: { run: 'no', timeout: '1s' } } } },
  };
  world.failingScripts.add('no');
  world.scriptOutput = 'a password';
  await fleet.write(hooked);
  const client = await fleet.open('told');
  expect((await run(client, { command: 'apply', options: EVERYTHING })).state).toBe('parked');
  expect([fleet.alerts.length, JSON.stringify(fleet.alerts).includes('a password')]).toEqual([1, false]);

  process.env.HOOK_TOLD = 'http://127.0.0.1:1/a-secret-path';
  await client.steer({ command: 'retry', hosts: [] });
  const { state, warnings } = await client.follow(() => undefined);
  expect([state, warnings.map(({ name }) => name)]).toEqual(['parked', ['Webhook']]);
  world.failingScripts.clear();
  await client.steer({ command: 'retry', hosts: [] });
  expect((await client.follow(() => undefined)).state).toBe('done');
});
