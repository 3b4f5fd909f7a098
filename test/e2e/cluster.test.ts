// The life of one cluster of three control-plane hosts and two workers, from bare hosts to `reset`.
import { readFile } from 'node:fs/promises';
import { expect } from 'vitest';
import { ROUTE_PROTOCOL } from '../../cluster/paths.ts';
import { chain } from '../harness/chain.ts';
import { chaoticUpgrade } from '../harness/chaos.ts';
import { eventually } from '../harness/eventually.ts';
import { assertControlPlane, assertHealthy, assertNodes, assertWiped } from '../harness/health.ts';
import { apiServerVersion, containerIds, fileDigest, instances, linesOf, onEach } from '../harness/hosts.ts';
import { assertDataAndQuorum, monitored } from '../harness/monitor.ts';
import { keysIn, keysOn, secretsIn, tracesOf } from '../harness/secrets.ts';
import { callWebFrom, deployWeb } from '../harness/workload.ts';

const test = chain('cluster', { version: '1.33.4', controlPlane: 3, workers: 2 });

/** Every private key that the hosts have had. */
const keys: string[] = [];

test('plan on fresh hosts finds work and changes nothing on them', async (trial) => {
  await trial.writeFile();
  const before = await onEach(trial.hosts, fileDigest);
  expect(before.n1?.join('\n')).toContain('/etc/hostname');
  const plan = await trial.operator.start('plan', '--exit-code').exits(4);
  for (const { name } of trial.hosts) expect(plan).toContain(name);
  expect(await onEach(trial.hosts, fileDigest)).toEqual(before);
});

test('an unreachable worker parks while the other hosts become a cluster', async (trial) => {
  const absent = trial.host(5);
  await absent.partition();
  await trial.writeFile({ cluster: { ssh: { connectTimeout: '3s' } } });
  const output = await trial.operator.start('apply', '--yes').exits(3);
  expect(output).toContain(`slipway retry ${absent.address}`);
  await trial.logIn();
  await assertNodes(trial, trial.hosts.slice(0, 4));
});

test('retry joins it once it is back: every Node is Ready, and etcd has three voters', async (trial) => {
  await trial.host(5).heal();
  await trial.operator.run('retry');
  await assertHealthy(trial);
  keys.push(...(await keysOn(trial.hosts)));
});

test('a pod reaches a Service on another node by its DNS name, and logs and exec work', async (trial) => {
  await deployWeb(trial.lab);
  const { answer, log } = await callWebFrom(trial.lab, 'n1');
  expect(log).toBe('caller is up');
  expect(answer).toMatch(/^web-/);
  expect((await trial.get('pod', answer)).spec.nodeName).toMatch(/^n[45]$/);
});

test('the plan is then empty, and a second apply restarts nothing', async (trial) => {
  await trial.operator.run('plan', '--exit-code');
  const before = await onEach(trial.hosts, instances);
  expect(before.n1?.length).toBeGreaterThan(10);
  await trial.operator.run('apply', '--yes');
  expect(await onEach(trial.hosts, instances)).toEqual(before);
});

test('a rebooted host comes back by itself, with its routes', async (trial) => {
  const host = trial.host(2);
  const routes = async () => linesOf(await host.sh(`ip route show proto ${ROUTE_PROTOCOL}`)).sort();
  const before = await routes();
  expect(before.filter((route) => route.includes(' via '))).toHaveLength(4);
  await host.reboot();
  const bootId = (await host.sh('cat /proc/sys/kernel/random/boot_id')).trim();
  await eventually(async () => {
    // The Node says Ready throughout a short reboot, so only a report from the new boot counts.
    expect((await trial.get('node', host.name)).status.nodeInfo.bootID).toBe(bootId);
    await assertHealthy(trial);
    await host.sh(`curl -qsSfk --max-time 5 https://${host.address}:6443/readyz`);
  });
  expect(await routes()).toEqual(before);
  const [pod] = (await trial.get('pods', '--selector=app=web')).items;
  expect(await host.sh(`curl -qsS --max-time 10 http://${pod.status.podIP}:8080`)).toBe(`${pod.metadata.name}\n`);
});

test("a bad API server flag affects one host, is put back, and parks with the server's own error", async (trial) => {
  const servers = () => onEach(trial.controlPlane, async (host) => (await containerIds(host, 'kube-apiserver')).join());
  const before = await servers();
  await trial.writeFile({
    configuration: { apiServer: { extraArgs: [{ name: 'tls-min-version', value: 'VersionTLS99' }] } },
  });
  const report = await monitored(trial, async () => {
    expect(await trial.operator.start('apply', '--yes').exits(3)).toMatch(/It says: .*VersionTLS99/);
  });
  assertDataAndQuorum(report);
  expect(report.writeGap).toBeLessThanOrEqual(5000);

  const after = await servers();
  expect(Object.keys(after).filter((name) => after[name] !== before[name])).toHaveLength(1);
  await assertControlPlane(trial);
  for (const host of trial.controlPlane) {
    expect(await host.sh('cat /etc/kubernetes/manifests/*')).not.toContain('VersionTLS99');
  }
});

test('the corrected file finishes, and leaves nothing parked', async (trial) => {
  await trial.writeFile();
  await trial.operator.run('apply', '--yes');
  expect(await trial.operator.start('retry').exits(2)).toContain('has no open operation');
});

test("an upgrade under faults loses no write and no quorum, and refuses yesterday's file on the way", async (trial) => {
  const yesterday = await trial.writeFile({ path: 'yesterday.yaml' });
  const { faults } = await chaoticUpgrade(trial, '1.34.3', {
    // Seed 8 kills Slipway, reboots a host and deletes the home.
    seed: process.env.CHAOS_SEED ?? '8',
    faults: 3,
    async whenHalfUpgraded() {
      const versions = Object.values(await onEach(trial.controlPlane, apiServerVersion));
      expect(new Set(versions)).toEqual(new Set(['1.33.4', '1.34.3']));
      const refusal = await trial.operator.start('apply', '--yes', '-f', yesterday).exits(2);
      expect(refusal).toContain('1.34.3 has already been started');
    },
  });
  expect(faults).toHaveLength(3);
  keys.push(...(await keysOn(trial.hosts)));
});

test("no key or token is in Temporal's database, the logs or the output", async ({ lab, operator, controlPlane }) => {
  const sshKey = await readFile(lab.keyFile);
  keys.push(...keysIn(sshKey.toString()));
  // The search must be able to succeed: on a plain key, an encoded one and a token.
  const kubeconfig = Buffer.from((await controlPlane[0]?.sh('cat /etc/kubernetes/admin.conf')) ?? '');
  for (const secret of [sshKey, kubeconfig])
    expect(secretsIn(secret, keys)).toEqual(['a PEM private key', 'a known key']);
  expect(secretsIn(Buffer.from('--token abcdef.0123456789abcdef'), keys)).toHaveLength(1);

  const traces = await tracesOf(operator);
  const databases = traces.filter(({ name }) => name.includes('temporal.db'));
  expect(databases.some(({ content }) => content.includes('binary/slipway-sealed'))).toBe(true);
  expect(traces.flatMap(({ name, content }) => secretsIn(content, keys).map((kind) => `${name}: ${kind}`))).toEqual([]);
});

test('reset leaves nothing of the cluster on any host', async (trial) => {
  await trial.operator.run('reset', '--yes');
  await assertWiped(trial.hosts);
});
