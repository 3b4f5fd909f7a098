// Managed files, and what a plan says of its rollout.
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { takeBackup } from '../../activities/backup/take.ts';
import { planToKeep } from '../../audit/origin.ts';
import { planLines } from '../../cli/views/plan.ts';
import { printed } from '../../cli/views/text.ts';
import { FILE_INBOX } from '../../cluster/paths.ts';
import { adoptedFiles } from '../../planner/adopt/files.ts';
import { BROKEN } from '../fakes/world.ts';
import { forgiveTheStop, keyFile, newPath, wipe } from './backups.ts';
import { startWorker, viaWorker } from './host-workers/fleet.ts';
import {
  CONTROL_PLANE,
  deploy,
  expectNoWork,
  expectState,
  NEW,
  office,
  parkedIn,
  problemsOf,
  refusalOf,
  running,
  setting,
} from './rig.ts';

const plain = { hosts: [...CONTROL_PLANE, 'w1', 'w2'] };
const PATH = '/etc/kubernetes/policy/a.yaml';
const touched = (world) => [...new Set(world.restarts.map((each) => each.split(' ')[0]))];
const contents = (world, hosts = plain.hosts) => hosts.map((host) => world.machine(host).disk.text(PATH));
let sources = 0;

async function withFile(content: string, entry: object, base: object = plain) {
  const source = `./source-${++sources}`;
  await writeFile(join(office.folder, source), content);
  return { ...base, cluster: { files: [{ source, path: PATH, ...entry }] } };
}

test.each([
  ['kube-apiserver', CONTROL_PLANE, 'cp1 control-plane'],
  ['kubelet', ['w1', 'w2'], 'w1 kubelet-start'],
])('a file of %s is written, changed, put back with it, mended and deleted', async (user, hosts, step) => {
  const { world, operator } = await running(plain);
  world.parsedFiles.set(user, PATH);
  const holding = (content) => withFile(content, { usedBy: [user], hosts, mode: '0644' });
  const expectOnHosts = (content) =>
    expect(contents(world)).toEqual(plain.hosts.map((host) => (hosts.includes(host) ? content : undefined)));
  async function roll(file, restarted = hosts) {
    world.events.length = 0;
    expectState(await operator.apply(file), 'done');
    expect(touched(world)).toEqual(restarted);
    await expectNoWork(operator, file);
  }

  await roll(await holding('one\n'));
  const two = await holding('two\n');
  expect(printed(planLines(await operator.plan(two), []))).toMatch(/-one\n +\+two/);
  await roll(two);
  expectOnHosts('two\n');
  expect(world.machine(hosts[0]).disk.list(FILE_INBOX)).toEqual([]);

  world.events.length = 0;
  const parked = expectState(await operator.apply(await holding(BROKEN)), 'parked');
  expect([parkedIn(parked), touched(world)]).toEqual([[step], [hosts[0]]]);
  expect(problemsOf(parked)[0].reason).toContain('put back as it was, and is healthy');
  expectState(await operator.steer('cancel'), 'cancelled');
  expectOnHosts('two\n');
  expect((await operator.plan(two)).hosts.filter(({ action }) => action !== 'none')).toEqual([]);

  world.machine(hosts[1]).disk.write(PATH, 'edited\n', 0o644);
  // A kubelet records what it started with, and so needs no restart for an edit that is undone.
  await roll(two, user === 'kubelet' ? [] : [hosts[1]]);
  expectOnHosts('two\n');
  await roll(plain);
  expectOnHosts(undefined);
});

test('a file that was there is set aside if it differs, and is never deleted if it does not', async () => {
  const { world, operator } = await running(plain);
  world.machine('w1').disk.write(PATH, 'mine', 0o600);
  world.machine('w2').disk.write(PATH, 'new', 0o600);
  expectState(await operator.apply(await withFile('new', {})), 'done');
  expect(world.restarts).toEqual([]);
  const [, aside] = world.machine('w1').disk.list('/etc/kubernetes/policy');
  expect(world.machine('w1').disk.text(`/etc/kubernetes/policy/${aside}`)).toBe('mine');
  expectState(await operator.reset(plain), 'done');
  forgiveTheStop(world);
  expect(contents(world)).toEqual([undefined, undefined, undefined, undefined, 'new']);
});

test('a file that a flag still names is not dropped, and one whose source or hosts are lacking is not planned', async () => {
  const { operator } = await running(plain);
  const named = {
    ...plain,
    configuration: {
      controllerManager: { extraArgs: [{ name: 'tls-cert-file', value: '/etc/kubernetes/pki/own.pem' }] },
    },
  };
  expectState(
    await operator.apply(
      await withFile('a', { path: '/etc/kubernetes/pki/own.pem', usedBy: ['kube-controller-manager'] }, named),
    ),
    'done',
  );
  const refused = async (file) => (await refusalOf(operator, () => operator.apply(file)))[0].reason;
  expect(await refused(named)).toContain('is dropped from files');
  expect(await refused(await withFile('a', { source: { env: 'SLIPWAY_TEST_UNSET' } }))).toContain('SLIPWAY_TEST_UNSET');
  expect(await refused(await withFile('a', { hosts: ['w9'] }))).toContain('matches no host');
});

test('a secret file reaches a host worker sealed, and is in no plan or record', async () => {
  const { world, operator } = setting();
  const file = await withFile('swordfish', { usedBy: ['kubelet'] }, { hosts: ['cp1', 'w1'], entries: viaWorker('w1') });
  await startWorker(operator, 'w1');
  const plan = await operator.plan(file);
  const progress = expectState(await operator.apply(file), 'done');
  expect(contents(world, file.hosts)).toEqual(['swordfish', 'swordfish']);
  expect(world.machine('w1').disk.file(PATH).mode).toBe(0o600);
  expect(
    JSON.stringify([plan, progress]) + world.machine('cp1').disk.text('/var/lib/slipway/cluster.json'),
  ).not.toContain('swordfish');
  await expectNoWork(operator, file);
});

test('a backup holds the files, so a restore onto wiped hosts needs no source', async () => {
  const { world, operator } = await running(plain);
  const file = await withFile('for workers', { usedBy: ['kubelet'], hosts: ['worker'] });
  file.cluster.files.push(...(await withFile('for servers', { usedBy: ['kube-apiserver'] })).cluster.files);
  expectState(await operator.apply(file), 'done');
  const { path, files } = await takeBackup(await operator.open(file), { path: newPath(), key: { keyFile } });
  expect(files).toEqual([PATH]);
  for (const { source } of file.cluster.files) await rm(join(office.folder, source));
  wipe(world, 'w1', 'w2');
  const lacking = await takeBackup(await operator.open(plain), { path: newPath(), key: { keyFile } });
  const { warnings } = await (
    await operator.open(plain)
  ).propose({ command: 'restore', options: { path: lacking.path, keyFile } });
  expect([...lacking.warnings, ...warnings].map(({ name }) => name)).toEqual(
    expect.arrayContaining(['FileMissing', 'FilesLeftOut']),
  );
  wipe(world, ...plain.hosts);
  expectState(await operator.restore(plain, { path, keyFile }), 'done');
  forgiveTheStop(world);
  expect(contents(world)).toEqual([...Array(3).fill('for servers'), 'for workers', 'for workers']);
});

test("adopt lists the files that a cluster's flags name, an entry for each version", async () => {
  const { world, operator } = await running(plain);
  const path = '/etc/kubernetes/pki/own.pem';
  for (const host of CONTROL_PLANE) world.machine(host).disk.write(path, host === 'cp3' ? 'odd' : 'usual', 0o600);
  const file = {
    ...plain,
    configuration: { controllerManager: { extraArgs: [{ name: 'tls-cert-file', value: path }] } },
  };
  expectState(await operator.apply(file), 'done');
  const { read, cluster } = await operator.open(file);
  const { entries, sources } = await adoptedFiles(read, cluster, '.', []);
  expect(entries).toMatchObject([
    { path, mode: '0600', usedBy: ['kube-controller-manager'], hosts: ['192.0.2.11', '192.0.2.12'] },
    { hosts: ['192.0.2.13'] },
  ]);
  expect(sources.map(({ content, secret }) => [content, secret])).toEqual([
    ['usual', true],
    ['odd', true],
  ]);
});

test('a plan shows how it will roll, and the budget that would park a drain', async () => {
  const { world, operator } = await running(plain);
  deploy(world, 'web', 2, 2);
  const rollout = {
    canary: 1,
    hooks: { before: { run: 'echo leaving' } },
    windows: [{ days: ['sat'], from: '22:00', to: '04:00', timeZone: 'UTC' }],
  };
  const plan = await operator.plan({ ...plain, version: NEW, cluster: { rollout } });
  expect(plan.rollout.map(({ title, hosts, approveAfter }) => [title, hosts.join(), approveAfter])).toEqual([
    ['the control plane', 'cp1,cp2,cp3', 1],
    ["the control plane's nodes", 'cp1,cp2,cp3', undefined],
    ['the workers', 'w1,w2', 1],
  ]);
  expect(printed(planLines(plan, []))).toMatch(
    /approval after cp1\n +only within Sat 22:00-04:00 UTC\n.* as root.*\n +\| echo leaving/,
  );
  expect(JSON.stringify(planToKeep(plan))).not.toContain('echo leaving');
  expect(plan.warnings).toMatchObject([{ name: 'DisruptionBudget', reason: expect.stringContaining('shop/web') }]);
  const { warnings } = await (await operator.open(plain)).propose({ command: 'maintain', options: { reboot: true } });
  expect(warnings).toEqual(plan.warnings);
  expect(operator.line.changes).toEqual([]);
});
