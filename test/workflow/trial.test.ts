// A trial of the next minor, and the way back from it.
import { expect, test } from 'vitest';
import { planLines } from '../../cli/views/plan.ts';
import { printed } from '../../cli/views/text.ts';
import { statusOf } from '../../inspect/status.ts';
import { backUp, forgiveTheStop, keyFile } from './backups.ts';
import { expectRollout, fleetOf } from './fleet-rig.ts';
import { turnsIn } from './fleets.ts';
import {
  at,
  CONTROL_PLANE,
  expectNoWork,
  expectState,
  NEW,
  nodesIn,
  OLD,
  parkedIn,
  refusalOf,
  running,
} from './rig.ts';

const tried = (file, trial) => ({ ...file, version: NEW, cluster: { rollout: { trial } } });
const EMULATING = `${NEW} --emulated-version=${OLD.replace(/\.\d+$/, '')}`;

/** What the host's three components run, if they agree. */
function binariesOn(world, host) {
  const pods = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].map((name) =>
    world.machine(host).pods.byName.get(name),
  );
  const each = pods.map(({ version, spec }) =>
    [version, ...spec.command.filter((word) => word.includes('emulated'))].join(' '),
  );
  return [...new Set(each)].join(' and ');
}

test('during a trial hosts join and leave and certificates are renewed; it is rolled back, tried again and committed', async () => {
  const file = { version: OLD, hosts: CONTROL_PLANE };
  const { world, operator } = await running(file);
  const etcd = () => world.machine('cp1').pods.byName.get('etcd').version;
  const formerEtcd = etcd();
  expect(printed(planLines(await operator.plan(tried(file, '24h')), []))).toMatch(
    /Trial: .*\n.*Wait for .*\n.*\n.*NO RETURN/,
  );
  const { waiting } = expectState(await operator.apply(tried(file, '24h')), 'waiting');
  expect(CONTROL_PLANE.map((host) => binariesOn(world, host))).toEqual([EMULATING, EMULATING, EMULATING]);
  expect((await refusalOf(operator, () => operator.plan(file)))[0].remedy).toContain('slipway rollback');

  expect(expectState(await operator.renew(tried(file, '24h')), 'done').left.join()).toContain(
    '`slipway apply` takes it up',
  );
  expectState(await operator.remove(tried(file, '24h'), 'cp3'), 'done');
  const grown = { version: OLD, hosts: ['cp1', 'cp2', 'cp4', 'w1'] };
  expect(expectState(await operator.apply(tried(grown, '24h')), 'waiting').waiting.until).toBe(waiting.until);
  expect([nodesIn(world), binariesOn(world, 'cp4'), etcd()]).toEqual([at(OLD, grown.hosts), EMULATING, formerEtcd]);
  expect(await statusOf(await operator.open(tried(grown, '24h')))).toMatchObject({
    health: 'healthy',
    version: OLD,
    trial: { to: NEW, until: waiting.until },
  });

  expect(expectState(await operator.rollBack(tried(grown, '24h')), 'done').left.join()).toContain(`still names ${NEW}`);
  await expectNoWork(operator, grown);
  expect((await refusalOf(operator, () => operator.rollBack(grown)))[0].name).toBe('NoTrial');

  expectState(await operator.apply(tried(grown, 'approve')), 'waiting');
  expectState(await operator.steer('approve'), 'done');
  expect([nodesIn(world), binariesOn(world, 'cp4')]).toEqual([at(NEW, grown.hosts), NEW]);
  expect((await refusalOf(operator, () => operator.plan(grown)))[0].remedy).toContain('backup --before-upgrade');
});

test('a host that fails on the new binaries is rolled back with those that had moved', async () => {
  const file = { version: OLD, hosts: CONTROL_PLANE };
  const { world, operator } = await running(file);
  operator.line.after = () =>
    void (binariesOn(world, 'cp1') === EMULATING && world.unknownFlags.add('--emulated-version'));
  expect(parkedIn(expectState(await operator.apply(tried(file, '24h')), 'parked'))).toEqual([
    expect.stringMatching(/^cp. control-plane/),
  ]);
  expect(binariesOn(world, 'cp1')).toContain(NEW);
  expectState(await operator.rollBack(file), 'done');
  await expectNoWork(operator, file);
});

test('a trial that ends unhealthy does not commit until that is mended, and a backup of it restores the old minor', async () => {
  const file = { version: OLD, hosts: ['cp1', 'w1'] };
  const { world, operator } = await running(file);
  expectState(await operator.apply(tried(file, 'approve')), 'waiting');
  const { path } = await backUp(operator);
  world.machine('w1').powerOff();
  expect(parkedIn(expectState(await operator.steer('approve'), 'parked')).join()).toContain('trial/check');
  expect(binariesOn(world, 'cp1')).toBe(EMULATING);
  world.machine('w1').reboot();
  expectState(await operator.restore(file, { path, keyFile }), 'done');
  forgiveTheStop(world);
  await expectNoWork(operator, file);
  expectState(await operator.apply(tried(file, '1s'), { waitForWindow: true }), 'done');
  expect(nodesIn(world)).toEqual(at(NEW, file.hosts));
});

test('what a trial cannot carry is refused', async () => {
  const gates = { scheduler: { extraArgs: [{ name: 'feature-gates', value: 'MutatingAdmissionPolicy=true' }] } };
  const file = { version: OLD, hosts: ['cp1'], configuration: gates };
  const { world, operator } = await running(file);
  world.metrics = 'kubernetes_feature_enabled{name="MutatingAdmissionPolicy",stage="ALPHA"} 0';
  const reasons = async (changed) =>
    (await refusalOf(operator, () => operator.plan(tried(changed, '1h')))).map(({ reason }) => reason);
  expect(await reasons(file)).toEqual([
    expect.stringContaining('kube-scheduler runs with the alpha feature gate Mutating'),
  ]);
  expect(await reasons({ ...file, configuration: {} })).toEqual([expect.stringContaining('changes other settings')]);
});

test("a wave's clusters are all on trial before the first commits, and commit one at a time", async () => {
  const fleet = await fleetOf('tried', [{ name: 'dev', clusters: ['a', 'b'] }]);
  expectRollout(await fleet.apply(), 'done');
  await fleet.write({ version: NEW, cluster: { rollout: { trial: '24h' } } });
  const waiting = expectRollout(await fleet.apply(), 'waiting');
  expect([turnsIn(waiting), waiting.waiting.reason]).toEqual([
    ['a waiting', 'b waiting'],
    expect.stringContaining('dev is on trial'),
  ]);
  expect([binariesOn(fleet.worlds.a, 'cp1'), binariesOn(fleet.worlds.b, 'cp1')]).toEqual([EMULATING, EMULATING]);
  const seen = new Set();
  const count = (progress) => seen.add(turnsIn(progress).join());
  await fleet.rollouts.steer({ command: 'approve', clusters: [] });
  expectRollout(await fleet.rollouts.follow(count, { waitForWindow: true }), 'done');
  expect([fleet.versions(), fleet.alerts]).toEqual([[NEW, NEW], []]);
  expect([...seen].filter((turns) => turns.includes('running'))).toEqual(['a running,b waiting', 'a done,b running']);
});

test("a rollback parks its cluster's turn, and a wave's trial ends by itself", async () => {
  const fleet = await fleetOf('timed', [{ name: 'dev', clusters: ['a'] }]);
  expectRollout(await fleet.apply(), 'done');
  await fleet.write({ version: NEW, cluster: { rollout: { trial: '24h' } } });
  expectRollout(await fleet.apply(), 'waiting');
  const cluster = await fleet.open('a');
  await (await cluster.propose({ command: 'rollback' })).start();
  expectState(await cluster.follow(() => undefined), 'done');
  expectRollout(await fleet.follow({ waitForWindow: true }), 'parked');
  expect(binariesOn(fleet.worlds.a, 'cp1')).toBe(OLD);
  await fleet.write({ version: NEW, cluster: { rollout: { trial: '1s' } } });
  expectRollout(await fleet.apply({ waitForWindow: true }), 'done');
  expect(fleet.versions()).toEqual([NEW]);
});
