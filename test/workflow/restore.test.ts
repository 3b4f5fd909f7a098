// test/scenarios/restore-faults.test.ts has the longer cases.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { describe, expect, test } from 'vitest';
import { readArchive, writeArchive } from '../../access/crypto/backup-archive.ts';
import { lastBackupOf } from '../../audit/history.ts';
import { FENCE } from '../../cluster/paths.ts';
import { CA } from '../fakes/machine.ts';
import {
  backedUp,
  backUp,
  expectRestored,
  file,
  identity,
  keyFile,
  newPath,
  note,
  recipient,
  wipe,
} from './backups.ts';
import { addressOf, CONTROL_PLANE, expectState, OLD, parkedIn, problemsOf, refusalOf, running } from './rig.ts';

const moved = { hosts: ['cp4', 'cp2', 'w1', 'w2'] };

describe('a backup', () => {
  test('changes nothing but the audit trail, and comes from another host when the first is dead', async () => {
    const { world, operator } = await running(file);
    world.machine('cp1').powerOff();
    const report = await backUp(operator, { key: { recipient } });
    expect(report).toMatchObject({ version: OLD, verified: 'checksum', warnings: [] });
    expect(['cp2', 'cp3'].map(addressOf)).toContain(report.host);
    expect(operator.line.changes).toEqual([]);
    const client = await operator.open(file);
    const [record] = await client.history();
    expect(record).toMatchObject({ kind: 'backup', details: { sha256: report.sha256, recipient } });
    expect(await lastBackupOf(client)).toBe(record.startedAt);
    const { files } = await readArchive(report.path, identity);
    expect(files).toHaveLength(12);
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
    const { summary } = await (await operator.open(moved)).propose({ command: 'restore', options: backup });
    expect(summary).toContain('  delete the Nodes of the replaced control-plane hosts cp1, cp3');
    expectState(await operator.restore(moved, backup), 'done');
    await expectRestored(world, moved);
    const client = await operator.open(moved);
    expect(await client.history()).toMatchObject([
      { kind: 'restore', outcome: 'done', versions: { before: undefined, after: OLD } },
      { kind: 'apply', plan: { create: true } },
    ]);
    expect(await client.verifyHistory()).toMatchObject({ ok: true, copies: [{ state: 'whole' }, { state: 'whole' }] });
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
});
