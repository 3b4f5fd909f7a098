// `status` and its bundle, over the real client with fake hosts.
import { execFileSync } from 'node:child_process';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { reportBug } from '../../cli/bug-report.ts';
import { statusOf } from '../../inspect/status.ts';
import { diskAt } from '../fixtures/facts.ts';
import { keysIn, secretsIn } from '../harness/secrets.ts';
import { addressOf, CONTROL_PLANE, office, running } from './rig.ts';

const FILE = {
  hosts: [...CONTROL_PLANE, 'w1'],
  cluster: { rollout: { hooks: { before: { run: 'notify PLANTED-hook' } } } },
  entries: Object.fromEntries(CONTROL_PLANE.map((name) => [name, { ignorePreflightErrors: ['ComponentSettings'] }])),
  configuration: {
    apiServer: {
      extraArgs: [{ name: 'oidc-client-secret', value: 'PLANTED-flag' }],
      extraEnvs: [{ name: 'DSN', value: 'PLANTED-variable' }],
    },
  },
};

test('status names each host with its own cause, and changes nothing', async () => {
  const { world, operator } = await running(FILE);
  const client = await operator.open(FILE);
  expect((await statusOf(client)).findings).toEqual([]);
  world.machine('w1').stop('kubelet.service');
  world.machine('cp1').traits.disks = [diskAt('/var/log', { freeBytes: 0 })];
  world.machine('cp2').broken.set('kube-apiserver', 'Error: unknown flag: --nonsense');
  world.machine('cp2').reboot();
  expect((await statusOf(client)).findings).toMatchObject([
    { host: addressOf('cp1'), name: 'DiskFull', reason: expect.stringContaining('/var/log is full') },
    { host: addressOf('cp2'), name: 'ApiServer', reason: expect.stringContaining('unknown flag: --nonsense') },
    { host: addressOf('w1'), name: 'Kubelet' },
  ]);
  expect(operator.line.changes).toEqual([]);
});

test('a bundle is private, holds no secret, tells of hosts that are down and replaces no file', async () => {
  const { world, operator } = await running(FILE);
  const { disk, journal } = world.machine('cp1');
  const key = disk.text('/etc/kubernetes/pki/ca.key');
  const admin = disk.text('/etc/kubernetes/admin.conf');
  journal.push(...key.split('\n'), ...admin.split('\n'), 'joining with abcdef.0123456789abcdef', 'an ordinary line');
  disk.write('/etc/kubernetes/manifests/.admin.conf', admin);
  disk.write('/var/lib/kubelet/config.yaml', 'staticPodURLHeader: {X-Key: [PLANTED-header]}');
  world.machine('cp2').up = world.machine('cp3').up = false;

  const path = join(office.folder, 'bundle.tar.gz');
  const output = { result: () => undefined, warn: () => undefined, note: () => undefined };
  const call = { open: () => operator.open(FILE), file: await operator.write(FILE), spell: String, output };
  expect(await reportBug(call, path)).toBe(0);
  expect(statSync(path).mode & 0o777).toBe(0o600);
  const archive = readFileSync(path);
  expect(
    gunzipSync(archive)
      .toString()
      .match(/.*PLANTED.*/g),
  ).toBeNull();
  expect(secretsIn(gunzipSync(archive), keysIn(key + admin))).toEqual([]);

  const inside = (name) => execFileSync('tar', ['-xzOf', path, `slipway-bundle/${name}`], { encoding: 'utf8' });
  const onHost = (host, name) => inside(`hosts/${addressOf(host)}/${name}`);
  expect(onHost('cp1', 'logs/kubelet.log')).toContain('an ordinary line');
  expect(onHost('cp1', 'etc/kubernetes/manifests/kube-apiserver.yaml')).toContain('--oidc-client-secret=(hidden)');
  expect(onHost('w1', 'var/lib/kubelet/config.yaml')).toContain('KubeletConfiguration');
  expect(inside('cluster.yaml')).toContain('podSubnet: 10.244.0.0/16');
  expect(JSON.parse(inside('history.json'))).toMatchObject([{ kind: 'apply' }]);
  expect(inside('status.json')).toContain('too few of its members answer Slipway');
  expect(JSON.parse(inside('bundle.json')).gaps).toEqual(
    ['cp2', 'cp3'].map((host) => expect.stringContaining(addressOf(host))),
  );

  await expect(reportBug(call, path)).rejects.toThrow('exists already');
  expect(readFileSync(path).equals(archive)).toBe(true);
});
