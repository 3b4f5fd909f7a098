// What happens to the hosts while an operation stands still, or after it is gone.
import { expect, test } from 'vitest';
import { KUBELET_DIR, KUBERNETES } from '../../cluster/paths.ts';
import { manifestPath } from '../../render/static-pods.ts';
import { planOptions } from './operator.ts';
import {
  addressOf,
  at,
  expectNoWork,
  expectState,
  membersIn,
  NEW,
  nodesIn,
  office,
  OLD,
  parkedIn,
  refusalOf,
  running,
  setting,
} from './rig.ts';

const one = { hosts: ['cp1'] };
const small = { hosts: ['cp1', 'w1', 'w2'] };
const writes = (change, path) => change.call === 'fenced.write' && change.args[0].some((file) => file.path === path);

test('a host that is wiped in the middle of its join gets no stray files, and joins at the next apply', async () => {
  const { world, operator } = await running(one);
  const file = { hosts: ['cp1', 'w1'] };
  const worker = world.machine('w1');
  operator.line.before = (change) => writes(change, `${KUBERNETES}/kubelet.conf`) && worker.powerOff();
  expect(parkedIn(expectState(await operator.apply(file), 'parked'))).toEqual(['w1 kubelet-start']);

  operator.line.before = () => undefined;
  worker.wipe();
  expect(expectState(await operator.apply(file), 'failed').problems).toMatchObject([{ name: 'Wiped' }]);
  expect(worker.disk.text(`${KUBERNETES}/kubelet.conf`)).toBeUndefined();
  expectState(await operator.apply(file), 'done');
  expect(nodesIn(world)).toEqual(at(OLD, file.hosts));
});

test('hosts that became voters in an interrupted join outlive the only host that had joined', async () => {
  const { world, operator } = await running(one);
  const file = { hosts: ['cp1', 'cp2', 'cp3'] };
  const recordedVoters = ({ args }) => JSON.stringify(args).split('\\"voter\\": true').length - 1;
  const saved = new Set();
  operator.line.after = (change) => {
    if (recordedVoters(change) === 3 && saved.add(change.host).size === 3) operator.kill();
  };
  expectState(await operator.apply(file), 'running');

  world.machine('cp1').powerOff();
  const plan = await office.operator(world).plan(file);
  expect(plan.hosts[0].action).toBe('unreachable');
});

test('a host that was silent at first and died as a learner can be removed', async () => {
  const { world, operator } = await running(one);
  const file = { hosts: ['cp1', 'cp2'] };
  world.machine('cp2').powerOff();
  expectState(await operator.apply(file), 'parked');
  world.machine('cp2').reboot();
  operator.line.after = ({ call }) => {
    if (call !== 'etcd.addLearner') return;
    world.machine('cp2').powerOff();
    operator.kill();
  };
  await operator.steer('retry');
  expect(membersIn(world)).toEqual(['a learner', 'cp1']);

  expectState(await office.operator(world).remove(one, 'cp2', { takeOver: true }), 'incomplete');
  expect(membersIn(world)).toEqual(['cp1']);
});

test("an earlier operation's learner joins etcd first, however late its host comes", async () => {
  const { world, operator } = await running(one);
  operator.line.after = ({ call }) => void (call === 'etcd.addLearner' && operator.kill());
  await operator.apply({ hosts: ['cp1', 'cp3'] });
  world.machine('cp3').powerOff();

  const successor = office.operator(world);
  const parked = expectState(await successor.apply({ hosts: ['cp1', 'cp2', 'cp3'] }, { takeOver: true }), 'parked');
  expect(parkedIn(parked)).toEqual([`${addressOf('cp3')} preflight`]);
  world.machine('cp3').reboot();
  expectState(await successor.steer('retry'), 'done');
  expect(membersIn(world)).toEqual(['cp1', 'cp2', 'cp3']);
});

test('a learner that starts while the plan is made is kept', async () => {
  const { world, operator } = await running(one);
  const file = { hosts: ['cp1', 'cp2'] };
  operator.line.after = (change) => void (writes(change, manifestPath('etcd')) && operator.kill());
  await operator.apply(file);

  const successor = office.operator(world);
  expectState(await successor.apply(file, { takeOver: true }), 'done');
  expect(successor.line.changes.map(({ call }) => call)).not.toContain('etcd.remove');
  expect(membersIn(world)).toEqual(['cp1', 'cp2']);
});

test('running the command again tries a step whose last attempt fails only after that', async () => {
  const { world, operator } = await running(one);
  const file = { hosts: ['cp1', 'w1'] };
  let attempts = 0;
  operator.line.before = async (change) => {
    if (!writes(change, `${KUBERNETES}/kubelet.conf`) || ++attempts > 6) return;
    if (attempts === 6) await (await operator.open(file)).resumeApply(planOptions({}));
    throw new Error('The connection was reset.');
  };
  expectState(await operator.apply(file), 'done');
  expect(attempts).toBe(7);
  expect(nodesIn(world)).toEqual(at(OLD, file.hosts));
});

test('an operation that was taken over while parked is over, and a retry changes nothing', async () => {
  const { world } = await running(one);
  const first = office.operator(world, { ownServer: true });
  world.machine('w1').powerOff();
  expectState(await first.apply({ hosts: ['cp1', 'w1'] }), 'parked');
  expectState(await office.operator(world).apply(one, { takeOver: true }), 'done');

  world.machine('w1').reboot();
  await expect(first.steer('retry')).rejects.toMatchObject({ problems: [{ name: 'NoOperation' }] });
  expect(first.line.changes.filter(({ host }) => host === 'w1')).toEqual([]);
});

test('an after hook that has not passed holds up the next host, even in a later operation', async () => {
  const { world, operator } = await running(small);
  const after = { run: 'after $SLIPWAY_NODE', timeout: '1s' };
  const file = { ...small, kubelet: { maxPods: 50 }, cluster: { rollout: { hooks: { after } } } };
  world.failingScripts.add('after w1');
  expect(parkedIn(expectState(await operator.apply(file), 'parked'))).toEqual(['w1 hook/after']);
  expect(expectState(await operator.steer('cancel'), 'cancelled').left.join()).toContain('w1 did not finish');

  expect(parkedIn(expectState(await operator.apply(file), 'parked'))).toEqual(['w1 hook/after']);
  expect(world.machine('w2').disk.text(`${KUBELET_DIR}/config.yaml`)).not.toContain('maxPods');
  world.failingScripts.clear();
  expectState(await operator.steer('retry'), 'done');
  await expectNoWork(operator, file);
});

test('a corrected file mends a control-plane kubelet that an upgrade has left down', async () => {
  const { world, operator } = await running(one);
  const file = { ...one, version: NEW, timeouts: { kubeletHealthCheck: '1s' } };
  world.unknownFlags.add('--fail-swap-on');
  const entries = { cp1: { kubeletArgs: { 'fail-swap-on': 'true' } } };
  expect(parkedIn(expectState(await operator.apply({ ...file, entries }), 'parked'))).toEqual(['cp1 kubelet-start']);
  expectState(await operator.apply(file), 'done');
  expect(nodesIn(world)).toEqual(at(NEW, ['cp1']));
});

test('a creation is not taken up without its control plane', async () => {
  const { world, operator } = setting();
  operator.line.before = (change) => writes(change, `${KUBERNETES}/manifests/kube-apiserver.yaml`) && operator.kill();
  expectState(await operator.apply(small), 'running');
  const successor = office.operator(world);
  const problems = await refusalOf(successor, () => successor.apply(small, { takeOver: true, limit: ['worker'] }));
  expect(problems).toMatchObject([{ name: 'ControlPlaneLeftOut' }]);
});

test('a host that missed a reset is refused by the next cluster until remove has wiped it', async () => {
  const { world, operator } = await running(small);
  world.machine('w2').powerOff();
  expectState(await operator.reset(small), 'parked');
  expectState(await operator.steer('skip', addressOf('w2')), 'incomplete');
  expectState(await operator.apply({ hosts: ['cp1', 'w1'] }), 'done');

  // The new cluster has a CA of its own, which the world takes for a second one while w2 holds the first.
  expect(world.violations.splice(0)).toEqual(
    ['cp1', 'w1'].map((host) => `A second CA: that of ${host} is not that of w2.`),
  );

  world.machine('w2').reboot();
  expect(await refusalOf(operator, () => operator.apply(small))).toMatchObject([{ name: 'OtherCluster' }]);
  expectState(await operator.remove(small, 'w2'), 'done');
  expectState(await operator.apply(small), 'done');
  expect(nodesIn(world)).toEqual(at(OLD, small.hosts));
});
