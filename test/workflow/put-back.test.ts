// An instance is up when it stays up and does its job. One that is not is put back, and no other host is touched.
import { X509Certificate } from 'node:crypto';
import { describe, expect, test, vi } from 'vitest';
import * as attempt from '../../activities/runtime/attempt.ts';
import { KUBELET_BINARY, KUBELET_DIR, PREVIOUS } from '../../cluster/paths.ts';
import { manifestPath } from '../../render/static-pods.ts';
import { at, CONTROL_PLANE, expectNoWork, expectState, NEW, nodesIn, OLD, parkedIn, problemsOf } from './rig.ts';
import { office, refusalOf, running } from './rig.ts';

const file = { hosts: [...CONTROL_PLANE, 'w1', 'w2'] };
const flag = (name, value) => ({ extraArgs: [{ name, value }] });
const touched = (world) => [...new Set(world.restarts.map((each) => each.split(' ')[0]))];
const onWorkers = (kubeletArgs) => ({ ...file, entries: { w1: { kubeletArgs }, w2: { kubeletArgs } } });

async function expectPutBack(operator, wanted, step: string, options = {}) {
  const parked = expectState(await operator.apply(wanted, options), 'parked');
  expect(parkedIn(parked)).toEqual([step]);
  expect(problemsOf(parked)[0].reason).toContain('put back as it was, and is healthy');
  expect(touched(operator.world)).toEqual([step.split(' ')[0]]);
  expect(nodesIn(operator.world)).toEqual(at(OLD, file.hosts));
  expectState(await operator.steer('cancel'), 'cancelled');
  await expectNoWork(operator, file);
}

describe('a static pod', () => {
  test('that exits after it has been seen healthy is put back', async () => {
    const { world, operator } = await running(file);
    world.lateFlags.add('--kube-api-qps');
    await expectPutBack(
      operator,
      { ...file, configuration: { scheduler: flag('kube-api-qps', '9') } },
      'cp1 control-plane',
    );
  });

  test('that is healthy, but lets no pod be created, is put back', async () => {
    const { operator } = await running(file);
    const configuration = { apiServer: flag('enable-admission-plugins', 'AlwaysDeny') };
    await expectPutBack(operator, { ...file, configuration }, 'cp1 control-plane');
  });

  test('that was not healthy keeps its manifest too, and gets it back from one that keeps exiting', async () => {
    const { world, operator } = await running(file);
    const { disk, broken, pods } = world.machine('cp2');
    const before = disk.text(manifestPath('kube-scheduler'));
    broken.set('kube-scheduler', 'out of memory');
    world.machine('cp2').reboot();
    operator.line.after = ({ call }) =>
      void (call === 'fenced.write' && disk.list(PREVIOUS).length > 0 && broken.clear());
    world.unknownFlags.add('--kube-api-burst');
    expectState(await operator.apply({ ...file, configuration: { scheduler: flag('kube-api-burst', '1') } }), 'parked');
    expect(disk.text(manifestPath('kube-scheduler'))).toBe(before);
    expect(pods.serving('kube-scheduler')).toBeDefined();
  });

  test("gets its shutdown's delay, and time to send its audit events", async () => {
    const { world, operator } = await running(file);
    const delayed = [
      { name: 'shutdown-delay-duration', value: '20s' },
      { name: 'audit-policy-file', value: '/etc/ssl/certs/audit' },
      { name: 'audit-log-path', value: '-' },
    ];
    for (const host of CONTROL_PLANE) world.machine(host).disk.write('/etc/ssl/certs/audit', 'kind: Policy');
    const graces = () => CONTROL_PLANE.map((host) => world.machine(host).pods.graces.get('kube-apiserver'));
    expectState(await operator.apply({ ...file, configuration: { apiServer: { extraArgs: delayed } } }), 'done');
    expect(graces()).toEqual([3, 3, 3]);
    expectState(await operator.apply(file), 'done');
    expect(graces()).toEqual([30, 30, 30]);
  });
});

describe('a kubelet', () => {
  test('that exits after its first answer is put back, though its Node still says Ready', async () => {
    const { world, operator } = await running(file);
    world.staleReady = true;
    world.lateFlags.add('--kube-reserved');
    await expectPutBack(operator, onWorkers({ 'kube-reserved': 'memory=9000Gi' }), 'w1 kubelet-start');
  });

  test('of a new minor that does not start gives way to the old binary, and its node is drained again on retry', async () => {
    const { world, operator } = await running(file);
    world.unknownFlags.add('--max-pods');
    const parked = expectState(await operator.apply({ ...onWorkers({ 'max-pods': '50' }), version: NEW }), 'parked');
    expect(parkedIn(parked)).toEqual(['w1 kubelet-start']);
    expect(world.machine('w1').disk.text(KUBELET_BINARY)).toContain(OLD);
    expect(nodesIn(world)).toEqual([...at(NEW, CONTROL_PLANE), ...at(OLD, ['w1', 'w2'])]);

    world.unknownFlags.clear();
    expectState(await operator.steer('retry'), 'done');
    expect(world.drains).toEqual([...CONTROL_PLANE, 'w1', 'w1', 'w2']);
  });

  test.each([
    ['w1', 'kubelet-start'],
    ['cp1', 'repair'],
  ])('on %s, whose operator died in the middle, is put back by the next', async (host, phase) => {
    const { world, operator } = await running(file);
    const wanted = { ...file, entries: { [host]: { kubeletArgs: { 'max-pods': '50' } } } };
    world.unknownFlags.add('--max-pods');
    operator.line.after = ({ call }) => void (call === 'fenced.service' && operator.kill());
    await operator.apply(wanted);
    expect(world.machine(host).kubelet).toBeUndefined();
    await operator.leave();
    await expectPutBack(office.operator(world), wanted, `${host} ${phase}`, { takeOver: true });
  });

  test('is watched for longer with new settings, but not when a release only moves them', async () => {
    const { operator } = await running({ hosts: ['cp1', 'w1'] });
    const soaks = vi.spyOn(attempt, 'soak');
    const pollsOf = async (wanted) => {
      soaks.mockClear();
      expectState(await operator.apply({ hosts: ['cp1', 'w1'], version: NEW, ...wanted }), 'done');
      return soaks.mock.calls.filter(([, , what]) => what === 'the kubelet').map(([, polls]) => polls);
    };
    expect(await pollsOf({ entries: { w1: { kubeletArgs: { 'max-pods': '50' } } } })).toEqual([10, 40]);
    expect(await pollsOf({})).toEqual([40]);
    soaks.mockRestore();
  });

  test('changes its CPU policy with a drain, and without its checkpoint', async () => {
    const { world, operator } = await running(file);
    const pinned = onWorkers({ 'cpu-manager-policy': 'static', 'reserved-cpus': '0' });
    expect((await operator.plan(pinned)).hosts.filter(({ drain }) => drain).map(({ name }) => name)).toEqual([
      'w1',
      'w2',
    ]);
    expectState(await operator.apply(pinned), 'done');
    expect(world.drains).toEqual(['w1', 'w2']);
    expect(world.machine('w2').disk.text(`${KUBELET_DIR}/cpu_manager_state`)).toContain('static');
    await expectNoWork(operator, pinned);
  });

  test('that was stopped for a restart starts again by itself when the operator dies', async () => {
    const { world, operator } = await running(file);
    const wanted = { ...file, configuration: { etcd: { local: flag('log-level', 'warn') } } };
    operator.line.after = ({ call, args }) =>
      void (call === 'runtime.removePod' && /^etcd/.test(args[0]) && operator.kill());
    await operator.apply(wanted);
    const machine = world.machine('cp1');
    expect([machine.kubelet, world.storeAt(machine)]).toEqual([undefined, undefined]);
    machine.runTimers();
    expect(world.storeAt(machine)).toBeDefined();
    expectState(await operator.apply(wanted), 'done');
  });
});

describe('an endpoint', () => {
  const moved = { ...file, configuration: { controlPlaneEndpoint: '192.0.2.2:6443' } };

  test('that does not lead to the cluster is refused in the plan', async () => {
    const { operator } = await running(file);
    const problems = await refusalOf(operator, () => operator.apply(moved));
    expect(problems.map(({ name }) => name)).toEqual(file.hosts.map(() => 'Endpoint'));
  });

  test('that stops serving during the change gets no kubelet', async () => {
    const { world, operator } = await running(file);
    world.endpoints.add('192.0.2.2');
    operator.line.before = () => world.endpoints.delete('192.0.2.2');
    const parked = expectState(await operator.apply({ ...moved, timeouts: { kubeletHealthCheck: '1s' } }), 'parked');
    expect(parkedIn(parked).sort()).toEqual(file.hosts.map((host) => `${host} endpoint/prove`));
    expect(world.restarts.filter((each) => each.endsWith('kubelet'))).toEqual([]);

    operator.line.before = () => undefined;
    world.endpoints.add('192.0.2.2');
    expectState(await operator.steer('retry'), 'done');
    const names = new X509Certificate(world.machine('cp1').disk.text('/etc/kubernetes/pki/apiserver.crt'));
    expect([names.checkIP('192.0.2.1'), names.checkIP('192.0.2.2')]).toEqual(['192.0.2.1', '192.0.2.2']);
    await expectNoWork(operator, moved);
  });
});

describe("the cluster's own services", () => {
  const upgraded = { ...file, version: NEW };
  const readyDns = (world) =>
    world.store
      .list('Pod', { labels: 'k8s-app=kube-dns' })
      .filter(({ status }) => status?.conditions[0].status === 'True');

  test('are not touched by an upgrade while no pod can be created', async () => {
    const { world, operator } = await running(file);
    world.podRefusal = 'failed calling webhook "gone.example.com"';
    expect(await refusalOf(operator, () => operator.apply(upgraded))).toMatchObject([
      { name: 'PodCreation', reason: expect.stringContaining('gone.example.com') },
    ]);
  });

  test('keep a Ready CoreDNS pod when pods stop being created in the middle of a drain', async () => {
    const { world, operator } = await running(file);
    operator.line.after = ({ call }) =>
      void (call === 'kubernetes.patch' && world.drains.length > 0 && (world.podRefusal = 'no'));
    const impatient = {
      timeouts: { controlPlaneComponentHealthCheck: '5s' },
      cluster: { rollout: { drain: { timeout: '1s' } } },
    };
    expectState(await operator.apply({ ...upgraded, ...impatient }), 'parked');
    expect(world.drains).toHaveLength(1);
    expect(readyDns(world)).not.toEqual([]);
  });

  test('try a new kube-proxy on one node, and get the former back', async () => {
    const { world, operator } = await running(file);
    world.crashingPods.add(`kube-proxy:v${NEW}`);
    const parked = expectState(await operator.apply(upgraded), 'parked');
    expect(problemsOf(parked)).toMatchObject([{ name: 'KubeProxy', reason: expect.stringContaining('put back') }]);
    expect(world.events.filter(({ did }) => did === 'crash')).toHaveLength(1);
    world.settle();
    const proxies = world.store.list('Pod', { labels: 'k8s-app=kube-proxy' });
    expect(proxies.map(({ status }) => status.conditions[0].status)).toEqual(file.hosts.map(() => 'True'));
  });
});
