// A worker keeps a cluster's backups in S3, and nobody types a command until the cluster is lost.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged } from '../harness/health.ts';
import { etcdctl, PKI } from '../harness/hosts.ts';
import { startS3, startWebhook } from '../harness/hub-services.ts';

const test = chain('stored-backups', { version: '1.34.3', controlPlane: 1, workers: 0 });

const EVERY_SECONDS = 20;
let webhook, store, worker, write;

const listed = async (trial) =>
  JSON.parse(await trial.operator.run('backup', 'list', '-o', 'json')).backups.map(({ name }) => name);
const runsOf = ({ output }) => output.split('\n').filter((line) => line.includes('"backUp"')).length;
const untilRuns = (count) =>
  eventually(async () => expect(runsOf(worker)).toBeGreaterThanOrEqual(count), { seconds: 180, everyMs: 100 });

test('backups reach the store, and only the last two stay', async (trial) => {
  [webhook, store] = await Promise.all([startWebhook(trial.lab), startS3(trial.lab, 'backups')]);
  trial.operator.env = { ...webhook.env, ...store.env };
  const { recipient } = JSON.parse(await trial.operator.run('backup', '--new-key', 'backup.key', '-o', 'json'));
  const backups = { to: 's3://backups/lab', s3: store.s3, recipients: [recipient], keep: { last: 2 } };
  const configuration = { encryptionAlgorithm: 'ECDSA-P256' };
  write = (schedule) =>
    trial.writeFile({ configuration, cluster: { notify: webhook.notify, backups: { ...backups, schedule } } });
  await write(`${EVERY_SECONDS}s`);
  await trial.operator.run('apply', '--yes');
  await trial.logIn();
  await trial.kubectl('create', 'secret', 'generic', 'kept', '--from-literal=value=kept');
  expect(await trial.operator.run('status')).toContain('BackupOverdue');
  worker = trial.operator.start('worker');
  await untilRuns(3);
  expect(await listed(trial)).toHaveLength(2);
  expect(await trial.operator.run('backup', 'verify', '--key', 'backup.key')).toContain('decrypted');
});

test('the store is down for one run, which is alerted and costs no backup', async (trial) => {
  await untilRuns(runsOf(worker) + 1);
  await store.stop();
  await eventually(async () => expect(webhook.alerts).toHaveLength(1), { everyMs: 100 });
  await store.start();
  expect(await listed(trial)).toHaveLength(2);
  await untilRuns(runsOf(worker) + 1);
  expect(webhook.alerts).toMatchObject([
    { event: 'backup-failed', cluster: 'lab', cause: expect.stringContaining('s3://backups/lab') },
  ]);
});

test('the runs that were missed while no worker and no server ran are made up once', async (trial) => {
  await trial.operator.crash();
  await sleep(EVERY_SECONDS * 3.2 * 1000);
  const since = new Date().toISOString();
  worker = trial.operator.start('worker');
  await untilRuns(2);
  const { records } = JSON.parse(
    await trial.operator.run('history', '--kind=backup', `--since=${since}`, '-o', 'json'),
  );
  const [first, ...later] = records.map(({ startedAt }) => startedAt).sort();
  // One for all that were missed, and at most one that was due anyway.
  expect(later.filter((at) => at - first < (EVERY_SECONDS / 2) * 1000).length).toBeLessThanOrEqual(1);
  await worker.kill('SIGTERM');
  await worker.exits(0);
});

test('a wiped cluster is restored from the latest, from a new home', async (trial) => {
  await Promise.all([trial.host(1).wipe(), trial.operator.forgetHome()]);
  await trial.operator.run('restore', 'latest', '--key', 'backup.key', '--yes');
  expect(atob((await trial.get('secret', 'kept')).data.value)).toBe('kept');
  await assertConverged(trial);
});

test('a backup of a 1 GB etcd takes less than 300 MiB of memory', async (trial) => {
  const host = trial.host(1);
  const tls = `--cacert ${PKI}/etcd/ca.crt --cert ${PKI}/etcd/healthcheck-client.crt --key ${PKI}/etcd/healthcheck-client.key`;
  await host.sh('head -c 1400000 /dev/urandom >/root/value');
  for (let round = 0; round < 9; round++)
    await host.sh(
      `set -e; for n in $(seq 80); do etcdctl ${tls} --command-timeout=60s --endpoints https://127.0.0.1:2379 put /filler/${round}/$n </root/value >/dev/null; done`,
    );
  expect(JSON.parse(await etcdctl(host, 'endpoint status -w json'))[0].Status.dbSize).toBeGreaterThan(1e9);
  const meter = join(trial.lab.dir, 'meter.cjs');
  await writeFile(meter, "process.on('exit', () => console.error(`peak ${process.resourceUsage().maxRSS}`));");
  trial.operator.env.NODE_OPTIONS = `--require ${meter}`;
  const output = await trial.operator.run('backup');
  const [kib, peak] = [/\((\d+) KiB\)/, /peak (\d+)/].map((pattern) => Number(pattern.exec(output)[1]));
  trial.log.say(`A backup of ${Math.round(kib / 1024)} MiB took at most ${Math.round(peak / 1024)} MiB of memory.`);
  expect([kib * 1024 > 1e9, peak / 1024 < 300]).toEqual([true, true]);
});
