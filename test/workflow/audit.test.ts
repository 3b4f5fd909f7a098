// The audit trail of whole commands, over the real client and Temporal with fake hosts.
import { X509Certificate } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { login } from '../../audit/origin.ts';
import { run } from '../../cli/program.ts';
import { personalKubeconfig } from '../../client/kubeconfig.ts';
import { trailFolder } from '../../cluster/paths.ts';
import { readKubeconfig } from '../../render/pki/kubeconfigs.ts';
import { startTlsTemporal } from '../harness/tls-temporal.ts';
import { CLUSTER } from './operator.ts';
import { addressOf, CONTROL_PLANE, expectState, NEW, office, OLD, running, setting } from './rig.ts';

const wiring = vi.hoisted(() => ({ options: undefined }));
vi.mock('../../client/cluster.ts', async (original) => {
  const real = await original();
  return { ...real, openCluster: (file, options) => real.openCluster(file, options.hosts ? options : wiring.options) };
});

const FILE = { hosts: [...CONTROL_PLANE, 'w1'] };
const GROWN = { hosts: [...FILE.hosts, 'w2'] };
const FOLDER = trailFolder(CLUSTER);
const NO_CGROUP = 'failed to run Kubelet: no cgroup';
const impatient = (file) => ({ ...file, timeouts: { kubeletHealthCheck: '1s' } });

async function slipway(operator, file, ...words) {
  const path = await operator.write(file);
  wiring.options = { env: operator.env, hosts: operator.line.host, pollMs: 1, backoffMs: 1 };
  const said = { stdout: '', stderr: '' };
  const spies = Object.keys(said).map((name) =>
    vi.spyOn(process[name], 'write').mockImplementation((text) => Boolean((said[name] += text))),
  );
  const code = await run([...words, '-f', path], new AbortController().signal).finally(() =>
    spies.forEach((spy) => spy.mockRestore()),
  );
  return { code, ...said };
}

/** As someone with a new home and no Temporal server sees it. */
const auditor = (world, file = FILE) => office.operator(world, { ownServer: true }).open(file);
const outcomes = async (client) => (await client.history()).map(({ kind, outcome }) => `${kind} ${outcome}`).reverse();

test('a failed join, its retry and an approved upgrade outlive Temporal, the home and a host', async () => {
  const { world, operator } = await running(FILE);
  world.machine('w2').broken.set('kubelet', NO_CGROUP);
  expect(await slipway(operator, impatient(GROWN), 'apply', '--yes', '--reason', '=more room')).toMatchObject({
    code: 3,
  });
  world.machine('w2').broken.clear();
  Object.assign(operator.env, { GITLAB_CI: 'true', GITLAB_USER_LOGIN: 'grace' });
  expect(await slipway(operator, GROWN, 'retry', '--reason', 'cgroups mounted')).toMatchObject({ code: 0 });
  const upgraded = { ...GROWN, version: NEW, cluster: { rollout: { canary: 1 } } };
  let progress = await operator.apply(upgraded);
  const approver = { name: 'lin', source: 'console', claimed: false };
  while (progress.state === 'waiting') {
    await (await operator.open(upgraded)).steer({ command: 'approve', actor: approver, reason: 'canary is well' });
    progress = await operator.follow();
  }
  expectState(progress, 'done');
  await office.dismiss();
  world.machine('cp1').up = false;

  const client = await auditor(world);
  const [upgrade, joined, created] = await client.history();
  expect(created).toMatchObject({ outcome: 'done', versions: { before: undefined, after: OLD } });
  expect(joined).toMatchObject({
    outcome: 'done',
    reason: '=more room',
    confirmation: 'flag',
    actor: { name: login(), source: 'local-user', claimed: true },
    commands: [
      { command: 'retry', hosts: [addressOf('w2')], reason: 'cgroups mounted', actor: { name: 'grace', source: 'ci' } },
    ],
  });
  expect(joined.steps.filter(({ parkedAt }) => parkedAt.length > 0)).toMatchObject([
    {
      name: 'w2',
      state: 'done',
      attempts: 2,
      failures: [{ attempt: 1, problems: [{ evidence: expect.arrayContaining([NO_CGROUP]) }] }],
    },
  ]);
  expect(upgrade).toMatchObject({ outcome: 'done', versions: { before: OLD, after: NEW } });
  expect(upgrade.waits[0]).toMatchObject({ for: 'approval' });
  expect(upgrade.commands[0]).toMatchObject({ command: 'approve', actor: approver, reason: 'canary is well' });
  expect(upgrade.steps).toMatchObject(progress.steps.map(({ problems, ...step }) => step));

  const history = (...words) => slipway(office.operator(world, { ownServer: true }), FILE, 'history', ...words);
  const listed = await history('--host', 'W2', '--kind', 'join', '--actor', 'grace', '--since', '1h');
  expect(listed.stdout.trimEnd().split('\n').slice(1)).toEqual([expect.stringMatching(`^${joined.id} .*=more room`)]);
  expect(listed.stderr).toContain(addressOf('cp1'));
  expect((await history(joined.id)).stdout).toMatch(
    /w2 kubelet-start: attempt 1 failed[^]*\| failed to run[^]*parked[^]*retry w2 by grace \(CI variables, claimed[^]*w2 kubelet-start: done/,
  );
  expect((await history(upgrade.id)).stdout).toMatch(new RegExp(`^\\s*\\+.*kube-apiserver:v${NEW}`, 'm'));
  expect((await history('--export', 'csv')).stdout).toContain(`"'=more room"`);
  expect(await history('no-such-id')).toMatchObject({ code: 2 });

  const path = join(office.folder, 'trail.jsonl');
  expect(await history('--export', 'jsonl', '--out', path)).toMatchObject({ code: 0 });
  const [head] = (await client.verifyHistory()).heads;
  expect(await history('--verify')).toMatchObject({ code: 0, stdout: expect.stringContaining(head) });
  expect(await history('--verify', path, '--head', head.toUpperCase())).toMatchObject({ code: 0 });
  const text = readFileSync(path, 'utf8');
  expect(text).not.toMatch(/PRIVATE KEY|LS0tLS1CRUdJT/);
  writeFileSync(path, text.replace('cgroups mounted', 'nothing to see'));
  expect(await history('--verify', path)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`(${joined.id}) was edited`),
  });
  world.machine('cp2').disk.remove(FOLDER);
  expect(await history('--verify')).toMatchObject({ code: 1, stderr: expect.stringContaining('has no copy') });
});

test('an operation that is killed after a retry shows as unfinished, then as superseded', async () => {
  const { world, operator } = await running(FILE);
  world.machine('w2').up = false;
  const { id } = expectState(await operator.apply(GROWN), 'parked');
  const client = await auditor(world);
  expect(await client.history({ outcomes: ['parked'] })).toMatchObject([{ id }]);

  world.machine('w2').reboot();
  operator.line.before = async () => {
    await vi.waitUntil(async () => (await client.history({ id }))[0].commands.length > 0, { timeout: 60_000 });
    operator.kill();
  };
  await operator.steer('retry');
  const [cut] = await client.history();
  expect(cut).toMatchObject({ id, outcome: 'unfinished', commands: [{ command: 'retry' }] });
  expect(cut.steps.flatMap(({ failures }) => failures.map(({ attempt }) => attempt))).toEqual([1, 2, 3, 4, 5, 6]);

  const next = expectState(await office.operator(world).apply(GROWN, { takeOver: true }), 'done');
  expect(await client.history({ id })).toMatchObject([{ outcome: 'superseded', supersededBy: next.id }]);
});

test('a kubeconfig is recorded in the middle of an operation, and with one host of three, but never goes unrecorded', async () => {
  const { world, operator } = await running(FILE);
  const client = await auditor(world);
  const issue = () => personalKubeconfig(client, { user: 'ada', seconds: 600, reason: 'debugging' });
  let issued;
  operator.line.before = async ({ host }) => host === 'w2' && (await (issued ??= issue()));
  const { steps } = expectState(await operator.apply(GROWN), 'done');
  expect(steps.filter(({ attempts }) => attempts > 1)).toEqual([]);
  const { serialNumber: serial } = new X509Certificate(readKubeconfig((await issued).content).pair.cert);
  expect(await client.history({ kinds: ['kubeconfig'] })).toMatchObject([
    { reason: 'debugging', details: { user: 'ada', serial } },
  ]);

  world.machine('cp1').up = world.machine('cp2').up = false;
  await issue();
  world.machine('cp1').up = world.machine('cp2').up = true;
  expect((await client.verifyHistory()).copies.map(({ state }) => state)).toEqual(['behind', 'behind', 'whole']);
  expect(await outcomes(client)).toEqual(['apply done', 'apply done', 'kubeconfig done', 'kubeconfig done']);

  for (const host of CONTROL_PLANE) world.machine(host).disk.put(`${FOLDER}/trail.jsonl`, { folder: true });
  await expect(issue()).rejects.toThrow('could add this kubeconfig to the audit trail');
  const warned = expectState(await operator.remove(GROWN, 'w2'), 'done');
  expect(warned.warnings).toMatchObject([{ name: 'Trail' }]);
});

test('a new control-plane host gets the history, and neither remove nor reset loses any', async () => {
  const { world, operator } = await running(FILE);
  const [four, three] = [{ hosts: [...FILE.hosts, 'cp4'] }, { hosts: ['cp2', 'cp3', 'cp4', 'w1'] }];
  await personalKubeconfig(await auditor(world, { hosts: ['cp1'] }), { user: 'ada', seconds: 600 });
  expectState(await operator.apply(four), 'done');
  expectState(await operator.remove(four, 'cp1'), 'done');
  expect(world.violations).toEqual([]);
  expect(await slipway(operator, three, 'reset', '--yes')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(FOLDER),
  });
  // Quorum is of no concern to a reset.
  world.violations.length = 0;

  const client = await auditor(world, { hosts: ['cp4'] });
  expect(await outcomes(client)).toEqual(['apply done', 'kubeconfig done', 'apply done', 'remove done', 'reset done']);
  expect((await client.history())[0].versions).toEqual({ before: OLD, after: undefined });
  expect(await client.verifyHistory()).toMatchObject({ ok: true });
});

test('an operation through an endpoint that demands a certificate is recorded under its subject', async () => {
  const temporal = await startTlsTemporal();
  const { operator } = setting();
  onTestFinished(() => temporal.stop());
  const identity = await temporal.issue('ada');
  Object.assign(operator.env, temporal.envOf(identity));
  expectState(await operator.apply({ hosts: ['cp1'] }), 'done');
  const [{ actor }] = await (await operator.open({ hosts: ['cp1'] })).history();
  expect(actor).toMatchObject({ name: 'CN=client-ada', source: 'temporal-certificate', claimed: false });
  expect(actor.detail).toContain(new X509Certificate(readFileSync(identity.cert)).fingerprint256);
});
