import { expect } from 'vitest';
import { hostPort } from '../../cluster/net.ts';
import { addIpv6, holdersOf, HUB, ipv6Of } from '../harness/addresses.ts';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged, assertNodes, assertWiped } from '../harness/health.ts';
import { unpackPackages } from '../harness/packages.ts';
import type { Trial } from '../harness/trial.ts';
import { deployEchoes } from '../harness/workload.ts';

const test = chain('ip-families', { version: '1.34.3', controlPlane: 1, workers: 1 });

const VIRTUAL_IP = 'fd00:77::100';
const nftables = { kubeProxy: { mode: 'nftables' } };
const roleOf = (index: number) => (index === 0 ? 'control-plane' : 'worker');

const dualStack = ({ hosts }: Trial) => ({
  cluster: { hosts: hosts.map((host, i) => ({ address: host.address, secondAddress: ipv6Of(host), role: roleOf(i) })) },
  configuration: {
    networking: { podSubnet: '10.244.0.0/16,fd00:244::/56', serviceSubnet: '10.96.0.0/16,fd00:96::/112' },
  },
});

/** Each node's pod calls the other's: directly, by its Service's addresses, and by name. Both also reach the hub. */
async function assertTraffic(trial: Trial, families: (4 | 6)[]): Promise<void> {
  for (const [from, to] of [
    ['n1', 'n2'],
    ['n2', 'n1'],
  ]) {
    const inPod = (...argv: string[]) =>
      eventually(() => trial.kubectl('exec', `echo-${from}`, '--', 'timeout', '5', ...argv), { seconds: 45 });
    const [pod, service] = (await trial.get(`pod/echo-${to}`, `service/echo-${to}`)).items;
    const own = (await trial.get(`pod/echo-${from}`)).status.podIPs.map(({ ip }) => ip);
    for (const addresses of [pod.status.podIPs.map(({ ip }) => ip), service.spec.clusterIPs]) {
      expect(addresses.map((ip) => (ip.includes(':') ? 6 : 4))).toEqual(families);
      for (const [index, ip] of addresses.entries()) {
        // The caller is seen at its own address, so nothing between pods is masqueraded.
        const answer = await inPod('wget', '-qO-', `http://${hostPort(ip, 8080)}/cgi-bin/echo`);
        expect(answer.replace(/\[|]|::ffff:/g, '').trim()).toBe(`echo-${to} ${own[index]}`);
      }
    }
    const name = `echo-${to}.default.svc.cluster.local`;
    expect(await inPod('wget', '-qO-', `http://${name}:8080/cgi-bin/echo`)).toContain(`echo-${to} `);
    // The hub has no route to pods, so its answer shows that they are masqueraded on the way out.
    for (const family of families) await inPod('ping', '-c1', HUB[family]);
  }
}

/** Where kube-proxy keeps the rules for Services on the worker. */
async function serviceRules(trial: Trial): Promise<string[]> {
  const script = `for save in iptables ip6tables; do if $save-save | grep -q KUBE-SVC-; then echo $save; fi; done
    nft list tables | sed -n 's/^table \\(.*\\) kube-proxy$/nft-\\1/p' | sort`;
  return (await trial.host(2).sh(script)).split('\n').filter(Boolean);
}

async function resetAndAssertClean(trial: Trial): Promise<void> {
  await trial.operator.run('reset', '--yes');
  await assertWiped(trial.hosts);
  for (const host of trial.hosts) {
    expect(await host.sh('nft list ruleset 2>&1')).not.toMatch(/kube-|slipway/i);
    expect(await host.sh('ip -4 route; ip -6 route')).not.toMatch(/10\.244\.|fd00:244:/);
  }
}

test('in a dual-stack cluster, pods reach each other and a Service across nodes in both families', async (trial) => {
  await addIpv6(trial.lab);
  await trial.create(dualStack(trial));
  await assertConverged(trial);
  await deployEchoes(trial.lab, ['n1', 'n2']);
  await assertTraffic(trial, [4, 6]);
  expect(await serviceRules(trial)).toEqual(['iptables', 'ip6tables']);
});

test('they still do once kube-proxy has changed to nftables', async (trial) => {
  await trial.writeFile({ ...dualStack(trial), ...nftables });
  await trial.operator.run('apply', '--yes');
  await eventually(async () => expect(await serviceRules(trial)).toEqual(['nft-ip', 'nft-ip6']), { seconds: 30 });
  await assertTraffic(trial, [4, 6]);
});

test('reset clears the rules and routes of both families', resetAndAssertClean);

test('hosts with no IPv4 address become a cluster, behind an IPv6 virtual IP', async (trial) => {
  await addIpv6(trial.lab);
  await unpackPackages(trial.controlPlane, 'haproxy', 'keepalived');
  for (const host of trial.hosts) await host.sh('ip -4 address flush dev eth0');
  await trial.create({
    cluster: {
      virtualIp: VIRTUAL_IP,
      hosts: trial.hosts.map((host, i) => ({ address: ipv6Of(host), role: roleOf(i) })),
    },
    configuration: {
      controlPlaneEndpoint: hostPort(VIRTUAL_IP, 8443),
      networking: { podSubnet: 'fd00:244::/56', serviceSubnet: 'fd00:96::/112' },
    },
  });
  await assertNodes(trial);
  await trial.operator.run('plan', '--exit-code');
  await deployEchoes(trial.lab, ['n1', 'n2']);
  await assertTraffic(trial, [6]);
  expect(await serviceRules(trial)).toEqual(['ip6tables']);
});

test('reset clears that too, and the virtual IP', async (trial) => {
  await resetAndAssertClean(trial);
  expect(await holdersOf(VIRTUAL_IP, trial.hosts)).toEqual([]);
});
