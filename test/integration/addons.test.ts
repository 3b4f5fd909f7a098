// Addons on a real API server with the real helm. The tests of a group build on each other.
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { kubernetesOver } from '../../access/kubernetes/api.ts';
import { clientIdentity } from '../../render/pki/certificates.ts';
import { issue } from '../../render/pki/x509.ts';
import {
  base,
  CHART,
  configMap,
  DEFAULT,
  FROM,
  greeter,
  helmBin,
  MANIFESTS,
  secret,
  widget,
  writeFiles,
} from '../fixtures/addons.ts';
import { planted } from '../fixtures/secrets.ts';
import { eventually } from '../harness/eventually.ts';
import { command } from '../lab/process.ts';
import { addonsRig, serveChart } from './addons-rig.ts';
import { type ControlPlane, dialTo, startControlPlane } from './control-plane.ts';

let plane: ControlPlane, folder: string, helm: string, rig: Awaited<ReturnType<typeof addonsRig>>;
beforeAll(async () => {
  [plane, folder, helm] = await Promise.all([startControlPlane(), mkdtemp(join(tmpdir(), 'addons-')), helmBin()]);
  await writeFiles(folder, { ...MANIFESTS, ...CHART, 'tmp/.keep': '' });
  const env = { SLIPWAY_HELM_BIN: helm, HOME: folder, TMPDIR: join(folder, 'tmp'), HELM_DRIVER: 'configmap' };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  rig = await addonsRig(plane, folder);
});
afterAll(async () => {
  vi.unstubAllEnvs();
  rig?.close();
  await Promise.all([plane?.stop(), rm(folder, { recursive: true, force: true })]);
});

const ref = (kind: string, name: string, apiVersion = 'v1') => ({ apiVersion, kind, name, namespace: 'demo' });
const get = (...what: Parameters<typeof ref>) => plane.api.get(ref(...what));
const write = (files) => writeFiles(folder, files);
const problemOf = (work: Promise<unknown>) =>
  work.then(expect.unreachable, (e) => ({ kind: e.kind, ...e.problems[0] }));

/** Plans, applies, and sees that nothing is left to do. */
async function converge(addons: object[], options = {}) {
  const plan = await rig.plan(addons, options);
  await plan.apply();
  expect((await rig.plan(addons, options)).lines).toEqual([]);
  expect(JSON.stringify(plan.changes)).not.toMatch(/s3cret|czNjcmV0|MzY3Jld|zM2NyZX/);
  return plan;
}

describe('a folder of manifests with a CRD, and a chart', () => {
  const hello = greeter({ greeting: 'hello', extra: true });
  const bye = greeter({ greeting: 'bye' });

  test('are listed for a cluster that does not exist yet, unless helm is missing', async () => {
    expect((await rig.plan([base, hello], { running: false })).lines).toEqual(
      expect.arrayContaining(['Namespace demo: missing (addon base)', 'Helm release demo/greeter: missing']),
    );
    vi.stubEnv('SLIPWAY_HELM_BIN', join(folder, 'no-helm'));
    expect((await problemOf(rig.plan([hello], { running: false }))).remedy).toContain('kubernetes-helm');
    vi.stubEnv('SLIPWAY_HELM_BIN', helm);
  });

  test("are installed, with a NetworkPolicy's from and a LimitRange's default intact", async () => {
    await converge([base, hello]);
    expect((await get('NetworkPolicy', 'front-only', 'networking.k8s.io/v1')).spec.ingress[0].from).toEqual(FROM);
    expect((await get('LimitRange', 'limits')).spec.limits[0].default).toEqual(DEFAULT);
    const { spec } = await get('Widget', 'first', 'example.com/v1');
    expect(spec).toEqual({ size: 1, mode: 420, lit: true, colour: 'grey' });
    expect((await get('ConfigMap', 'greeter')).data).toEqual({ greeting: 'hello' });
    expect((await get('Secret', 'greeter')).data).toEqual({ word: btoa('chart-s3cret') });
    expect(await readdir(join(folder, 'tmp'))).toEqual(['.keep']);
  });

  test('are changed and pruned as the plan shows, also through the endpoint where there is no SSH', async () => {
    await write({
      'base/a-widget.yaml': widget(2),
      'base/c-list.json': undefined,
      'base/d-secret.yaml': secret('{word: second-s3cret}'),
      'values, private.yaml': 'word: newer-s3cret\n',
    });
    const { lines, changes } = await converge([base, bye], { viaWorker: true });
    expect(lines).toEqual([
      'Widget.example.com demo/first: differs (addon base)',
      'Secret demo/login: differs (addon base)',
      'Helm release demo/greeter: its chart or values differ',
      'Secret demo/greeter: differs (addon greeter)',
      'ConfigMap demo/greeter: differs (addon greeter)',
      'ConfigMap demo/extra: DELETED: no longer in addon greeter',
      'LimitRange demo/limits: DELETED: no longer in addon base',
    ]);
    expect(changes[0].diff).toContain('+  size: (hidden, changed)');
    expect(changes[4].diff).toContain('+  greeting: (hidden, changed)');
    expect((await get('Secret', 'login')).data).toEqual({ word: btoa('second-s3cret') });
    expect([await get('LimitRange', 'limits'), await get('ConfigMap', 'extra')]).toEqual([undefined, undefined]);
  });

  test('keep an object that moves from a folder to a chart, and back', async () => {
    await write({ 'base/extra.yaml': configMap('extra') });
    await (await rig.plan([base, bye])).apply();
    const { uid } = (await get('ConfigMap', 'extra')).metadata;
    await write({ 'base/extra.yaml': undefined });
    await converge([base, hello]);
    await write({ 'base/extra.yaml': configMap('extra') });
    await converge([bye, base]);
    expect((await get('ConfigMap', 'extra')).metadata.uid).toBe(uid);
  });

  test('recover from a helm that was killed', async () => {
    await write({
      'killable-helm': `#!/bin/sh\necho $$ >"$HOME/pid"\nexec ${helm} "$@"\n`,
      // With no kubelet the hook never ends, so helm is still at work when it is killed.
      'chart/templates/hook.yaml': `apiVersion: v1\nkind: Pod\nspec: {containers: [{name: a, image: a}]}
metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}`,
    });
    await command('chmod', ['+x', join(folder, 'killable-helm')]);
    const plan = await rig.plan([base, bye]);
    vi.stubEnv('SLIPWAY_HELM_BIN', join(folder, 'killable-helm'));
    const killed = problemOf(plan.apply());
    await eventually(async () => expect(await get('Pod', 'hook')).toBeDefined(), { everyMs: 50 });
    process.kill(Number(await readFile(join(folder, 'pid'), 'utf8')), 'SIGKILL');
    expect((await killed).kind).toBe('transient');
    await plane.api.delete(ref('Pod', 'hook'));
    await write({ 'chart/templates/hook.yaml': undefined });
    expect((await converge([base, bye])).lines[0]).toContain('left it pending-upgrade');
  });

  test('keep their history after a failed rollback has left no revision deployed', async () => {
    const records = () => plane.api.list(ref('Secret', ''), { labels: 'owner=helm,name=greeter' });
    const before = await records();
    for (const [index, record] of before.entries()) {
      const release = JSON.parse(gunzipSync(Buffer.from(atob(record.data.release), 'base64')));
      const status = (release.info.status = index === before.length - 1 ? 'failed' : 'superseded');
      const data = { release: btoa(gzipSync(JSON.stringify(release)).toString('base64')) };
      await plane.api.patch(ref('Secret', record.metadata.name), { data, metadata: { labels: { status } } });
    }
    await converge([base, bye]);
    expect((await records()).map(({ metadata }) => metadata.uid)).toEqual(
      expect.arrayContaining(before.map(({ metadata }) => metadata.uid)),
    );
  });

  test("show none of a chart's values in a plan, whatever they look like", async () => {
    for (const { disguise, secrets } of fc.sample(planted, { seed: 12, numRuns: 6 })) {
      const { changes } = await rig.plan([base, greeter({ greeting: disguise(secrets[0]) })]);
      expect(JSON.stringify(changes)).toContain('greeting: (hidden, changed)');
      expect(JSON.stringify(changes)).not.toContain(secrets[0]);
    }
  });

  test('are not applied from files that changed after the plan, and a bad object is refused at its line', async () => {
    await write({ 'base/a-widget.yaml': widget(3) });
    const plan = await rig.plan([base, bye]);
    await write({ 'base/a-widget.yaml': `\n${widget(4).replace('size', 'seize')}` });
    expect(await problemOf(plan.apply())).toMatchObject({ kind: 'outdated', name: 'AddonFiles' });
    expect((await problemOf(rig.plan([base, bye]))).reason).toMatch(/a-widget.yaml:2: .*seize/);
    await write({ 'base/a-widget.yaml': widget(2) });
  });

  test("are removed, but for a Namespace and a CRD that hold someone else's objects", async () => {
    const theirs = (name) => ({ apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name, namespace: 'demo' } });
    const plan = await rig.plan([]);
    expect(plan.lines.filter((line) => !line.includes('DELETED'))).toEqual([]);
    await plane.api.apply(theirs('late'));
    await plan.apply();
    const names = async (kind, apiVersion = 'v1') =>
      (await plane.api.list({ apiVersion, kind, namespace: 'demo' })).map(({ metadata }) => metadata.name);
    expect([await names('Secret'), await names('ConfigMap')]).toEqual([[], []]);
    expect(await names('Widget', 'example.com/v1')).toEqual(['late']);
    const { lines } = await converge([]);
    expect(lines).toEqual(Array(2).fill(expect.stringMatching(/left in place.* Widget.example.com demo\/late$/)));
    expect((await get('Namespace', 'demo')).status.phase).toBe('Active');
  });
});

test('what Slipway did not make, or the plan did not show, is not deleted', async () => {
  await plane.api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'theirs', namespace: 'demo' } });
  await write({ 'maps.yaml': ['theirs', 'shown', 'unshown'].map(configMap).join('---\n') });
  await converge([{ name: 'maps', manifests: 'maps.yaml', namespace: 'demo' }]);
  const plan = await rig.plan([]);
  expect(plan.changes.pop()?.what).toBe('ConfigMap demo/unshown');
  expect(await plan.apply()).toEqual(['deleted ConfigMap demo/shown']);
  expect(await (await converge([])).apply()).toEqual(['deleted ConfigMap demo/unshown']);
  expect(await get('ConfigMap', 'theirs')).toBeDefined();
});

test("a chart comes from a repository or a registry, and another's release is taken over only when asked", async () => {
  const inFolder = { cwd: folder };
  await command(helm, ['package', 'chart', '--destination=repo'], inFolder);
  await command(helm, ['repo', 'index', 'repo'], inFolder);
  const { authority, close } = await serveChart(plane, join(folder, 'repo'), 'greeter', '1.0.0');
  vi.stubEnv('SSL_CERT_FILE', plane.pki.ca);
  for (const source of [{ chart: 'greeter', repo: `https://${authority}` }, { chart: `oci://${authority}/greeter` }]) {
    await (await rig.plan([greeter({ greeting: source.chart }, { ...source, version: '1.0.0' })])).apply();
    expect((await get('ConfigMap', 'greeter')).data.greeting).toBe(source.chart);
  }
  close();

  await plane.api.delete({ ...ref('ConfigMap', 'slipway-addons'), namespace: 'kube-system' });
  const archive = { chart: 'repo/greeter-1.0.0.tgz' };
  expect((await problemOf(rig.plan([greeter({}, archive)]))).name).toBe('ForeignRelease');
  expect((await converge([greeter({}, { ...archive, adopt: true })])).lines[0]).toContain('taken over');
  await converge([]);
});

test('a workload is waited for, with evidence at the deadline, and stays in the plan until it was ready', async () => {
  const template = { metadata: { labels: { a: 'b' } }, spec: { containers: [{ name: 'a', image: 'a' }] } };
  const spec = { selector: { matchLabels: { a: 'b' } }, template };
  await write({
    'web.json': JSON.stringify({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec }),
  });
  const web = [{ name: 'web', manifests: 'web.json', namespace: 'demo', timeout: '1s' }];
  const report = (status) => plane.api.patchPart(ref('Deployment', 'web', 'apps/v1'), 'status', { status });
  await (await rig.plan([{ ...web[0], wait: false }])).apply();
  await plane.api.patch(ref('Deployment', 'web', 'apps/v1'), {
    metadata: { annotations: { 'slipway.io/addon': 'x' } },
  });
  const conditions = [{ type: 'Available', status: 'False', reason: 'Few', message: 'too few' }];
  await report({ observedGeneration: 3, replicas: 1, updatedReplicas: 1, conditions });
  expect(await problemOf((await rig.plan(web)).apply())).toMatchObject({
    kind: 'not-ready',
    reason: expect.stringContaining('demo/web of addon web has 0 of 1 pods available'),
    evidence: ['Available=False Few: too few'],
  });
  await report({ readyReplicas: 1, availableReplicas: 1 });
  expect((await converge(web)).lines).toEqual(['Addon web: has not been seen ready since its last change']);
  await converge([]);
});

test('a failed Job stops the work, and one that has deleted itself is not run again', async () => {
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } };
  const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'once' } };
  await write({ 'job.json': JSON.stringify({ ...job, spec: { ttlSecondsAfterFinished: 0, template } }) });
  const addons = [{ name: 'job', manifests: 'job.json', namespace: 'demo' }];
  const once = ref('Job', 'once', 'batch/v1');
  const stopped = problemOf((await rig.plan(addons)).apply());
  await eventually(async () => expect(await plane.api.get(once)).toBeDefined(), { everyMs: 50 });
  const conditions = ['FailureTarget', 'Failed'].map((type) => ({ type, status: 'True' }));
  await plane.api.patchPart(once, 'status', { status: { startTime: '2026-01-01T00:00:00Z', conditions } });
  expect(await stopped).toMatchObject({ kind: 'refused', reason: 'Job.batch demo/once of addon job has failed.' });

  await plane.api.delete(once);
  const again = (await rig.plan(addons)).apply();
  await eventually(async () => expect(await plane.api.get(once)).toBeDefined(), { everyMs: 50 });
  await plane.api.delete(once);
  await again;
  expect((await rig.plan(addons)).lines).toEqual([]);
  await converge([]);
});

test('with network: none, the nodes are waited for after the addons', async () => {
  const node = { apiVersion: 'v1', kind: 'Node', name: 'n1' };
  const report = (status) =>
    plane.api.patchPart(node, 'status', { status: { conditions: [{ type: 'Ready', status }] } });
  await plane.api.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'n1' } });
  await write({ 'net.yaml': configMap('net') });
  const plan = await rig.plan([{ name: 'net', manifests: 'net.yaml', namespace: 'demo' }], { joinedBare: true });
  await report('False');
  expect((await problemOf(plan.apply())).name).toBe('PodNetwork');
  await report('True');
  expect(await plan.apply()).toEqual(['ConfigMap demo/net']);
  await converge([]);
});

test("a serving certificate is approved only for a known host's own names", async () => {
  const ca = { cert: plane.credentials.ca, key: await readFile(join(plane.pki.dir, 'ca.key'), 'utf8') };
  const fit = { sender: 'n1', subject: '/O=system:nodes/CN=system:node:n1', names: 'DNS:n1,IP:127.0.0.1' };
  const cases = {
    fit: {},
    'other-address': { names: 'DNS:n1,IP:127.0.0.1,IP:192.0.2.9' },
    'other-name': { names: 'DNS:kubernetes,IP:127.0.0.1' },
    uri: { names: 'DNS:n1,URI:n1' },
    'other-subject': { subject: '/O=system:nodes/CN=system:node:n2' },
    'more-groups': { subject: '/O=system:nodes/O=more/CN=system:node:n1' },
    'other-sender': { sender: 'n2' },
    'unknown-host': { sender: 'n2', subject: '/O=system:nodes/CN=system:node:n2', names: 'DNS:n2' },
    client: { usages: ['server auth', 'client auth'] },
    'other-signer': { signerName: 'example.com/serving' },
    authority: { more: ['-addext', 'basicConstraints=CA:TRUE'] },
  };
  const kind = { apiVersion: 'certificates.k8s.io/v1', kind: 'CertificateSigningRequest' };
  for (const [name, own] of Object.entries(cases)) {
    const { sender, subject, names, more = [], ...spec } = { ...fit, ...own };
    const request = await command('openssl', [
      ...['req', '-new', '-key', plane.pki.key, '-subj', subject, '-addext', `subjectAltName=${names}`, ...more],
    ]);
    const identity = clientIdentity(`system:node:${sender}`, 'system:nodes');
    const pair = await issue({ ...identity, organizations: ['system:nodes', 'system:masters'] }, 'ECDSA-P256', ca, 600);
    const api = kubernetesOver(dialTo(plane.port), '127.0.0.1', plane.port, { ca: ca.cert, ...pair });
    const usual = { signerName: 'kubernetes.io/kubelet-serving', usages: ['digital signature', 'server auth'] };
    await api.apply({ ...kind, metadata: { name }, spec: { ...usual, ...spec, request: btoa(`${request}\n`) } });
    api.close();
  }
  expect((await rig.plan([])).lines).toEqual([]);
  expect((await converge([], { serving: true })).lines).toEqual(['the serving certificate of n1: awaits approval']);
  const approved = (await plane.api.list(kind)).filter(({ status }) => status.conditions?.[0].type === 'Approved');
  expect(approved.map(({ metadata }) => metadata.name)).toEqual(['fit']);
});
