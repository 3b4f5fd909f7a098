import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readArchive, writeArchive } from '../../access/archive.ts';
import { newBackupKey, takeBackup } from '../../client/backup.ts';
import { proposeRestore } from '../../client/restore.ts';
import { FENCE } from '../../cluster/paths.ts';
import { CA } from '../fakes/machine.ts';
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
  parkedIn,
  problemsOf,
  refusalOf,
  running,
} from './rig.ts';

const file = { hosts: [...CONTROL_PLANE, 'w1', 'w2'] };
const moved = { hosts: ['cp4', 'cp2', 'w1', 'w2'] };
const { identity, recipient } = await newBackupKey();
const keyFile = join(office.folder, 'backup.key');
await writeFile(keyFile, identity);
let count = 0;
const newPath = () => join(office.folder, `${++count}.backup`);

const note = (world, name: string) =>
  world.store.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'shop', name } });
const notesIn = (world) => world.store.list('ConfigMap', { namespace: 'shop' }).map(({ metadata }) => metadata.name);
const wipe = (world, ...hosts: string[]) => hosts.forEach((host) => world.machine(host).wipe());
const backUp = async (operator, options = {}) =>
  takeBackup(await operator.open(file), { path: newPath(), key: { keyFile }, ...options });

/** A cluster with the note `before` in its backup, and the note `after` beside it. */
async function backedUp() {
  const { world, operator } = await running(file);
  note(world, 'before');
  const { path } = await backUp(operator);
  note(world, 'after');
  return { world, operator, backup: { path, keyFile } };
}

/** Stopping a working control plane breaks rules that every other operation must keep. */
function forgiveTheStop(world): void {
  const others = world.violations.filter((each) => !/^(Two voters down|Undrained: the kubelet on cp)/.test(each));
  world.violations.splice(0, Infinity, ...others);
}

async function expectRestored(world, to = file) {
  expect(notesIn(world)).toEqual(['before']);
  expect(membersIn(world)).toEqual(to.hosts.filter((host) => host.startsWith('cp')).sort());
  expect(nodesIn(world)).toEqual(at(OLD, to.hosts).sort());
  expect(world.store.list('Node')).toHaveLength(to.hosts.length);
  await expectNoWork(office.operator(world), to);
}

describe('a backup', () => {
  test('changes nothing, and comes from another host when the first is dead', async () => {
    const { world, operator } = await running(file);
    world.machine('cp1').powerOff();
    const report = await backUp(operator, { key: { recipient } });
    expect(report).toMatchObject({ version: OLD, verified: 'checksum', warnings: [] });
    expect(['cp2', 'cp3'].map(addressOf)).toContain(report.host);
    expect(operator.line.changes).toEqual([]);
    const { files } = await readArchive(report.path, identity);
    expect(files).toHaveLength(8);
    expect(files.find(({ path }) => path === CA)?.content).toBe(world.machine('cp2').disk.text(CA));
  });

  test('is not written with a CA that lacks its key, or without the snapshot that was asked for', async () => {
    const { world, operator } = await running(file);
    const path = newPath();
    expect(await refusalOf(operator, () => backUp(operator, { path, beforeUpgrade: true }))).toMatchObject([
      { name: 'NoSnapshot' },
    ]);
    for (const { disk } of CONTROL_PLANE.map((host) => world.machine(host)))
      disk.write('/etc/kubernetes/pki/front-proxy-ca.key', disk.text('/etc/kubernetes/pki/ca.key'));
    await expect(backUp(operator, { path })).rejects.toThrow(/front-proxy-ca.crt on the host does not go with its key/);
    expect(existsSync(path)).toBe(false);
  });

  test('never replaces a file, and does not repeat a key that was given in place of its file', async () => {
    const { operator } = await running(file);
    await expect(backUp(operator, { path: keyFile })).rejects.toThrow(/exists already/);
    expect(await readFile(keyFile, 'utf8')).toBe(identity);
    const secret = identity.trim().split('\n').at(-1);
    await expect(backUp(operator, { key: { keyFile: secret } })).rejects.toThrow(
      /^--key takes a file, not the key itself.$/,
    );
  });
});

describe('a restore', () => {
  test('rebuilds a cluster of which every host is lost, on other control-plane hosts', async () => {
    const { world, operator, backup } = await backedUp();
    wipe(world, ...file.hosts);
    const { summary } = await proposeRestore(await operator.open(moved), backup);
    expect(summary).toContain('  delete the Nodes of the replaced control-plane hosts cp1, cp3');
    expectState(await operator.restore(moved, backup), 'done');
    await expectRestored(world, moved);
  });

  test("takes a backup from the last member of a lost quorum, and keeps that member's data", async () => {
    const { world, operator } = await running(file);
    note(world, 'before');
    wipe(world, 'cp1', 'cp3');
    const { path, warnings } = await backUp(operator);
    expect(warnings).toMatchObject([{ name: 'EtcdHealth' }]);
    const { disk } = world.machine('cp2');
    const data = disk.text('/var/lib/etcd/member/wal/0.wal');
    expectState(await operator.restore(file, { path, keyFile }), 'done');
    await expectRestored(world);
    const aside = disk.list('/var/lib/etcd').filter((name) => name !== 'member');
    expect(aside.map((name) => disk.text(`/var/lib/etcd/${name}/wal/0.wal`))).toEqual([data]);
  });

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

  test('outranks the fence of a worker that does not answer', async () => {
    const { world, operator, backup } = await backedUp();
    const epochOn = (host: string) => JSON.parse(world.machine(host).disk.text(FENCE)).epoch;
    expectState(await operator.renew(file), 'done');
    world.machine('w2').powerOff();
    wipe(world, ...CONTROL_PLANE, 'w1');
    expectState(await operator.restore(file, backup), 'done');
    expect(epochOn('cp1')).toBeGreaterThan(epochOn('w2'));
    expect(world.store.list('Pod', { labels: 'k8s-app=kube-dns', fields: 'spec.nodeName=w2' })).toEqual([]);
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

  test("parks with the tool's own words, holds apply and backup off, and finishes when it is run again", async () => {
    const { world, operator, backup } = await backedUp();
    wipe(world, ...CONTROL_PLANE);
    world.machine('cp1').broken.set('etcdctl', 'no space left on device');
    const parked = expectState(await operator.restore(file, backup), 'parked');
    expect(parkedIn(parked)).toEqual(['cp1 etcd/restore']);
    expect(problemsOf(parked)).toMatchObject([{ evidence: ['no space left on device'] }]);
    expect(await refusalOf(operator, () => operator.apply(file))).toMatchObject([{ name: 'Restoring' }]);
    await expect(backUp(operator)).rejects.toThrow(/A restore was begun/);
    world.machine('cp1').broken.clear();
    expect(expectState(await operator.restore(file, backup), 'done').id).toBe(parked.id);
    await expectRestored(world);
  });

  test('writes no file of an archive but the CAs and the service-account key', async () => {
    const { world, operator, backup } = await backedUp();
    const { manifest, files, snapshot } = await readArchive(backup.path, identity);
    const [path, extra] = [newPath(), { path: '/etc/motd', content: 'hello', mode: 0o644 }];
    await writeArchive(path, recipient, { manifest, files: [...files, extra], snapshot: snapshot() });
    wipe(world, ...CONTROL_PLANE);
    expectState(await operator.restore(file, { path, keyFile }), 'done');
    expect(world.machine('cp1').disk.file(extra.path)).toBeUndefined();
  });

  const without = (host: string) => ({ hosts: file.hosts.filter((each) => each !== host) });
  const withCp4 = { hosts: [...file.hosts, 'cp4'] };
  const ownedByAnother = ({ disk }) =>
    disk.write(
      '/var/lib/slipway/host.json',
      disk.text('/var/lib/slipway/host.json').replace(/"id": ".*"/, '"id": "other"'),
    );
  test.each([
    ['ControlPlaneUnknown', file, (world) => world.machine('cp3').powerOff()],
    ['ControlPlaneUnknown', { ...file, entries: { cp3: { hold: 'disk' } } }],
    ['EtcdAlive', without('cp3')],
    ['OtherCluster', { ...file, cluster: { name: 'other' } }],
    ['OtherCluster', file, (world) => ownedByAnother(world.machine('w1'))],
    ['FixedSetting', { ...file, configuration: { networking: { podSubnet: '10.200.0.0/16' } } }],
    ['ForeignInstall', withCp4, (world) => world.machine('cp4').disk.write('/etc/kubernetes/kubelet.conf', '')],
    ['NumCPU', withCp4, (world) => (world.machine('cp4').traits.cpus = 1)],
  ])('is refused as %s, and changes nothing', async (name, to, arrange = () => undefined) => {
    const { world, operator, backup } = await backedUp();
    arrange(world);
    expect(await refusalOf(operator, () => operator.restore(to, backup))).toMatchObject([{ name }]);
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
