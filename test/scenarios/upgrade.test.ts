// Day two on one cluster: rival operators, a blocked drain, an upgrade under load, expired certificates, lost hosts.
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { expireCertificates } from '../harness/expire.ts';
import { assertConverged, assertHealthy } from '../harness/health.ts';
import { authorities, etcdMembers, onEach } from '../harness/hosts.ts';
import { assertDataAndQuorum, lostWrites, monitored } from '../harness/monitor.ts';
import { BUDGET, callWebFrom, deployWeb } from '../harness/workload.ts';

const test = chain('upgrade', { version: '1.33.4', controlPlane: 3, workers: 2 });

/** The writes made during the upgrade, which every later repair must keep. */
let data: string[];

test('five hosts become a cluster that runs a Service', async (trial) => {
  await trial.create();
  await assertHealthy(trial);
  await deployWeb(trial.lab);
});

test('of two operators on separate Temporal servers who apply at once, one exits 5', async (trial) => {
  const labelled = trial.host(4);
  const hosts = trial.hosts.map((host) => ({
    address: host.address,
    role: trial.workers.includes(host) ? 'worker' : 'control-plane',
    ...(host === labelled && { labels: { 'example.com/rack': 'a' } }),
  }));
  // The hook holds the winner in its operation, so the two overlap however fast the change is.
  const rollout = { hooks: { before: 'until [ -e /run/go-on ]; do sleep 0.2; done' } };
  await trial.writeFile({ cluster: { hosts, rollout } });

  const commands = [trial.operator, trial.anotherOperator('rival')].map((each) => each.start('apply', '--yes'));
  const loser = await Promise.race(commands.map((command) => command.ended.then(() => command)));
  await onEach(trial.hosts, (host) => host.sh('touch /run/go-on'));
  await loser.exits(5);
  await commands.find((command) => command !== loser)?.exits(0);
  expect((await trial.get('node', labelled.name)).metadata.labels['example.com/rack']).toBe('a');
});

test('a disruption budget parks a removal, naming the pod and the budget, and cancel gives the node back', async (trial) => {
  const allow = async (disruptions: number) => {
    const patch = JSON.stringify({ spec: { minAvailable: 2 - disruptions } });
    await trial.kubectl('patch', 'pdb', BUDGET, '--type=merge', '--patch', patch);
    await eventually(async () => expect((await trial.get('pdb', BUDGET)).status.disruptionsAllowed).toBe(disruptions));
  };
  await allow(0);
  const [{ metadata, spec }] = (await trial.get('pods', '--selector=app=web')).items;
  await trial.writeFile({ cluster: { rollout: { drain: { timeout: '10s' } } } });

  const output = await trial.operator.start('remove', spec.nodeName, '--yes').exits(3);
  expect(output).toContain(`default/${metadata.name}`);
  expect(output).toContain(BUDGET);
  expect(await trial.operator.start('cancel').exits(1)).toContain('was cancelled');

  const survivor = (await trial.get('pod', metadata.name)).metadata;
  expect([survivor.uid, survivor.deletionTimestamp]).toEqual([metadata.uid, undefined]);
  await assertHealthy(trial);
  await allow(1);
});

test('an upgrade under load loses no write, keeps the quorum, and leaves no gap over 5 s', async (trial) => {
  trial.version = '1.34.3';
  await trial.writeFile();
  const report = await monitored(trial, () => trial.operator.run('apply', '--yes'));
  data = report.acknowledged;
  assertDataAndQuorum(report);
  // Each member restarts with its renewed certificates, so a monitor that saw none down is blind.
  expect(report.mostDown).toHaveLength(1);
  expect(report.writeGap).toBeLessThanOrEqual(5000);
  expect(report.callGap).toBeLessThanOrEqual(5000);
  await assertConverged(trial);
});

test('certs renew brings back a cluster whose certificates have all expired', async (trial) => {
  const before = await onEach(trial.hosts, authorities);
  const replaced = await expireCertificates(trial.host(1), trial.hosts);
  // Seven leaves, four kubeconfigs and the kubelet's certificate; on a worker only the last.
  expect(Object.values(replaced).map((paths) => paths.length)).toEqual([12, 12, 12, 1, 1]);
  await onEach(trial.hosts, (host) => host.reboot());
  await trial.operator.start('certs', 'check').exits(1);
  await expect(trial.kubectl('get', '--raw=/readyz', '--request-timeout=3s')).rejects.toThrow();

  await trial.operator.run('certs', 'renew', '--yes');
  await trial.operator.run('certs', 'check');
  await eventually(async () => {
    for (const host of trial.hosts) {
      const bootId = (await host.sh('cat /proc/sys/kernel/random/boot_id')).trim();
      expect((await trial.get('node', host.name)).status.nodeInfo.bootID).toBe(bootId);
    }
    await assertHealthy(trial);
  });
  expect((await callWebFrom(trial.lab, 'n2')).answer).toMatch(/^web-/);
  await assertConverged(trial);
  expect(await onEach(trial.hosts, authorities)).toEqual(before);
  expect(await lostWrites(trial, data)).toEqual([]);
});

test('the first control-plane host is destroyed, removed and replaced, and the data is intact', async (trial) => {
  await trial.host(1).kill();
  trial.controlPlane = [trial.host(2), trial.host(3)];
  await trial.writeFile();
  await trial.operator.start('remove', 'n1', '--yes').exits(4);
  await assertHealthy(trial);

  trial.controlPlane.push(await trial.lab.addHost());
  await trial.writeFile();
  await trial.operator.run('apply', '--yes');
  await assertConverged(trial);
  expect(await lostWrites(trial, data)).toEqual([]);
});

test('a wiped control-plane host that is still in the file rejoins as a new member', async (trial) => {
  const wiped = trial.host(2);
  const memberId = async () => (await etcdMembers(trial.host(3))).find(({ name }) => name === wiped.name)?.id;
  const [former, ca] = [await memberId(), await authorities(wiped)];
  await wiped.wipe();
  await trial.operator.run('apply', '--yes');
  await assertConverged(trial);
  expect(await memberId()).not.toBe(former);
  expect(await authorities(wiped)).toEqual(ca);
  expect(await lostWrites(trial, data)).toEqual([]);
});
