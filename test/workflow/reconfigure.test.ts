// Edits to the file, and hand edits on hosts.
import { X509Certificate } from 'node:crypto';
import { describe, expect, test, vi } from 'vitest';
import { nodeRef } from '../../access/kubernetes/objects.ts';
import { assertFresh } from '../../cli/saved-plan.ts';
import { HOST_RECORD, KUBELET_DIR } from '../../cluster/paths.ts';
import { manifestPath } from '../../render/static-pods.ts';
import { addressOf, CONTROL_PLANE, expectNoWork, expectState, nodeOf, parkedIn, problemsOf, running } from './rig.ts';

const file = { hosts: [...CONTROL_PLANE, 'w1', 'w2'] };
const extraArgs = (name, value) => ({ extraArgs: [{ name, value }] });
const on = (hosts, program) => hosts.map((host) => `${host} ${program}`);

test.each([
  ['a flag', { configuration: { scheduler: extraArgs('v', '2') } }, on(CONTROL_PLANE, 'kube-scheduler')],
  ['a SAN', { configuration: { apiServer: { certSANs: ['api.example'] } } }, on(CONTROL_PLANE, 'kube-apiserver')],
  ['a kubelet setting', { kubelet: { maxPods: 50 } }, on(file.hosts, 'kubelet')],
  ["one host's kubelet flag", { entries: { w2: { kubeletArgs: { v: '2' } } } }, ['w2 kubelet']],
  ['a label', { entries: { w1: { labels: { rack: 'a' } } } }, []],
])('changing %s restarts what the plan says and what it affects, and drains nothing', async (_, edit, restarts) => {
  const { world, operator } = await running(file);
  const { hosts } = await operator.plan({ ...file, ...edit });
  const planned = hosts.flatMap(({ name, changes }) =>
    changes.flatMap((each) => (each.restarts ? `${name} ${each.restarts}` : [])),
  );
  expectState(await operator.apply({ ...file, ...edit }), 'done');
  expect({ planned, restarts: world.restarts, drains: world.drains }).toEqual({
    planned: restarts,
    restarts,
    drains: [],
  });
  await expectNoWork(operator, { ...file, ...edit });
});

test("a host's API server and kubelet restart with its etcd member, and nothing else does", async () => {
  const { world, operator } = await running(file);
  expectState(
    await operator.apply({ ...file, configuration: { etcd: { local: extraArgs('log-level', 'warn') } } }),
    'done',
  );
  expect(world.restarts).toEqual(
    CONTROL_PLANE.flatMap((host) => [`${host} kubelet`, `${host} etcd`, `${host} kube-apiserver`]),
  );
});

test("labels and taints that leave the file leave the Node, and other people's stay", async () => {
  const { world, operator } = await running(file);
  const theirs = { key: 'theirs', effect: 'NoSchedule' };
  world.store.patch(nodeRef('w1'), { metadata: { labels: { owner: 'them' } }, spec: { taints: [theirs] } });
  const marks = () => ({ labels: nodeOf(world, 'w1').metadata.labels, taints: nodeOf(world, 'w1').spec.taints });
  const before = marks();

  const marked = { ...file, entries: { w1: { labels: { rack: 'a' }, taints: ['gpu=yes:NoSchedule'] } } };
  expectState(await operator.apply(marked), 'done');
  const gpu = { key: 'gpu', value: 'yes', effect: 'NoSchedule' };
  expect(marks()).toEqual({ labels: { ...before.labels, rack: 'a' }, taints: [theirs, gpu] });
  expectState(await operator.apply(file), 'done');
  expect(marks()).toEqual(before);
});

test('a hand edit shows as a diff, makes a saved plan stale, and is undone', async () => {
  const { world, operator } = await running(file);
  const saved = await operator.plan(file);
  assertFresh(saved, await operator.plan(file));
  const [{ disk }, path] = [world.machine('w1'), `${KUBELET_DIR}/config.yaml`];
  const original = disk.text(path);
  disk.write(path, `${original}maxPods: 3\n`);

  const plan = await operator.plan(file);
  expect(plan.hosts.flatMap(({ changes }) => changes)[0]).toMatchObject({
    what: path,
    diff: expect.stringContaining('\n-maxPods: 3'),
  });
  expect(() => assertFresh(saved, plan)).toThrow('stale');
  expectState(await operator.apply(file), 'done');
  expect(disk.text(path)).toBe(original);
});

test("a bad flag is put back on the one host that it reached, with the server's own error", async () => {
  const { world, operator } = await running(file);
  const withFlag = (name) => ({ ...file, configuration: { apiServer: extraArgs(name, '7') } });
  const manifests = () => CONTROL_PLANE.map((host) => world.machine(host).disk.text(manifestPath('kube-apiserver')));
  const before = manifests();
  world.unknownFlags.add('--audit-log-maxsize');

  const progress = expectState(await operator.apply(withFlag('audit-log-maxsize')), 'parked');
  expect(parkedIn(progress)).toEqual(['cp1 control-plane']);
  expect(problemsOf(progress)).toMatchObject([
    {
      reason: expect.stringContaining('was put back as it was, and is healthy'),
      evidence: expect.arrayContaining(['Error: unknown flag: --audit-log-maxsize']),
    },
  ]);
  expect(manifests()).toEqual(before);
  // With its API server down, the host's kubelet is restarted to put the pod back.
  expect(world.restarts).toEqual(['cp1 kube-apiserver', 'cp1 kubelet', 'cp1 kube-apiserver']);

  expectState(await operator.apply(withFlag('audit-log-maxage')), 'done');
  await expectNoWork(operator, withFlag('audit-log-maxage'));
});

describe('while one etcd member is down', () => {
  const edited = { ...file, configuration: { etcd: { local: extraArgs('log-level', 'warn') } } };

  test('because its host is off, no other is restarted, even after a skip', async () => {
    const { world, operator } = await running(file);
    world.machine('cp3').powerOff();
    const progress = expectState(await operator.apply({ ...edited, timeouts: { etcdAPICall: '1s' } }), 'parked');
    expect(problemsOf(progress)).toMatchObject([{ name: 'Quorum', host: addressOf('cp1') }]);
    expect(problemsOf(await operator.steer('skip'))).toMatchObject([{ name: 'Quorum', host: addressOf('cp2') }]);
    expect(world.restarts).toEqual([]);
  });

  test('because its manifest is gone, it is repaired first', async () => {
    const { world, operator } = await running(file);
    world.machine('cp3').disk.remove(manifestPath('etcd'));
    world.settle();
    expectState(await operator.apply(edited), 'done');
    expect(world.restarts.filter((each) => each.endsWith('etcd'))).toEqual(on(['cp3', 'cp1', 'cp2'], 'etcd'));
  });
});

describe('an apply is narrowed', () => {
  const edited = {
    ...file,
    kubelet: { maxPods: 50 },
    configuration: { scheduler: extraArgs('v', '2'), apiServer: extraArgs('v', '2') },
  };

  test('by --limit to a host, and the next one does the rest', async () => {
    const { world, operator } = await running(file);
    expectState(await operator.apply(edited, { limit: ['W2'] }), 'done');
    expect(world.restarts).toEqual(['w2 kubelet']);
    expectState(await operator.apply(edited), 'done');
    expect(world.restarts.filter((restart) => restart.startsWith('w'))).toEqual(['w2 kubelet', 'w1 kubelet']);
    await expectNoWork(operator, edited);
  });

  test('by --phase to one component', async () => {
    const { world, operator } = await running(file);
    expectState(await operator.apply(edited, { phases: ['control-plane/apiserver'] }), 'done');
    expect(world.restarts).toEqual(on(CONTROL_PLANE, 'kube-apiserver'));
  });

  test('by --skip-phases to the others', async () => {
    const { world, operator } = await running(file);
    expectState(await operator.apply(edited, { skipPhases: ['control-plane'] }), 'done');
    expect(world.restarts).toEqual(on(file.hosts, 'kubelet'));
  });
});

test('a changed image is on every host before anything stops for it', async () => {
  const { world, operator } = await running(file);
  const { steps } = await operator.apply({ ...file, configuration: { etcd: { local: { imageTag: '3.5.22-0' } } } });
  const pulls = steps.filter(({ changed }) => changed.includes('registry.k8s.io/etcd:3.5.22-0'));
  expect(pulls.map(({ name }) => name)).toEqual(CONTROL_PLANE);
  expect(steps.indexOf(pulls.at(-1))).toBeLessThan(steps.findIndex(({ phase }) => phase === 'control-plane'));
  expect(world.restarts).toContain('cp1 etcd');
});

test('a renewal keeps a SAN that has reached one host, and brings it to no other', async () => {
  const { world, operator } = await running(file);
  const edited = { ...file, configuration: { apiServer: { certSANs: ['api.example', '2001:db8::1'] } } };
  const certificates = () =>
    CONTROL_PLANE.map(
      (host) => new X509Certificate(world.machine(host).disk.text('/etc/kubernetes/pki/apiserver.crt')),
    );
  expectState(await operator.apply(edited, { limit: ['cp2'] }), 'done');
  const [, before] = certificates();
  expectState(await operator.renew(edited), 'done');
  const named = certificates().map((each) =>
    [each.checkHost('api.example'), each.checkIP('2001:db8::1')].join(' ').trim(),
  );
  expect(named).toEqual(['', 'api.example 2001:db8::1', '']);
  expect(certificates()[1].serialNumber).not.toBe(before.serialNumber);
});

test('where one apply adds a worker and changes a member, the routes are written after that change', async () => {
  const { world, operator } = await running({ hosts: ['cp1', 'w1'] });
  const hasJoined = () => world.machine('w2').disk.text(HOST_RECORD)?.includes('"joined": true');
  operator.line.before = ({ host, call }) =>
    host === 'w1' && call === 'fenced.service' && vi.waitUntil(hasJoined, 60_000);
  expectState(
    await operator.apply({ hosts: ['cp1', 'w1', 'w2'], entries: { w1: { kubeletArgs: { v: '2' } } } }),
    'done',
  );
  expect(world.restarts.filter((restart) => /^(w1 kubelet|cp1)/.test(restart))).toEqual([
    'w1 kubelet',
    'cp1 slipway-network',
  ]);
});

describe("on its way to etcd's next minor", () => {
  const etcdAt = (imageTag) => ({ ...file, configuration: { etcd: { local: { imageTag } } } });
  const tagOn = (world, host) => /etcd:(\S+)/.exec(world.machine(host).disk.text(manifestPath('etcd')))[1];
  /** The image of each etcd that starts from now on. */
  function watch(world) {
    const started = [];
    const note = world.note.bind(world);
    world.note = (host, did, what) => {
      if (did === 'start' && what === 'etcd' && started.at(-1) !== `${host} ${tagOn(world, host)}`)
        started.push(`${host} ${tagOn(world, host)}`);
      note(host, did, what);
    };
    return started;
  }

  test.each([
    ['an upgrade', { ...file, version: '1.34.3' }],
    ['a new imageTag', etcdAt('3.6.5-0')],
  ])('%s takes every member through the patch release that etcd asks for', async (_, wanted) => {
    const { world, operator } = await running(file);
    const { changes, warnings } = await operator.plan(wanted);
    expect([changes[0].reason, warnings]).toEqual([expect.stringContaining('passes through 3.5.32'), []]);
    const started = watch(world);
    expectState(await operator.apply(wanted), 'done');
    expect(started.slice(0, 6)).toEqual([...on(CONTROL_PLANE, '3.5.32-0'), ...on(CONTROL_PLANE, '3.6.5-0')]);
    await expectNoWork(operator, wanted);
  });

  test('a member that has arrived is never moved back', async () => {
    const { world, operator } = await running(file);
    const wanted = { ...etcdAt('3.6.5-0'), cluster: { rollout: { canary: 1 } } };
    expectState(await operator.apply(wanted), 'waiting');
    expectState(await operator.steer('approve'), 'waiting');
    expect(CONTROL_PLANE.map((host) => tagOn(world, host))).toEqual(['3.6.5-0', '3.5.32-0', '3.5.32-0']);
    const started = watch(world);
    expectState(await operator.apply(etcdAt('3.6.6-0'), { takeOver: true }), 'waiting');
    expect(started.join()).not.toContain('3.5');
  });
});
