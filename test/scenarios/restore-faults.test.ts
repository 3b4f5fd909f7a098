// Restores on fake hosts that take several operations each.
import { describe, expect, test } from 'vitest';
import { backedUp, backUp, expectRestored, file, forgiveTheStop, keyFile, note, wipe } from '../workflow/backups.ts';
import { at, CONTROL_PLANE, expectState, NEW, nodesIn, office, OLD, running } from '../workflow/rig.ts';

describe('a restore', () => {
  test('raises the revision at each restore of one backup, and registers a worker that joined after it', async () => {
    const { world, operator, backup } = await backedUp();
    const grown = { hosts: [...file.hosts, 'w3'] };
    expectState(await operator.apply(grown), 'done');
    for (let round = 0; round < 2; round++) {
      const before = world.store.revision;
      expectState(await operator.restore(grown, backup), 'done');
      expect(world.store.revision).toBeGreaterThan(before);
    }
    forgiveTheStop(world);
    await expectRestored(world, grown);
  });

  test('leads back from an upgrade, and the next apply takes the workers back with a drain', async () => {
    const { world, operator } = await running(file);
    note(world, 'before');
    expectState(await operator.apply({ ...file, version: NEW }), 'done');
    note(world, 'after');
    const report = await backUp(operator, { beforeUpgrade: true });
    expect(report).toMatchObject({ version: OLD, beforeUpgradeTo: NEW, verified: 'decrypted' });
    const { warnings } = expectState(await operator.restore(file, { path: report.path, keyFile }), 'done');
    forgiveTheStop(world);
    expect(warnings).toMatchObject([{ name: 'KubeletVersion' }, { name: 'KubeletVersion' }]);
    expect(nodesIn(world)).toEqual([...at(OLD, CONTROL_PLANE), ...at(NEW, ['w1', 'w2'])]);
    world.events = [];
    expectState(await operator.apply(file), 'done');
    expect(world.drains).toEqual(['w1', 'w2']);
    await expectRestored(world);
  });

  test("runs the backup's settings, and leaves the file's newer ones to the plan", async () => {
    const { world, operator, backup } = await backedUp();
    const changed = { ...file, configuration: { scheduler: { extraArgs: [{ name: 'v', value: '4' }] } } };
    wipe(world, ...CONTROL_PLANE);
    expectState(await operator.restore(changed, backup), 'done');
    await expectRestored(world);
    const changes = (await operator.plan(changed)).hosts.flatMap((host) => host.changes);
    expect(changes.map(({ restarts }) => restarts)).toEqual(CONTROL_PLANE.map(() => 'kube-scheduler'));
  });

  test('gets to the same end when the reply to every change on the first host is lost once', async () => {
    const { world, operator, backup } = await backedUp();
    wipe(world, 'cp2', 'cp3');
    const seen = new Set();
    operator.line.after = ({ host, call, args }) => {
      const key = JSON.stringify([call, args[0]], (field, value) => (field === 'content' ? undefined : value));
      return host === 'cp1' && seen.size < seen.add(key.replace(/[\d-]{6,}/g, '')).size;
    };
    let progress = await operator.restore(file, backup);
    for (let tries = 0; progress.state === 'parked' && tries < 10; tries++) progress = await operator.steer('retry');
    expectState(progress, 'done');
    expect(seen.size).toBeGreaterThan(20);
    await expectRestored(world);
  });

  test('finishes from an empty home after being killed at each change that moves data or starts a component', async () => {
    const { world, backup } = await backedUp();
    wipe(world, 'cp2', 'cp3');
    const places = [
      'cluster.json',
      'former-member',
      'snapshot.db',
      'etcd-restore.yaml","content',
      'data/member',
      'etcd.yaml","content',
      'etcd.addLearner',
      'kube-proxy-',
    ];
    for (const place of places) {
      const operator = office.operator(world);
      const { line } = operator;
      line.after = ({ call, args }) =>
        `${call} ${JSON.stringify(args[0])} ${args[1]}`.includes(place) && (operator.kill() ?? true);
      await operator.restore(file, { ...backup, takeOver: true });
      expect(line.cut, place).toBe(true);
    }
    expectState(await office.operator(world).restore(file, { ...backup, takeOver: true }), 'done');
    forgiveTheStop(world);
    await expectRestored(world);
  });
});
