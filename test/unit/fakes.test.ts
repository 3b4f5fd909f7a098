// The fakes keep the contracts that the real parts keep, and each of their alarms can go off.
import { describe, expect, test } from 'vitest';
import { KUBELET_BINARY, KUBELET_CLIENT_CERTIFICATE, KUBELET_UNIT } from '../../cluster/paths.ts';
import { kubeletIdentity } from '../../render/pki/certificates.ts';
import { createAuthority, issue } from '../../render/pki/x509.ts';
import { stampDropIn, stampPath } from '../../render/stamp.ts';
import { manifestPath, manifestText, peerUrl } from '../../render/static-pods.ts';
import { unitPath } from '../../render/systemd.ts';
import { etcdContract } from '../contract/etcd.ts';
import { hostContract } from '../contract/host.ts';
import { kubernetesContract, podObject } from '../contract/kubernetes.ts';
import { apiClient } from '../fakes/api.ts';
import { hostOf } from '../fakes/host.ts';
import { Line } from '../fakes/line.ts';
import { CA, kubeletProgram, sha256 } from '../fakes/machine.ts';
import { Store } from '../fakes/store.ts';
import { World } from '../fakes/world.ts';

const ca = await createAuthority('kubernetes', 'ECDSA-P256', 3600);
const leaf = await issue(kubeletIdentity('any'), 'ECDSA-P256', ca, 3600);
const LEAF = CA.replace('ca.crt', 'apiserver.crt');
const token = { epoch: 1, attempt: 1 };

function runKubelet(machine, version) {
  machine.disk.write(KUBELET_BINARY, kubeletProgram(version));
  machine.restart(KUBELET_UNIT);
}

async function addNode(world, name) {
  const machine = world.add(name);
  const { cert, key } = await issue(kubeletIdentity(name), 'ECDSA-P256', ca, 3600);
  machine.disk.write(CA, ca.cert);
  machine.disk.write(LEAF, leaf.cert);
  machine.disk.write(KUBELET_CLIENT_CERTIFICATE, cert + key);
  machine.disk.write(unitPath(KUBELET_UNIT), '');
  runKubelet(machine, '1.33.4');
  machine.kubelet.heard = true;
  return machine;
}

function writePod(machine, name, version, flags) {
  const command = [name, ...Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`)];
  const livenessProbe = { httpGet: { path: '/livez', port: name === 'etcd' ? 2381 : 6443, scheme: 'HTTP' } };
  const containers = [{ name, image: `${name}:${version}`, command, livenessProbe }];
  machine.disk.write(manifestPath(name), manifestText({ metadata: { name }, spec: { containers } }));
}

function writeEtcd(machine, peers, more = {}) {
  writePod(machine, 'etcd', '3.6.5', {
    name: machine.name,
    'data-dir': '/var/lib/etcd',
    'trusted-ca-file': CA,
    'cert-file': LEAF,
    'initial-advertise-peer-urls': peerUrl(machine.address),
    'initial-cluster': peers.map(({ name, address }) => `${name}=${peerUrl(address)}`).join(),
    'initial-cluster-state': peers.length === 1 ? 'new' : 'existing',
    ...more,
  });
}

const etcdAt = (machine) => hostOf(machine).etcd(machine.address, { ca: ca.cert, ...leaf });

async function etcdCluster(size) {
  const world = new World();
  const machines = [];
  for (let index = 1; index <= size; index++) {
    const machine = await addNode(world, `cp${index}`);
    if (machines.push(machine) > 1) await etcdAt(machines[0]).addLearner(peerUrl(machine.address));
    writeEtcd(machine, machines);
    world.settle();
    await etcdAt(machines[0]).promote(world.etcd.members.at(-1).id);
  }
  return { world, machines };
}

function protect(store, namespace, name, pods) {
  const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  for (const pod of pods) {
    store.patch({ apiVersion: 'v1', kind: 'Pod', namespace, name: pod }, { metadata: { labels: { name } }, status });
  }
  const spec = { minAvailable: pods.length, selector: { matchLabels: { name } } };
  store.apply({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { namespace, name }, spec });
}

hostContract('a fake host', () => {
  const world = new World();
  return new Line(world).host(world.add('n1'));
});

etcdContract('the fake etcd', async () => {
  const { world, machines } = await etcdCluster(1);
  const [first, second] = [machines[0], await addNode(world, 'cp2')];
  return {
    first: { etcd: etcdAt(first), name: first.name, peerUrl: peerUrl(first.address) },
    second: {
      name: second.name,
      peerUrl: peerUrl(second.address),
      async start() {
        writeEtcd(second, [first, second]);
        return etcdAt(second);
      },
      kill: async () => second.powerOff(),
    },
    unusedPeerUrl: peerUrl('192.0.2.99'),
    stop: async () => undefined,
  };
});

kubernetesContract('the fake API server', async () => {
  const store = new Store();
  return {
    api: apiClient(new World(), () => store),
    protect: async (...args) => protect(store, ...args),
    stop: async () => undefined,
  };
});

describe('a fake machine', () => {
  test('stamps a unit with what it started with', async () => {
    const machine = await addNode(new World(), 'n1');
    await hostOf(machine)
      .fenced(token)
      .write([stampDropIn(KUBELET_UNIT, [KUBELET_BINARY, '/absent'])]);
    machine.restart(KUBELET_UNIT);
    expect(machine.disk.text(stampPath(KUBELET_UNIT))).toBe(`${sha256(kubeletProgram('1.33.4'))}  ${KUBELET_BINARY}\n`);
  });

  test('answers from the old pod at first, then not at all, then from the new one', async () => {
    const { machines } = await etcdCluster(1);
    writeEtcd(machines[0], machines, { 'log-level': 'debug' });
    const answers = [];
    while (answers.length < 4)
      answers.push(
        await etcdAt(machines[0])
          .status()
          .then(Boolean, () => false),
      );
    expect(answers).toEqual([true, false, false, true]);
  });

  test("keeps etcd's identity through a reboot, and cannot rejoin without its data", async () => {
    const { world, machines } = await etcdCluster(3);
    const before = await etcdAt(machines[2]).status();
    machines[2].reboot();
    expect(await etcdAt(machines[2]).status()).toEqual(before);
    machines[2].disk.remove('/var/lib/etcd');
    machines[2].reboot();
    expect(machines[2].pods.byName.get('etcd').lastWords).toContain('already been bootstrapped');
    expect(world.violations).toEqual([]);
  });

  test('is not changed through a clone of its world', async () => {
    const { world } = await etcdCluster(1);
    const clone = world.clone();
    expect(clone.etcd.leader()).toBeDefined();
    clone.machine('cp1').wipe();
    expect([clone.etcd.leader(), world.etcd.leader()]).toEqual([undefined, world.etcd.members[0].id]);
  });

  test('has made a change whose reply was lost, and makes none over a cut line', async () => {
    const world = new World();
    const line = Object.assign(new Line(world), { after: () => (line.cut = true) });
    const changes = line.host(world.add('n1')).fenced(token);
    for (const path of ['/a/1', '/a/2']) await expect(changes.folder(path, 0o755)).rejects.toThrow('was lost');
    expect(world.machine('n1').disk.list('/a')).toEqual(['1']);
  });
});

describe('the fake world reports', () => {
  test('two voters restarted at once, but not one after the other', async () => {
    const { world, machines } = await etcdCluster(3);
    for (const machine of machines.slice(1)) {
      writeEtcd(machine, machines, { 'log-level': 'debug' });
      world.settle();
    }
    expect(world.violations).toEqual([]);
    for (const machine of machines.slice(1)) writeEtcd(machine, machines);
    world.settle();
    expect(world.violations).toEqual([expect.stringContaining('Two voters down')]);
  });

  test('a removal that costs the quorum', async () => {
    const { world, machines } = await etcdCluster(3);
    machines[2].powerOff();
    await etcdAt(machines[0]).remove(world.etcd.members[1].id);
    expect(world.violations).toEqual([expect.stringContaining('Quorum lost')]);
  });

  test('a member left with `new` that loses its disk and founds a second cluster', async () => {
    const { world, machines } = await etcdCluster(3);
    machines[0].disk.remove('/var/lib/etcd');
    machines[0].reboot();
    expect(world.violations).toEqual([expect.stringContaining('A second etcd cluster')]);
  });

  test('a second CA', async () => {
    const { world } = await etcdCluster(1);
    await hostOf(world.add('cp2'))
      .fenced(token)
      .write([{ path: CA, content: 'another', mode: 0o644 }]);
    expect(world.violations).toEqual([expect.stringContaining('A second CA')]);
  });

  test('a kubelet that gets ahead of an API server, and changes minor undrained', async () => {
    const { world, machines } = await etcdCluster(1);
    writePod(machines[0], 'kube-apiserver', '1.33.4', {});
    world.settle();
    runKubelet(machines[0], '1.34.3');
    expect(world.violations).toEqual([expect.stringContaining('Skew'), expect.stringContaining('Undrained')]);
  });

  test('a guarded pod that is deleted instead of evicted', async () => {
    const [world, store] = [new World(), new Store()];
    store.apply(podObject('shop', 'web'));
    protect(store, 'shop', 'keep-one', ['web']);
    await apiClient(world, () => store).delete({ apiVersion: 'v1', kind: 'Pod', namespace: 'shop', name: 'web' });
    expect(world.violations).toEqual([expect.stringContaining('A budget overridden')]);
  });
});
