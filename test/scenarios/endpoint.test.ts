import assert from 'node:assert/strict';
import { expect } from 'vitest';
import { HAPROXY, HAPROXY_SOCKET } from '../../render/endpoint.ts';
import { holdersDuring, holdersOf } from '../harness/addresses.ts';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged, assertWiped } from '../harness/health.ts';
import { linesOf } from '../harness/hosts.ts';
import { seconds } from '../harness/log.ts';
import { unpackPackages } from '../harness/packages.ts';
import type { Trial } from '../harness/trial.ts';
import type { LabHost } from '../lab/index.ts';

const test = chain('endpoint', { version: '1.34.3', controlPlane: 3, workers: 0 });

const ADDRESS = '10.77.0.100';
const at = ({ hosts }: Trial, virtualIp = ADDRESS) => ({
  cluster: { virtualIp, hosts: hosts.map(({ address }) => ({ address, role: 'control-plane', prepare: false })) },
  configuration: { controlPlaneEndpoint: `${virtualIp}:8443` },
});

async function holder({ controlPlane }: Trial): Promise<LabHost> {
  const names = await holdersOf(ADDRESS, controlPlane);
  const host = controlPlane.find(({ name }) => name === names[0]);
  assert(host && names.length === 1, `The holders are: ${names.join(', ')}`);
  return host;
}

/** As the running haproxy has them. */
async function backends(host: LabHost): Promise<string[]> {
  const ask = '$s = IO::Socket::UNIX->new(shift) or die $!; print $s "show stat\\n"; print <$s>';
  const stats = await host.sh(`perl -MIO::Socket::UNIX -e '${ask}' ${HAPROXY_SOCKET}`);
  return linesOf(stats).flatMap((line) => /^kube-apiserver,([\d.]+),/.exec(line)?.[1] ?? []);
}

/** Milliseconds from the start of a fault until a new client's write is confirmed. */
async function gapAfter(trial: Trial, name: string, fault: () => Promise<unknown>, struck: () => Promise<unknown>) {
  const began = Date.now();
  const done = fault();
  await struck();
  const patch = JSON.stringify({ metadata: { labels: { fault: name } } });
  const write = () =>
    trial.lab.kubectl(trial.kubeconfig, '--request-timeout=2s', 'patch', 'namespace/default', '--patch', patch);
  await eventually(write, { seconds: 60, everyMs: 100 });
  const gap = Date.now() - began;
  await done;
  trial.log.say(`After ${name}, the API took a write again in ${seconds(gap)}.`);
  return gap;
}

test('the plan refuses hosts without the programs, and an address that is in use', async (trial) => {
  await trial.writeFile(at(trial));
  expect(await trial.operator.start('plan', '--output=json').exits(2)).toContain('EndpointPrograms');
  await unpackPackages(trial.hosts, 'haproxy', 'keepalived');
  await trial.writeFile(at(trial, '10.77.0.1'));
  expect(await trial.operator.start('plan', '--output=json').exits(2)).toContain('VirtualIpInUse');
});

test('two hosts become a cluster with no outside load balancer', async (trial) => {
  trial.controlPlane = trial.lab.hosts.slice(0, 2);
  await trial.create(at(trial));
  await holder(trial);
});

test('a host that cannot hear the holder gives the address back and parks', async (trial) => {
  trial.controlPlane = [...trial.lab.hosts];
  await trial.writeFile(at(trial));
  await trial.host(3).sh('iptables -A INPUT -p 112 -j DROP');
  expect(await trial.operator.start('apply', '--yes', '--output=json').exits(3)).toContain('VirtualIpAdverts');
  expect((await eventually(() => holder(trial), { seconds: 15 })).name).not.toBe('n3');
  await trial.host(3).sh('iptables -D INPUT -p 112 -j DROP');
  await eventually(() => trial.kubectl('get', '--raw=/readyz'));
});

test('once it can, it joins: the address stays where it is, and a connection outlasts the reload', async (trial) => {
  const first = await holder(trial);
  await first.sh(`systemd-run --unit=open-watch curl -qsSfN --cacert /etc/kubernetes/pki/ca.crt \
    --cert /var/lib/kubelet/pki/kubelet-client-current.pem 'https://${ADDRESS}:8443/api/v1/services?watch=1'`);
  expect(await holdersDuring(ADDRESS, trial.hosts, trial.operator.run('retry'))).toEqual([first.name]);
  await assertConverged(trial);
  for (const host of trial.hosts) expect(await backends(host)).toEqual(trial.hosts.map(({ address }) => address));
  await first.sh('systemctl is-active open-watch && systemctl stop open-watch');
});

test('the address leaves a host whose haproxy dies, and does not come back with it', async (trial) => {
  const first = await holder(trial);
  const killed = first.sh(`systemctl kill --signal=KILL ${HAPROXY.unit}`);
  await gapAfter(
    trial,
    'haproxy-killed',
    () => killed,
    () => killed,
  );
  await eventually(() => first.sh('systemctl is-active slipway-keepalived'), { seconds: 30 });
  const seen = await holdersDuring(ADDRESS, trial.hosts, first.sh('sleep 5'));
  expect(seen).toEqual([(await holder(trial)).name]);
  expect(seen).not.toContain(first.name);
});

test('the API answers within 10 s of a power cut on the holder', async (trial) => {
  const dead = await holder(trial);
  const unplugged = async () => expect((await trial.lab.run('ip', ['link', 'show', dead.name])).code).not.toBe(0);
  const gap = await gapAfter(
    trial,
    'power-cut',
    () => dead.kill(),
    () => eventually(unplugged, { everyMs: 20 }),
  );
  expect(gap).toBeLessThanOrEqual(10_000);
  trial.controlPlane = trial.controlPlane.filter((host) => host !== dead);
  await holder(trial);
});

test('removing the dead host takes it out of the backends', async (trial) => {
  const dead = trial.lab.hosts.find((host) => !trial.hosts.includes(host));
  assert(dead);
  await trial.operator.start('remove', dead.name, '--yes').exits(4);
  for (const host of trial.hosts) expect(await backends(host)).toEqual(trial.hosts.map(({ address }) => address));
  await trial.writeFile(at(trial));
  await assertConverged(trial);
});

test('reset takes the address off, and leaves nothing of the endpoint', async (trial) => {
  await trial.operator.run('reset', '--yes');
  await assertWiped(trial.hosts);
  expect(await holdersOf(ADDRESS, trial.hosts)).toEqual([]);
  for (const host of trial.hosts) {
    expect(await host.sh("ss -Hltn 'sport = :8443'")).toBe('');
    expect(await host.sh("find /etc ! -type d | grep -E 'slipway-(endpoint|haproxy|keepalived)' || true")).toBe('');
  }
});
