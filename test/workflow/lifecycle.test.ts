// Faults that users of kubeadm and its relatives have met in a cluster's life.
import { describe, expect, test } from 'vitest';
import { nodeRef, refOf } from '../../access/kubernetes/objects.ts';
import { KUBELET_CLIENT_CERTIFICATE, KUBERNETES } from '../../cluster/paths.ts';
import { clientIdentity } from '../../render/pki/certificates.ts';
import { sign } from '../../render/pki/x509.ts';
import { CA } from '../fakes/machine.ts';
import { stateOf } from '../fakes/state.ts';
import { expired } from '../fakes/static-pods.ts';
import {
  addressOf,
  at,
  CONTROL_PLANE,
  deploy,
  expectNoWork,
  expectState,
  membersIn,
  NEW,
  nodeOf,
  nodesIn,
  office,
  OLD,
  parkedIn,
  problemsOf,
  refusalOf,
  running,
  setting,
} from './rig.ts';

const file = { hosts: [...CONTROL_PLANE, 'w1', 'w2'] };
const upgraded = { ...file, version: NEW };
const grown = { hosts: [...file.hosts, 'cp4'] };

describe('a new cluster', () => {
  test('has every node Ready, three voters and nothing left to do, also after a reboot', async () => {
    const { world, operator } = await running(file);
    for (const host of file.hosts) world.machine(host).reboot();
    expect(nodesIn(world)).toEqual(at(OLD, file.hosts));
    expect(membersIn(world)).toEqual(CONTROL_PLANE);
    expect(await operator.apply(file)).toBeUndefined();
    expect(operator.line.changes).toEqual([]);
  });

  test('is finished after an interruption, while a foreign install is refused', async () => {
    const { world, operator } = setting();
    const small = { hosts: ['cp1', 'w1'] };
    operator.line.after = () => world.etcd && operator.kill();
    expectState(await operator.apply(small), 'running');
    const ca = world.machine('cp1').disk.text(CA);

    const successor = office.operator(world);
    world.machine('w2').disk.write(`${KUBERNETES}/kubelet.conf`, 'kind: Config');
    const problems = await refusalOf(successor, () =>
      successor.apply({ hosts: ['cp1', 'w1', 'w2'] }, { takeOver: true }),
    );
    expect(problems).toMatchObject([{ name: 'ForeignInstall', host: addressOf('w2') }]);
    expectState(await successor.apply(small, { takeOver: true }), 'done');
    expect(nodesIn(world)).toEqual(at(OLD, small.hosts));
    expect([world.etcdClusters.length, world.machine('w1').disk.text(CA)]).toEqual([1, ca]);
  });

  test('comes up without an unreachable worker, which a retry then joins', async () => {
    const { world, operator } = setting();
    const small = { hosts: ['cp1', 'w1', 'w2'] };
    world.machine('w1').powerOff();
    expect(parkedIn(expectState(await operator.apply(small), 'parked'))).toEqual([`${addressOf('w1')} preflight`]);
    expect(nodesIn(world)).toEqual(at(OLD, ['cp1', 'w2']));
    world.machine('w1').reboot();
    expectState(await operator.steer('retry'), 'done');
    await expectNoWork(operator, small);
  });
});

describe('a learner whose etcd never starts', () => {
  async function parkedJoin() {
    const { world, operator } = await running(file);
    world.machine('cp4').broken.set('etcd', 'listen tcp: address already in use');
    const progress = expectState(await operator.apply(grown), 'parked');
    expect(membersIn(world)).toEqual(['a learner', ...CONTROL_PLANE]);
    return { world, operator, progress };
  }

  test('parks with its log, and a retry finishes the join', async () => {
    const { world, operator, progress } = await parkedJoin();
    expect(parkedIn(progress)).toEqual(['cp4 etcd/join']);
    expect(problemsOf(progress)[0].evidence).toContain('listen tcp: address already in use');
    world.machine('cp4').broken.clear();
    expectState(await operator.steer('retry', 'cp4'), 'done');
    expect(membersIn(world)).toEqual([...CONTROL_PLANE, 'cp4']);
  });

  test.each([
    ['skip', 'incomplete'],
    ['cancel', 'cancelled'],
  ])('is removed by %s, and the host can join later', async (command, state) => {
    const { world, operator } = await parkedJoin();
    expectState(await operator.steer(command), state);
    expect(membersIn(world)).toEqual(CONTROL_PLANE);
    world.machine('cp4').broken.clear();
    expectState(await operator.apply(grown), 'done');
    expect(membersIn(world)).toEqual([...CONTROL_PLANE, 'cp4']);
  });
});

test('a promotion whose reply is lost is not made again, and the join goes on', async () => {
  const { world, operator } = await running(file);
  operator.line.after = ({ call }) => call === 'etcd.promote';
  expectState(await operator.apply(grown), 'done');
  const calls = operator.line.changes.map(({ call }) => call).filter((call) => call.startsWith('etcd.'));
  expect(calls).toEqual(['etcd.addLearner', 'etcd.promote']);
  expect(membersIn(world)).toEqual([...CONTROL_PLANE, 'cp4']);
});

test('with the first host dead for good, an upgrade is refused until the others have replaced it', async () => {
  const { world, operator } = await running(file);
  deploy(world, 'web', 2, 1);
  world.machine('cp1').powerOff();
  world.settle();
  // Kubernetes moves the pods off a dead node after five minutes. Until then the last check rightly finds no DNS.
  const stranded = world.store.list('Pod').filter(({ spec }) => spec.nodeName === 'cp1');
  for (const pod of stranded) world.store.delete(refOf(pod));

  const survey = await (await operator.open(file)).survey();
  expect(
    survey.etcd
      .filter(({ healthy }) => healthy)
      .map(({ name }) => name)
      .sort(),
  ).toEqual(['cp2', 'cp3']);
  expect(survey.nodes.filter(({ ready }) => !ready)).toMatchObject([{ name: 'cp1' }]);
  expect(await refusalOf(operator, () => operator.apply(upgraded))).toMatchObject([
    { name: 'ControlPlaneAbsent', remedy: expect.not.stringContaining('remove') },
  ]);

  const joined = expectState(await operator.apply({ hosts: [...file.hosts, 'w3'] }), 'parked');
  expect(parkedIn(joined)).toEqual([`${addressOf('cp1')} preflight`]);
  expect(nodesIn(world)).toContain(`w3 ${OLD}`);

  const replaced = { hosts: ['cp2', 'cp3', 'cp4', 'w1', 'w2', 'w3'] };
  expectState(await operator.remove(replaced, 'cp1'), 'incomplete');
  expectState(await operator.apply({ ...replaced, version: NEW }), 'done');
  expect(membersIn(world)).toEqual(['cp2', 'cp3', 'cp4']);
  expect(nodesIn(world)).toEqual(at(NEW, replaced.hosts));
  expect(world.store.list('Pod', { namespace: 'shop' })).toHaveLength(2);
});

test.each([
  ['was wiped', (machine) => machine.wipe()],
  ["has lost only etcd's disk", (machine) => (machine.disk.remove('/var/lib/etcd'), machine.reboot())],
])('the first control-plane host rejoins after it %s, with the same etcd and CA', async (_, damage) => {
  const { world, operator } = await running(file);
  const [before, ca, { id }] = [stateOf(world), world.machine('cp1').disk.text(CA), world.etcd.members[0]];
  damage(world.machine('cp1'));
  expect((await operator.plan(file)).hosts[0]).toMatchObject({ action: 'join', dropsMember: id });
  expectState(await operator.apply(file), 'done');
  expect(stateOf(world)).toEqual(before);
  expect(world.machine('cp1').disk.text(CA)).toBe(ca);
});

test('a wiped worker rejoins', async () => {
  const { world, operator } = await running(file);
  const before = stateOf(world);
  world.machine('w1').wipe();
  expectState(await operator.apply(file), 'done');
  expect(stateOf(world)).toEqual(before);
});

describe('an upgrade', () => {
  test.each(['retry', 'take over'])('in which a worker failed leaves the finished hosts alone at a %s', async (how) => {
    const { world, operator } = await running(file);
    const failing = { ...upgraded, timeouts: { kubeletHealthCheck: '1s' } };
    world.machine('w2').broken.set('kubelet', 'failed to run Kubelet: no cgroup');
    const progress = expectState(await operator.apply(failing), 'parked');
    expect(parkedIn(progress)).toEqual(['w2 kubelet-start']);
    expect(problemsOf(progress)[0].evidence).toContain('failed to run Kubelet: no cgroup');

    world.machine('w2').broken.clear();
    world.events = [];
    const successor = how === 'retry' ? operator : office.operator(world);
    expectState(
      await (how === 'retry' ? operator.steer('retry') : successor.apply(failing, { takeOver: true })),
      'done',
    );
    expect(world.events.filter(({ host }) => host !== 'w2')).toEqual([]);
    expect(nodesIn(world)).toEqual(at(NEW, file.hosts));
  });

  test('parks on a disruption budget, and only the node that was cordoned before stays so', async () => {
    const { world, operator } = await running(file);
    world.store.patch(nodeRef('w1'), { spec: { unschedulable: true } });
    deploy(world, 'db', 1, 1);
    const [pod] = world.store.list('Pod', { namespace: 'shop' });
    const impatient = { ...upgraded, cluster: { rollout: { drain: { timeout: '1s' } } } };

    const progress = expectState(await operator.apply(impatient), 'parked');
    expect(parkedIn(progress)).toEqual(['w2 drain']);
    expect(problemsOf(progress)[0].reason).toMatch(new RegExp(`shop/${pod.metadata.name} .*budget db `));
    expect(nodesIn(world)).toEqual([...at(NEW, CONTROL_PLANE), `w2 ${OLD}`]);
    expect(world.store.list('Pod', { namespace: 'shop' })).toEqual([pod]);

    deploy(world, 'db', 1, 0);
    expectState(await operator.steer('retry'), 'done');
    expect(nodesIn(world)).toEqual(at(NEW, [...CONTROL_PLANE, 'w2']));
    expect(nodeOf(world, 'w1')).toMatchObject({
      spec: { unschedulable: true },
      status: { nodeInfo: { kubeletVersion: `v${NEW}` } },
    });
  });

  test('keeps a Corefile that was customised', async () => {
    const { world, operator } = await running({ hosts: ['cp1'] });
    const corefile = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'kube-system', name: 'coredns' };
    const deployment = { ...corefile, apiVersion: 'apps/v1', kind: 'Deployment' };
    const data = { Corefile: 'corp.example:53 {\n  forward . 192.0.2.53\n}\n' };
    world.store.patch(corefile, { data });
    expectState(await operator.apply({ hosts: ['cp1'], version: NEW }), 'done');
    expect(world.store.get(corefile).data).toEqual(data);
    expect(world.store.get(deployment).spec.template.spec.containers[0].image).toMatch(/:v1\.12\.1$/);
    await expectNoWork(operator, { hosts: ['cp1'], version: NEW });
  });

  test('installs no addon that was disabled', async () => {
    const bare = { hosts: ['cp1'], configuration: { dns: { disabled: true }, proxy: { disabled: true } } };
    const { world, operator } = await running(bare);
    expectState(await operator.apply({ ...bare, version: NEW }), 'done');
    expect(nodesIn(world)).toEqual([`cp1 ${NEW}`]);
    expect([...world.store.list('DaemonSet'), ...world.store.list('Deployment')]).toEqual([]);
  });

  test('across three minors passes through each of them in one apply', async () => {
    const hosts = ['cp1', 'w1'];
    const { world, operator } = await running({ hosts, version: '1.31.4' });
    expect((await operator.plan({ hosts, version: NEW })).upgrades).toEqual(['1.32.3', OLD, NEW]);
    expectState(await operator.apply({ hosts, version: NEW }), 'done');
    const versions = world.machine('w1').journal.map((line) => line.replace('Started kubelet v', ''));
    expect(versions).toEqual(['1.31.4', '1.32.3', OLD, NEW]);
    expect(world.drains).toEqual([...hosts, ...hosts, ...hosts]);
    await expectNoWork(operator, { hosts, version: NEW });
  });

  test("that is half done refuses yesterday's file", async () => {
    const { world, operator } = await running(file);
    operator.line.before = ({ host }) =>
      host === 'cp2' && world.restarts.includes('cp1 kube-scheduler') && operator.kill();
    expectState(await operator.apply(upgraded), 'running');
    const successor = office.operator(world);
    const problems = await refusalOf(successor, () => successor.apply(file, { takeOver: true }));
    expect(problems).toMatchObject([
      { reason: expect.stringContaining('1.34'), remedy: expect.stringContaining('restore') },
    ]);
  });
});

describe('when every leaf certificate has expired', () => {
  const PKI = `${KUBERNETES}/pki`;
  const leavesOn = ({ disk }) => [
    KUBELET_CLIENT_CERTIFICATE,
    ...disk.under(PKI).flatMap(([path]) => (/(?<!ca)\.crt$/.test(path) ? [path] : [])),
  ];

  function expire(world) {
    const { disk: first } = world.machine('cp1');
    const ca = { cert: first.text(CA), key: first.text(`${PKI}/ca.key`) };
    for (const machine of file.hosts.map((host) => world.machine(host))) {
      for (const path of leavesOn(machine)) {
        const key = machine.disk.text(path.replace(/crt$/, 'key'));
        const cert = sign(clientIdentity('expired'), key.slice(key.indexOf('-----BEGIN EC')), ca, -60);
        machine.disk.write(path, path.endsWith('.crt') ? cert : cert + key.slice(key.indexOf('-----BEGIN EC')));
      }
    }
  }

  test.each([
    ['that still runs', []],
    ['that has been rebooted', file.hosts],
  ])('renewal repairs a cluster %s, with no API server to ask', async (_, rebooted) => {
    const { world, operator } = await running(file);
    expire(world);
    for (const host of rebooted) world.machine(host).reboot();
    expect(await (await operator.open(file)).survey()).toMatchObject({ nodes: undefined, etcd: undefined });

    expectState(await operator.renew(file), 'done');
    expect(nodesIn(world)).toEqual(at(OLD, file.hosts));
    for (const machine of file.hosts.map((host) => world.machine(host))) {
      expect(leavesOn(machine).filter((path) => expired(machine.disk.text(path)))).toEqual([]);
    }
    await expectNoWork(operator, file);
  });
});

test('after a reset the hosts take a new cluster', async () => {
  const small = { hosts: ['cp1', 'w1'] };
  const { world, operator } = await running(small);
  const ca = world.machine('cp1').disk.text(CA);
  expectState(await operator.reset(small), 'done');
  expectState(await operator.apply(small), 'done');
  expect(nodesIn(world)).toEqual(at(OLD, small.hosts));
  expect(world.machine('w1').disk.text(CA)).not.toBe(ca);
});
