// Three clusters of one host each are upgraded as a fleet, by a worker on the embedded server that is killed twice.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { apiServerVersion, onEach } from '../harness/hosts.ts';
import { startWebhook } from '../harness/hub-services.ts';

const test = chain('waves', { version: '1.33.4', controlPlane: 3, workers: 0 });

const NAMES = ['dev-a', 'dev-b', 'prod'];
let webhook, worker;

const fleet = (trial, ...args) => trial.operator.start(...args, '-f', 'fleet.yaml');
const versions = async (trial) => Object.values(await onEach(trial.lab.hosts, apiServerVersion));

function writeFiles(trial, version) {
  const cluster = {
    notify: webhook.notify,
    rollout: { hooks: { before: { run: 'test ! -e /run/not-now', timeout: '2s' } } },
  };
  const configuration = { controlPlaneEndpoint: undefined, encryptionAlgorithm: 'ECDSA-P256' };
  const files = NAMES.map((name, index) => ({
    name,
    version,
    controlPlane: [trial.host(index + 1)],
    cluster,
    configuration,
  }));
  return Promise.all(files.map((file) => trial.lab.clusterFile(file)));
}

async function restartWorker(trial) {
  await worker?.kill();
  worker = trial.operator.start('worker', 'fleet.yaml');
  await eventually(async () => expect(worker.output).toContain('"healthy"'));
}

test('a command with no worker creates the three', async (trial) => {
  webhook = await startWebhook(trial.lab);
  trial.operator.env = webhook.env;
  await writeFiles(trial, '1.33.4');
  const write = (waves) =>
    writeFile(
      join(trial.lab.dir, 'fleet.yaml'),
      stringify({ apiVersion: 'slipway/v1', kind: 'Fleet', name: 'all', waves }),
    );
  await write([{ name: 'all', clusters: ['dev-*.yaml', 'prod.yaml'], parallel: 3 }]);
  await fleet(trial, 'apply', '--yes').exits(0);
  await write([
    { name: 'dev', clusters: ['dev-*.yaml'], parallel: 2, soak: '30s' },
    { name: 'prod', clusters: ['prod.yaml'], approve: true },
  ]);
  expect(await fleet(trial, 'validate').exits(0)).toContain('3 clusters');
  await fleet(trial, 'plan', '--exit-code').exits(0);
});

test('the worker is killed in the first wave; one cluster parks, alerts once, and stops the next wave', async (trial) => {
  await restartWorker(trial);
  await writeFiles(trial, '1.34.3');
  await trial.host(2).sh('touch /run/not-now');
  expect(await fleet(trial, 'apply', '--yes', '--detach').exits(0)).toContain('Rollout: 3 clusters to change');
  await eventually(async () => expect((await versions(trial))[0]).toBe('1.34.3'), { seconds: 300 });
  await restartWorker(trial);
  expect(await fleet(trial, 'status', '--wait').exits(3)).toMatch(/dev-b is parked[^]*1 done, 1 parked[^]*1 pending/);
  expect(await versions(trial)).toEqual(['1.34.3', '1.33.4', '1.33.4']);
  expect(webhook.alerts).toMatchObject([
    { event: 'parked', cluster: 'dev-b', host: 'n2', next: expect.stringContaining('slipway retry') },
  ]);
  await fleet(trial, 'status', '--exit-code').exits(3);
});

test('a retry goes on; the worker is killed in the soak; an approval ends it', async (trial) => {
  await trial.host(2).sh('rm /run/not-now');
  expect(await fleet(trial, 'retry').exits(6)).toContain('The wave dev soaks until');
  await restartWorker(trial);
  expect(await fleet(trial, 'status', '--wait-for-window').exits(6)).toContain('The wave prod is next');
  expect(await versions(trial)).toEqual(['1.34.3', '1.34.3', '1.33.4']);
  await fleet(trial, 'approve').exits(0);
  await fleet(trial, 'plan', '--exit-code').exits(0);
  expect(await fleet(trial, 'status', '--exit-code').exits(0)).toMatch(
    /dev +2 healthy +2 at 1.34.3\n +prod +1 healthy +1 at 1.34.3/,
  );
  expect(webhook.alerts.map(({ event }) => event)).toEqual(['parked', 'waiting']);
  await fleet(trial, 'certs', 'check').exits(0);
  const history = await fleet(trial, 'history', '--kind=upgrade', '-o', 'json').exits(0);
  expect(history.match(/"Rollout": "\S+ of fleet all"/g)).toHaveLength(3);
  expect(worker.output).not.toContain('a-secret-path');
});
