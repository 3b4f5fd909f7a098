import { expect, test } from 'vitest';
import { newBackupKey } from '../../../access/crypto/age.ts';
import { takeBackup } from '../../../activities/backup/take.ts';
import { personalKubeconfig } from '../../../client/kubeconfig.ts';
import { addressOf, at, expectNoWork, expectState, NEW, nodesIn, office, problemsOf, setting } from '../rig.ts';
import { startWorker, viaWorker } from './fleet.ts';

const pair = { hosts: ['cp1', 'w1'], entries: viaWorker('w1') };
const named = (problems) => problems.map(({ name, host }) => `${name} ${host}`);

test('SSH hosts and worker hosts make one cluster, which is upgraded, shrunk and reset', async () => {
  const { world, operator } = setting();
  const file = { hosts: ['cp1', 'w1', 'w2'], entries: viaWorker('cp1', 'w1') };
  const [cp1, w1] = await Promise.all(['cp1', 'w1'].map((host) => startWorker(operator, host)));
  const changed = ({ changes }) => [...new Set(changes.map(({ host }) => host))];

  expectState(await operator.apply(file), 'done');
  expect([operator.line, cp1.line, w1.line].map(changed)).toEqual([['w2'], ['cp1'], ['w1']]);
  const upgraded = { ...file, version: NEW };
  expectState(await operator.apply(upgraded), 'done');
  expect(nodesIn(world)).toEqual(at(NEW, file.hosts));
  await expectNoWork(operator, upgraded);
  const { content } = await personalKubeconfig(await operator.open(upgraded), { user: 'ada', seconds: 600 });
  expect(content).toContain('client-certificate-data');

  const backup = { path: `${office.folder}/backup`, key: { recipient: (await newBackupKey()).recipient } };
  await expect(takeBackup(await operator.open(upgraded), backup)).rejects.toThrow('too large to pass through Temporal');

  // The file no longer says how to reach w1, but the cluster's record does.
  const smaller = { ...upgraded, hosts: ['cp1', 'w2'] };
  expectState(await operator.remove(smaller, 'w1'), 'done');
  expectState(await operator.reset(smaller), 'done');
  expect(
    world.events
      .filter(({ did }) => did === 'wipe')
      .map(({ host }) => host)
      .sort(),
  ).toEqual(file.hosts);
  expect(changed(operator.line)).toEqual(['w2']);
});

test('an outdated worker is named and parks its host, which joins once the worker is updated', async () => {
  const { world, operator } = setting();
  const current = await startWorker(operator, 'w1');
  const proposal = await (
    await operator.open(pair)
  ).proposeApply({ limit: [], phases: [], skipPhases: [], ignorePreflightErrors: [] });
  await current.stop();
  const outdated = await startWorker(operator, 'w1', { build: 'yesterday' });
  await proposal.start();
  const problems = problemsOf(expectState(await operator.follow(), 'parked'));
  expect(named(problems)).toEqual([`HostWorkerOutdated ${addressOf('w1')}`]);
  expect(problems[0].reason).toContain('yesterday');
  expect(outdated.line.changes).toEqual([]);

  await outdated.stop();
  await startWorker(operator, 'w1');
  expectState(await operator.steer('retry'), 'done');
  expect(nodesIn(world)).toHaveLength(2);
});

test('a missing worker, one with a foreign key and one of an earlier generation are named', async () => {
  const { world, operator } = setting();
  const entries = { ...viaWorker('w1', 'w2'), w3: { via: 'worker', keyGeneration: 2 } };
  await Promise.all([startWorker(office.operator(world), 'w2'), startWorker(operator, 'w3')]);
  const { hosts } = await (await operator.open({ hosts: ['cp1', 'w1', 'w2', 'w3'], entries })).survey();
  expect(named(hosts.flatMap(({ problems }) => problems))).toEqual([
    `HostWorkerMissing ${addressOf('w1')}`,
    `HostWorker ${addressOf('w2')}`,
    `HostWorkerMissing ${addressOf('w3')}`,
  ]);
});

test('the embedded server is refused, as no host can reach it', async () => {
  const operator = office.operator(setting().world, { ownServer: true });
  const { hosts } = await (await operator.open(pair)).survey();
  expect(hosts[1]).toMatchObject({
    refused: true,
    problems: [{ remedy: expect.stringContaining('TEMPORAL_ADDRESS') }],
  });
});
