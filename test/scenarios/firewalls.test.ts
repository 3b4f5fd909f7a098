// A cluster behind real firewalld and ufw, its network mending itself, and `slipway check` on it.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { NETWORK_UNIT, ROUTE_PROTOCOL } from '../../cluster/paths.ts';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { startFirewalld, startUfw } from '../harness/packages.ts';

const test = chain('firewalls', { version: '1.34.3', controlPlane: 1, workers: 2 });
const file = { cluster: { check: { image: 'busybox:lab' } } };

const USERS_RULE = "ufw allow 10256/tcp comment 'monitor'";

async function check(trial) {
  const command = trial.operator.start('check', '-o', 'json');
  const code = await command.ended;
  const { tests } = JSON.parse(/^{[^]*^}/m.exec(command.output)[0]);
  return { code, tests, problems: tests.flatMap(({ problems }) => problems) };
}

test('a cluster is created with firewalld on its control plane and ufw on a worker', async (trial) => {
  const [first, second] = [trial.host(1), trial.host(2)];
  await startFirewalld(first);
  await startUfw(second, USERS_RULE);
  await expect(trial.host(3).sh(`timeout 3 bash -c '</dev/tcp/${first.address}/6443' 2>&1 || :`)).resolves.toMatch(
    /No route to host/,
  );
  await trial.create(file);
  expect(trial.operator.commands[0].output).toContain('n3 preflight/reach: done');
  await trial.operator.run('plan', '--exit-code');
  expect(await second.sh('ufw show added')).toContain(USERS_RULE);
});

test('check passes, and leaves no pod', async (trial) => {
  const { code, tests, problems } = await check(trial);
  expect({ code, problems }).toEqual({ code: 0, problems: [] });
  expect(await trial.operator.run('check', '--node', 'N2')).toMatch(/^Nodes: n2\npassed/);
  expect(tests.map(({ tried }) => tried)).toEqual([3, 3, 3, 3, 3, 3, 0]);
  expect(await trial.kubectl('get', 'pods', '-A', '-l', 'slipway.io/check', '-o', 'name')).toBe('');
});

test("check names a kubelet's port that is shut", async (trial) => {
  const rule = 'INPUT -p tcp --dport 10250 -j REJECT';
  await trial.host(3).sh(`iptables -I ${rule}`);
  const { code, problems } = await check(trial);
  await trial.host(3).sh(`iptables -D ${rule}`);
  expect({ code, problems }).toMatchObject({
    code: 1,
    problems: [{ name: 'KubeletPort', host: trial.host(3).address }],
  });
});

test('check names a broken route', async (trial) => {
  const range = await trial.kubectl('get', 'node', 'n2', '-o', 'jsonpath={.spec.podCIDR}');
  const route = `blackhole ${range.replace('/24', '/25')}`;
  await trial.host(3).sh(`ip route add ${route}`);
  const { code, problems } = await check(trial);
  await trial.host(3).sh(`ip route del ${route}`);
  expect(code).toBe(1);
  expect(problems.map(({ reason }) => reason)).toEqual([
    expect.stringMatching(/on n2 does not reach the pods on n3 \(\S+\)\.$/),
    expect.stringMatching(/on n3 does not reach the pods on n2 \(\S+\)\.$/),
  ]);
});

test('check names DNS, and an aggregated API, that do not answer', async (trial) => {
  await trial.kubectl(
    '-n',
    'kube-system',
    'patch',
    'service',
    'kube-dns',
    '-p',
    '{"spec":{"selector":{"k8s-app":"none"}}}',
  );
  const path = join(trial.lab.dir, 'api.json');
  await writeFile(
    path,
    JSON.stringify({
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: 'v1.gone.test' },
      spec: {
        group: 'gone.test',
        version: 'v1',
        groupPriorityMinimum: 1,
        versionPriority: 1,
        service: { namespace: 'default', name: 'gone' },
      },
    }),
  );
  await trial.kubectl('create', '--validate=false', '-f', path);
  const { code, problems } = await check(trial);
  expect(code).toBe(1);
  expect(problems.map(({ name }) => name)).toEqual(['ClusterDNS', 'ClusterDNS', 'ClusterDNS', 'AggregatedAPI']);
});

test('plan sees lost routes and masquerading, and the host mends both by itself', async (trial) => {
  const host = trial.host(3);
  const signal = (name) => `systemctl kill --signal=${name} ${NETWORK_UNIT}`;
  await host.sh(`${signal('STOP')}; ip route flush proto ${ROUTE_PROTOCOL}; iptables -t nat -F SLIPWAY-POSTROUTING`);
  expect(await trial.operator.run('plan')).toMatch(/route to .*missing[^]*masquerading of 10.244.0.0\/16/);
  await host.sh(signal('CONT'));
  const mended = `ip route show proto ${ROUTE_PROTOCOL} | grep via && iptables -t nat -S SLIPWAY-POSTROUTING | grep MASQUERADE`;
  await eventually(() => host.sh(mended), { seconds: 60 });
});
