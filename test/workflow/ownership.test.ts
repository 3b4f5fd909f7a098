// Whose a host is, and who may change the cluster.
import { describe, expect, test } from 'vitest';
import { HOST_RECORD, KUBELET_DIR, MANIFESTS } from '../../cluster/paths.ts';
import { stateOf } from '../fakes/state.ts';
import {
  addressOf,
  at,
  CONTROL_PLANE,
  expectNoWork,
  expectState,
  membersIn,
  NEW,
  nodesIn,
  office,
  OLD,
  refusalOf,
  running,
  setting,
} from './rig.ts';

const file = { hosts: [...CONTROL_PLANE, 'w1', 'w2'] };

describe('before any change, an apply is refused', () => {
  test.each([
    ['DuplicateName', { hostname: 'twin' }, { hostname: 'TWIN' }],
    ['DuplicateMachineID', { machineId: 'a'.repeat(32) }, {}],
    ['DuplicateProductUUID', { productUuid: '4c4c4544-0042-3010-8057-b4c04f564d32' }, {}],
  ])('as %s, naming both hosts', async (name, traits, second) => {
    const { world, operator } = setting();
    const twins = [world.machine('cp2'), world.machine('w1')];
    Object.assign(twins[0].traits, traits);
    Object.assign(twins[1].traits, traits, second);
    expect(await refusalOf(operator, () => operator.apply(file))).toMatchObject([
      { name, host: addressOf('w1'), reason: expect.stringContaining(addressOf('cp2')) },
    ]);
  });

  test('for a clone of a member that the file no longer lists', async () => {
    const { world, operator } = await running(file);
    world.machine('w3').traits.machineId = world.machine('w2').traits.machineId;
    const problems = await refusalOf(operator, () => operator.apply({ hosts: [...CONTROL_PLANE, 'w1', 'w3'] }));
    expect(problems).toMatchObject([{ name: 'DuplicateMachineID', reason: expect.stringContaining(addressOf('w2')) }]);
  });

  test.each([
    ['a fresh host', async () => setting()],
    ['a running cluster', () => running(file)],
  ])("for a manifest's backup on %s, naming the file", async (_, start) => {
    const { world, operator } = await start();
    world.machine('cp2').disk.write(`${MANIFESTS}/kube-apiserver.yaml.bak`, 'kind: Pod');
    expect(await refusalOf(operator, () => operator.apply(file))).toMatchObject([
      { name: 'StrayManifest', host: addressOf('cp2'), reason: expect.stringContaining('kube-apiserver.yaml.bak') },
    ]);
  });

  test('for a host of another cluster with the same name, which a reset spares too', async () => {
    const { world, operator } = await running(file);
    const record = JSON.parse(world.machine('w1').disk.text(HOST_RECORD));
    const foreign = { ...record, name: 'w3', cluster: { ...record.cluster, id: 'another' } };
    world.machine('w3').disk.write(HOST_RECORD, JSON.stringify(foreign));
    const wider = { hosts: [...file.hosts, 'w3'] };
    for (const command of [() => operator.apply(wider), () => operator.reset(wider)]) {
      expect(await refusalOf(operator, command)).toMatchObject([{ name: 'OtherCluster', host: addressOf('w3') }]);
    }
  });
});

describe('no second cluster is created', () => {
  test('while a control-plane host is silent, though the others are blank', async () => {
    const { world, operator } = await running(file);
    world.machine('cp3').powerOff();
    for (const host of ['cp1', 'cp2']) world.machine(host).wipe();
    expect(await refusalOf(operator, () => operator.apply({ hosts: CONTROL_PLANE }))).toMatchObject([
      { name: 'SSH', host: addressOf('cp3'), unknown: true },
    ]);
  });

  test('on fresh hosts while the endpoint serves a cluster', async () => {
    const { operator } = await running(file);
    const problems = await refusalOf(operator, () => operator.apply({ hosts: ['cp4'] }));
    expect(problems).toMatchObject([{ name: 'EndpointInUse' }]);
  });

  test("when every control-plane host has lost etcd's data", async () => {
    const { world, operator } = await running(file);
    for (const host of CONTROL_PLANE) world.machine(host).powerOff();
    for (const host of CONTROL_PLANE) world.machine(host).disk.remove('/var/lib/etcd');
    for (const host of CONTROL_PLANE) world.machine(host).reboot();
    expect(await refusalOf(operator, () => operator.apply(file))).toMatchObject([{ name: 'EtcdDataLost' }]);
    expect(world.etcdClusters).toHaveLength(1);
  });
});

test('a host that the file no longer lists is reported and left alone', async () => {
  const { world, operator } = await running(file);
  const shorter = { hosts: [...CONTROL_PLANE, 'w1'], kubelet: { maxPods: 50 } };
  const before = stateOf(world).machines.w2;
  expect((await operator.plan(shorter)).unlisted).toEqual([{ address: addressOf('w2'), name: 'w2' }]);
  expectState(await operator.apply(shorter), 'done');
  expect(stateOf(world).machines.w2).toEqual(before);
  expect(nodesIn(world)).toEqual(at(OLD, file.hosts));
});

test('a name with capitals is lower case in the Node, the etcd member and the drain', async () => {
  const { world, operator } = setting();
  const named = { hosts: ['cp1', 'w1'], entries: { w1: { name: ' ALLCAPS.horse ' } } };
  world.machine('cp1').traits.hostname = 'CP1';
  const { warnings } = await operator.plan(named);
  expect(warnings.filter(({ remedy }) => remedy.includes('cloud provider'))).toHaveLength(2);
  expectState(await operator.apply(named), 'done');
  expectState(await operator.apply({ ...named, version: NEW }), 'done');
  expect(membersIn(world)).toEqual(['cp1']);
  expect(world.drains).toEqual(['cp1', 'allcaps.horse']);
  expect(nodesIn(world)).toEqual(at(NEW, ['allcaps.horse', 'cp1']));
});

test("one host's patch reaches that host only, and never the shared ConfigMap", async () => {
  const { world, operator } = setting();
  const patches = [{ target: 'kubeletconfiguration', patch: { maxPods: 77 } }];
  expectState(await operator.apply({ hosts: ['cp1', 'w1'], entries: { cp1: { patches } } }), 'done');
  const configOf = (host) => world.machine(host).disk.text(`${KUBELET_DIR}/config.yaml`);
  const shared = world.store.get({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    namespace: 'kube-system',
    name: 'kubelet-config',
  });
  expect(configOf('cp1')).toContain('maxPods: 77');
  for (const text of [configOf('w1'), shared.data.kubelet]) {
    expect(text).toContain('kind: KubeletConfiguration');
    expect(text).not.toContain('maxPods');
  }
});

describe('of two operators on separate Temporal servers', () => {
  const withPods = (maxPods) => ({ ...file, kubelet: { maxPods } });
  const options = { limit: [], phases: [], skipPhases: [], ignorePreflightErrors: [] };

  test('who both start at once, one is held and changes nothing', async () => {
    const { world, operator } = await running(file);
    const operators = [operator, office.operator(world, { ownServer: true })];
    const clients = await Promise.all(operators.map((each, index) => each.open(withPods(50 + index))));
    const proposals = await Promise.all(clients.map((client) => client.proposeApply(options)));
    await Promise.all(proposals.map((proposal) => proposal.start()));

    // Neither gets past its claim until one of them has ended.
    let ended;
    const oneEnded = new Promise((resolve) => (ended = resolve));
    for (const { line } of operators) line.before = ({ call }) => call !== 'fenced.swap' && oneEnded;
    const results = await Promise.all(operators.map((each) => each.follow().finally(ended)));

    const states = results.map(({ state }) => state);
    expect(states.toSorted()).toEqual(['done', 'held']);
    expect(operators[states.indexOf('held')].line.changes.filter(({ call }) => call !== 'fenced.swap')).toEqual([]);
    await expectNoWork(operator, withPods(50 + states.indexOf('done')));
  });

  test('the second is held until it takes over, and then the first can change nothing more', async () => {
    const { world, operator: first } = await running(file);
    const careful = { ...withPods(50), cluster: { rollout: { canary: 1 } } };
    expectState(await first.apply(careful), 'waiting');

    const second = office.operator(world, { ownServer: true });
    const problems = await refusalOf(second, () => second.apply(withPods(60)), 'held');
    expect(problems).toMatchObject([{ name: 'Held', remedy: expect.stringContaining('--take-over') }]);
    expectState(await second.apply(withPods(60), { takeOver: true }), 'waiting');
    expectState(await second.steer('approve'), 'done');

    expect(await refusalOf(first, () => first.steer('approve'))).toMatchObject([{ name: 'NoOperation' }]);
    await expectNoWork(second, withPods(60));
  });

  test('one whose plan the other has overtaken is refused as stale', async () => {
    const { world, operator } = await running(file);
    const proposal = await (await operator.open(withPods(50))).proposeApply(options);
    expectState(await office.operator(world, { ownServer: true }).apply(withPods(60)), 'done');
    await proposal.start();
    expect(expectState(await operator.follow(), 'refused').problems).toMatchObject([{ name: 'StalePlan' }]);
    await expectNoWork(operator, withPods(60));
  });
});
