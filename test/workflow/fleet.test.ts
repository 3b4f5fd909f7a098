// Rollouts in waves, on fake clusters.
import { writeFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { fleetPlanSections, fleetStatusLines } from '../../cli/views/fleet.ts';
import { printed } from '../../cli/views/text.ts';
import { EVERYTHING } from '../../cluster/intent.ts';
import { expectRollout, fleetOf } from './fleet-rig.ts';
import { turnsIn } from './fleets.ts';
import { NEW, OLD } from './operator.ts';

const labelled = (value) => ({ entries: { cp1: { labels: { tier: value } } } });
const labelIn = (world) => world.store.list('Node')[0].metadata.labels.tier;

test('an upgrade passes its waves: a parked cluster stops it and alerts once, and a retry and an approval finish it', async () => {
  const waves = [
    { name: 'dev', clusters: ['a', 'b'], parallel: 2, soak: '1s' },
    { name: 'prod', clusters: ['c'], approve: true },
  ];
  const fleet = await fleetOf('upgraded', waves, { failures: 1 });
  await expect(fleet.apply({ detach: true })).rejects.toThrow('No worker');
  await fleet.worker();
  expectRollout(await fleet.apply({ detach: true, waitForWindow: true }), 'waiting');
  expectRollout(await fleet.steer('approve'), 'done');
  await expect.poll(() => fleet.alerts.map(({ event }) => event), { timeout: 60_000 }).toEqual(['waiting']);
  fleet.alerts.length = 0;

  await fleet.write({ version: NEW, cluster: { rollout: { hooks: { before: { run: 'ready', timeout: '1s' } } } } });
  const text = printed(fleetPlanSections(await fleet.client.plan()).flat());
  expect([text.match(/POINT OF NO RETURN/g).length, text]).toEqual([
    1,
    expect.stringContaining('The same on 2 other clusters: b, c'),
  ]);
  fleet.worlds.b.failingScripts.add('ready');
  expect(turnsIn(expectRollout(await fleet.apply({ reason: 'the spring upgrade' }), 'parked'))).toEqual([
    'a done',
    'b parked',
    'c pending',
  ]);
  await expect
    .poll(() => fleet.alerts, { timeout: 60_000 })
    .toMatchObject([
      {
        event: 'parked',
        cluster: 'b',
        fleet: 'upgraded',
        host: 'cp1',
        cause: expect.stringContaining('before hook'),
        next: expect.stringContaining('slipway retry'),
      },
    ]);
  await expect(fleet.steer('retry', 'a')).rejects.toThrow('nothing to retry for a');
  await expect(fleet.steer('approve')).rejects.toThrow('nothing to approve');

  fleet.worlds.b.failingScripts.clear();
  await fleet.rollouts.steer({ command: 'retry', clusters: [' B '] });
  expect(expectRollout(await fleet.follow({ waitForWindow: true }), 'waiting').waiting.reason).toContain('wave prod');
  expect(fleet.versions()).toEqual([NEW, NEW, OLD]);
  const { id } = expectRollout(await fleet.steer('approve'), 'done');
  expect([fleet.versions(), fleet.alerts.map(({ event }) => event)]).toEqual([
    [NEW, NEW, NEW],
    ['parked', 'waiting'],
  ]);
  const [record] = await (await fleet.open('c')).history();
  expect(record).toMatchObject({ reason: 'the spring upgrade', details: { Rollout: `${id} of fleet upgraded` } });

  // A cluster of the fleet can still be left to its worker alone.
  await fleet.write({ version: NEW, ...labelled('own') }, ['a']);
  const own = await fleet.open('a');
  await (await own.proposeApply(EVERYTHING, { detach: true })).start();
  expect((await own.follow(() => undefined, { onlyWatch: true })).state).toBe('done');
});

test('with no worker a command runs it; a changed plan, a pause and an unhealthy cluster each hold it up', async () => {
  const waves = [
    { name: 'dev', clusters: ['d'] },
    { name: 'prod', clusters: ['e', 'f'], approve: true },
  ];
  const fleet = await fleetOf('held', waves);
  await fleet.apply();
  expectRollout(await fleet.steer('approve'), 'done');
  await fleet.write(labelled('one'));
  expectRollout(await fleet.apply(), 'waiting');

  await fleet.write(labelled('two'), ['e']);
  await fleet.rollouts.steer({ command: 'pause', clusters: ['f'] });
  fleet.worlds.d.machine('cp1').powerOff();
  expect(turnsIn(expectRollout(await fleet.steer('approve'), 'parked'))).toEqual([
    'd parked',
    'e pending',
    'f pending',
  ]);
  await writeFile(fleet.fileOf('f'), 'kind: Cluster');
  const status = printed(fleetStatusLines(await fleet.client.status(), (...words) => words.join(' '), Date.now()));
  expect(status).toMatch(/\nd +- +unknown[^]*\ne +1.33.4 +healthy[^]*f:\n +\[InvalidFile[^]*d is parked/);
  await fleet.write(labelled('one'), ['f']);

  fleet.worlds.d.machine('cp1').reboot();
  const stale = expectRollout(await fleet.steer('retry'), 'parked');
  expect([turnsIn(stale), stale.waves[1].clusters[0].problems[0].name]).toEqual([
    ['d done', 'e parked', 'f pending'],
    'StalePlan',
  ]);
  expect(turnsIn(expectRollout(await fleet.steer('skip', 'e'), 'waiting'))).toEqual([
    'd done',
    'e skipped',
    'f waiting',
  ]);
  expectRollout(await fleet.steer('resume'), 'incomplete');
  expect(Object.values(fleet.worlds).map(labelIn)).toEqual(['one', undefined, 'one']);
});

test('a corrected file replaces a parked rollout and its operation, which keeps the soak; cancel ends both', async () => {
  const waves = [
    { name: 'dev', clusters: ['g'] },
    { name: 'prod', clusters: ['h'] },
  ];
  const fleet = await fleetOf('mended', waves);
  await fleet.worker();
  expectRollout(await fleet.apply(), 'done');
  const hooked = (run) => ({ ...labelled('one'), cluster: { rollout: { hooks: { before: { run, timeout: '1s' } } } } });
  fleet.worlds.g.failingScripts.add('wrong');
  await fleet.write(hooked('wrong'));
  expectRollout(await fleet.apply(), 'parked');
  expectRollout(await fleet.steer('cancel'), 'cancelled');
  expect((await (await fleet.open('g')).current()).state).toBe('cancelled');

  expectRollout(await fleet.apply(), 'parked');
  await fleet.write(hooked('right'));
  const plan = await fleet.client.plan();
  plan.waves[0].soakSeconds = 3600;
  await fleet.rollouts.start(plan, {});
  const { waiting } = expectRollout(await fleet.follow(), 'waiting');
  const again = await fleet.client.plan();
  again.waves[0].soakSeconds = 3600;
  await fleet.rollouts.start(again, {});
  expect(expectRollout(await fleet.follow(), 'waiting').waiting).toEqual(waiting);
  expect(Object.values(fleet.worlds).map(labelIn)).toEqual(['one', undefined]);
  expectRollout(await fleet.steer('cancel'), 'cancelled');
});
