// The activities on one sandbox: over a real sshd, and on the bundled host worker, which needs a client certificate.
import { NativeConnection, Worker } from '@temporalio/worker';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeEach, expect, test, vi } from 'vitest';
import { hostPool } from '../../access/pool.ts';
import { createActivities } from '../../activities/index.ts';
import { hostTemporalOf } from '../../client/host-temporal.ts';
import { hostSettingsOf, hostWorkerBundle } from '../../client/host-workers.ts';
import { contactOf, siteOf } from '../../cluster/site.ts';
import { loadCluster } from '../../config/load.ts';
import { sealingConverter } from '../../workers/codec/codec.ts';
import { openKeyring } from '../../workers/codec/keyring.ts';
import { hostRuntime } from '../../workers/host/runtime.ts';
import { bundleWorkflows } from '../../workers/operator/bundler.ts';
import { logSdkTo } from '../../workers/operator/sdk-log.ts';
import { sharedServer } from '../../workers/server/choose.ts';
import { TemporalConnection } from '../../workers/server/connection.ts';
import { activityContract } from '../contract/activities.ts';
import { startTlsTemporal } from '../harness/tls-temporal.ts';
import { condaBin } from '../lab/tools.ts';
import { sshSandbox } from './sandbox.ts';

const ADDRESS = '192.0.2.11';
const home = await mkdtemp(join(tmpdir(), 'slipway-host-worker-'));
const node = join(await condaBin('nodejs-22', 'nodejs=22'), 'node');
const [box, temporal, runtime, keyring, { codePath }] = await Promise.all([
  sshSandbox(),
  startTlsTemporal(),
  hostRuntime(node, home),
  openKeyring(home),
  bundleWorkflows(join(import.meta.dirname, 'attempt-workflow.ts')),
]);
await writeFile(
  join(home, 'cluster.yaml'),
  `{apiVersion: slipway/v1, kind: Cluster, name: box, hosts: [{address: ${ADDRESS}, role: control-plane, via: worker,
    ssh: {hostKeys: accept-new, host: 127.0.0.1, port: ${box.port}, keyFile: ${box.outside('/run/keys/user')}}}]}
---
{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.34.3,
  encryptionAlgorithm: ECDSA-P256, networking: {podSubnet: 10.244.0.0/16}}`,
);
const { cluster } = await loadCluster(join(home, 'cluster.yaml'));
const [spec] = cluster.hosts;
const env = { ...temporal.env, SLIPWAY_HOME: home };
const server = await sharedServer(env);
const identity = await temporal.issue(ADDRESS);
const credentials = { tlsCert: identity.cert.replace(ADDRESS, '{address}'), tlsKey: identity.key };

// Nothing of node_modules can be found from here.
await mkdir(box.outside('/run/worker'));
for (const { name, content } of runtime.files.slice(1)) await writeFile(box.outside(`/run/worker/${name}`), content);
const settings = hostSettingsOf(spec, keyring, await hostTemporalOf(server, ADDRESS, credentials));
await writeFile(box.outside('/run/worker/worker.json'), JSON.stringify(settings));
const [enter, ...inside] = box.prefix;
const program = spawn(enter, [...inside, node, '/run/worker/worker.cjs', '/run/worker/worker.json', '/run/worker']);
let said = '';
for (const stream of [program.stdout, program.stderr]) stream.on('data', (text) => (said += text));
await vi.waitUntil(() => said !== '', { timeout: 300_000 });
expect(said.slice(-2000)).toContain('serves');

logSdkTo(join(home, 'sdk.log'));
const pool = hostPool({ home, knownHosts: [] });
const connection = await NativeConnection.connect(server.connection);
const executor = await Worker.create({
  connection,
  taskQueue: 'executor',
  dataConverter: sealingConverter(keyring),
  workflowBundle: { codePath },
  activities: createActivities({ host: pool.host, cache: home, pollMs: 10 }),
  maxHeartbeatThrottleInterval: '1s',
});
const ended = executor.run();
const link = new TemporalConnection(server, keyring, 'test');

beforeEach(() => box.sh('rm -rf /var/lib/slipway /etc/kubernetes'));
afterAll(async () => {
  executor.shutdown();
  await ended;
  await Promise.all([connection.close(), link.close(), pool.close(), box.stop()]);
  await temporal.stop();
  await rm(home, { recursive: true });
});

for (const [name, queue] of [
  ['over SSH', undefined],
  ['on a host worker', spec.queue],
]) {
  let latest;
  const contact = { ...contactOf(spec), queue };
  const transport = {
    sh: box.sh,
    cancel: async () => void (await (await latest).cancel()),
    async attempt(epoch, activity, ...args) {
      const first = { contact, operation: 'op', epoch };
      latest = link.workflows.start('attempt', {
        workflowId: randomUUID(),
        taskQueue: 'executor',
        args: [first, activity, args],
      });
      return (await latest).result();
    },
  };
  activityContract(name, transport, ADDRESS, siteOf(cluster));
}

test('the worker says what it serves, and logs no secret', () => {
  expect(said).toContain(`Build ${runtime.build} serves ${spec.queue}`);
  expect(said).not.toMatch(/PRIVATE KEY|I am root/);
  expect(said).not.toContain(settings.key.secret);
});

test("a bundle holds the host's keys and none of the operator's, and names files that are published", async () => {
  const options = { ...credentials, node, folder: join(home, 'www'), url: "https://files.example.com/it's/" };
  const { content, published } = await hostWorkerBundle({ cluster, env }, ` ${ADDRESS} `, options);
  const pemLine = async (path) => (await readFile(path, 'utf8')).split('\n')[2];
  for (const secret of [settings.key.secret, await pemLine(identity.key)]) expect(content).toContain(secret);
  for (const secret of [keyring[0].secret.toString('base64'), await pemLine(env.TEMPORAL_TLS_CLIENT_KEY_PATH)]) {
    expect(content).not.toContain(secret);
  }
  expect(published).toHaveLength(3);
  for (const [index, name] of published.entries()) {
    expect(content).toContain(`'https://files.example.com/it'\\''s/${name}'`);
    expect((await readFile(join(home, 'www', name))).equals(runtime.files[index].content)).toBe(true);
  }
});

test.each([
  ['no credential for the host', { tlsCert: undefined, tlsKey: undefined }, /none of its own/],
  ['a certificate without its key', { tlsKey: undefined }, /go together/],
  ['the key of another certificate', { tlsKey: env.TEMPORAL_TLS_CLIENT_KEY_PATH }, /not a certificate and its key/],
  ['a file that is not there', { apiKeyFile: join(home, 'absent') }, /Cannot read/],
  ['an address without a port', { temporalAddress: 'https://temporal' }, /not a server's address/],
  ['a URL with a password', { url: 'https://a:b@files.example.com' }, /not the http\(s\) URL/],
  ['a Node that is no Linux program', { node: identity.cert }, /not a Linux program/],
])('a bundle is refused for %s', async (_, wrong, reason) => {
  const options = { ...credentials, node, folder: join(home, 'unused'), url: 'https://files.example.com', ...wrong };
  await expect(hostWorkerBundle({ cluster, env }, ADDRESS, options)).rejects.toThrow(reason);
});
