// Whole commands, from their arguments to their exit codes, over the real client and Temporal with fake hosts.
import { X509Certificate } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { readKubeconfig } from '../../render/pki/kubeconfigs.ts';
import { CA } from '../fakes/machine.ts';
import { addressOf, CONTROL_PLANE, nodesIn, office, running, setting } from './rig.ts';
import { saying, slipway } from './terminal.ts';

afterEach(() => vi.useRealTimers());

const FILE = { hosts: [...CONTROL_PLANE, 'w1'] };
const SMALL = { hosts: ['cp1', 'w1'] };

test('apply needs --yes without a terminal, survives Ctrl-C, and leaves an empty plan', async () => {
  const { world, operator } = setting();
  const command = (words, interruptAt?) => slipway(operator, SMALL, words, interruptAt);
  expect(await command('status')).toMatchObject(saying(0, 'stdout', 'not created yet'));
  expect(await command('plan --exit-code')).toMatchObject(saying(4, 'stdout', '2 hosts to join'));
  expect(await command('apply')).toMatchObject(saying(2, 'stderr', '--yes'));
  expect(operator.line.changes).toEqual([]);

  expect(await command('apply --yes', /certs: done/)).toMatchObject(saying(130, 'stderr', 'slipway resume -f'));
  const resumed = await command('resume');
  expect(resumed).toMatchObject(saying(0, 'stdout', 'slipway kubeconfig'));
  expect(resumed.stderr).not.toContain('cp1 preflight');
  expect(nodesIn(world)).toHaveLength(2);
  expect(await command('plan --exit-code')).toMatchObject(saying(0, 'stdout', 'Nothing to change'));
  expect(JSON.parse((await command('apply -o json')).stdout)).toMatchObject({ kind: 'Operation', operation: null });

  expect(await command('reset')).toMatchObject({ code: 2 });
  expect(await command('reset --yes')).toMatchObject({ code: 0 });
  expect(world.machine('cp1').disk.file(CA)).toBeUndefined();
});

test('an unreachable worker parks, and retry joins it once it is back', async () => {
  const { world, operator } = await running(FILE);
  const command = (words) => slipway(operator, { hosts: [...FILE.hosts, 'w2'] }, words);
  world.machine('w2').up = false;
  expect(await command('apply --yes')).toMatchObject(saying(3, 'stderr', `slipway retry ${addressOf('w2')} -f`));
  expect(await command('status')).toMatchObject(saying(0, 'stdout', 'is parked'));
  expect(await command(`skip ${addressOf('w2')}`)).toMatchObject({ code: 4 });
  expect(await command('apply --yes')).toMatchObject({ code: 3 });
  world.machine('w2').reboot();
  expect(await command('retry')).toMatchObject({ code: 0 });
  expect(nodesIn(world)).toHaveLength(5);
});

test('a saved plan runs unasked, unless it is stale', async () => {
  const { world, operator } = await running(FILE);
  const [path, edited] = [join(office.folder, 'plan.json'), { ...FILE, kubelet: { maxPods: 50 } }];
  expect(await slipway(operator, edited, `plan --limit w1 --out ${path}`)).toMatchObject(saying(0, 'stderr', path));
  const other = { ...FILE, kubelet: { maxPods: 60 } };
  expect(await slipway(operator, other, `apply --plan ${path}`)).toMatchObject(
    saying(2, 'stderr', /stale[^]*config.yaml/),
  );
  expect(await slipway(operator, edited, `apply --plan ${path}`)).toMatchObject({ code: 0 });
  const changed = FILE.hosts.filter((host) =>
    world.machine(host).disk.text('/var/lib/kubelet/config.yaml').includes('maxPods: 50'),
  );
  expect(changed).toEqual(['w1']);
});

test('a closed change window exits 6, and resume and cancel can both be used on it', async () => {
  const { operator } = await running(FILE);
  const hour = (ahead) => `${String((new Date().getUTCHours() + ahead) % 24).padStart(2, '0')}:00`;
  const windows = [{ from: hour(5), to: hour(6), timeZone: 'UTC' }];
  const command = (words) =>
    slipway(operator, { ...FILE, version: '1.34.3', cluster: { rollout: { windows } } }, words);
  expect(await command('apply --yes')).toMatchObject(saying(6, 'stdout', 'resume --wait-for-window'));
  expect(await command('resume')).toMatchObject({ code: 6 });
  expect(await command('cancel')).toMatchObject(saying(1, 'stdout', 'was cancelled'));
});

test('status works with dead hosts and a dead API, and names members that the file lacks', async () => {
  const { world, operator } = await running(FILE);
  const status = JSON.parse((await slipway(operator, { hosts: CONTROL_PLANE }, 'status -o json')).stdout);
  expect(status).toMatchObject({ format: 1, kind: 'Status', etcd: { voters: 3, healthy: 3 }, unlisted: ['w1'] });
  world.machine('cp1').up = false;
  expect(await slipway(operator, FILE, 'status')).toMatchObject(
    saying(0, 'stdout', /2 of 3 voters[^]*cp1 .*unreachable.*unhealthy/),
  );
  world.machine('cp2').up = false;
  world.machine('cp3').broken.set('kube-apiserver', 'etcd does not answer');
  world.machine('cp3').reboot();
  world.settle();
  expect(await slipway(operator, FILE, 'status')).toMatchObject(
    saying(0, 'stdout', /API: unknown[^]*cp3 .*etcd does not answer/),
  );
});

test('any one control-plane host signs a personal kubeconfig, which replaces no other file', async () => {
  const { world, operator } = await running(FILE);
  world.machine('cp1').up = world.machine('cp2').up = false;
  const path = join(office.folder, 'ada.conf');
  const command = `kubeconfig --user ada --ttl 1h --out ${path}`;
  for (const time of ['first', 'again']) expect((await slipway(operator, FILE, command)).code, time).toBe(0);
  const { server, pair } = readKubeconfig(readFileSync(path, 'utf8'));
  const cert = new X509Certificate(pair.cert);
  expect([server, cert.subject, statSync(path).mode & 0o777]).toEqual([
    'https://192.0.2.1:6443',
    expect.stringMatching(/^O=slipway:kubeconfig:\w{8}\nCN=ada$/),
    0o600,
  ]);
  expect(cert.verify(new X509Certificate(world.machine('cp3').disk.text(CA)).publicKey)).toBe(true);
  expect((Date.parse(cert.validTo) - Date.parse(cert.validFrom)) / 60_000).toBe(65);

  writeFileSync(path, 'my other clusters');
  expect(await slipway(operator, FILE, command)).toMatchObject({ code: 2 });
  expect(readFileSync(path, 'utf8')).toBe('my other clusters');
  expect(await slipway(operator, FILE, 'kubeconfig --user system:node:w1')).toMatchObject({ code: 2, stdout: '' });
});

test('certs check exits 1 for a certificate that is expired or unreadable, and for a host that does not answer', async () => {
  const { world, operator } = await running(FILE);
  const check = () => slipway(operator, FILE, 'certs check');
  expect(await check()).toMatchObject(saying(0, 'stdout', 'Of 47 certificates'));
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 400 * 86_400_000 });
  expect(await check()).toMatchObject(saying(1, 'stdout', /w1 +kubelet-client .*EXPIRED[^]*certs renew/));
  vi.useRealTimers();
  world.machine('w1').up = false;
  expect(await check()).toMatchObject(saying(1, 'stdout', '1 host could not be read'));
  world.machine('w1').reboot();
  world.machine('cp2').disk.write('/etc/kubernetes/admin.conf', 'junk');
  expect(await check()).toMatchObject(saying(1, 'stdout', /cp2 +admin.conf .*UNREADABLE/));
});
