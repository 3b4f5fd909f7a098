import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { scrubLines, scrubText, scrubYaml } from '../../activities/diagnosis/scrub.ts';
import { statusLines } from '../../cli/views/status.ts';
import { printed } from '../../cli/views/text.ts';
import { COMPONENTS } from '../../cluster/spec.ts';
import { diagnose } from '../../inspect/diagnosis/diagnose.ts';
import { firstAnswer } from '../../inspect/first-answer.ts';
import { diskAt } from '../fixtures/facts.ts';

afterEach(() => vi.useRealTimers());

const NOW = Date.parse('2030-01-01T00:00:00Z');
const SILENT = { name: 'Unreachable', reason: 'It does not answer.', remedy: 'Bring it back.' };
const NOT_READY = { ready: false, complaint: 'Kubelet stopped posting node status.' };

/** n1 to n3 are the control plane. `changes` has, by host, states of components and other fields. */
function chartOf(changes = {}, { size = 4, healthy = [1, 2, 3], alarms = [], ...cluster } = {}) {
  const hosts = Array.from({ length: size }, (_, index) => {
    const name = `n${index + 1}`;
    const { states = {}, certificates = [], deadEndpoint, ...fields } = changes[name] ?? {};
    const parts = ['runtime', 'kubelet', ...(index < 3 ? COMPONENTS : [])];
    const components = parts.map((part) => ({ name: part, state: 'up', ...states[part] }));
    const examination = fields.problems ? undefined : { components, certificates, deadEndpoint };
    const role = index < 3 ? 'control-plane' : 'worker';
    const sound = { joined: true, problems: [], down: [], node: { ready: true, version: '1.34.3' } };
    return { name, address: `10.0.${index >> 8}.${index & 255}`, role, ...sound, examination, ...fields };
  });
  const etcd = hosts.slice(0, 3).map(({ name, address }, index) => {
    return {
      name,
      peerUrls: [`https://${address}:2380`],
      learner: false,
      alarms,
      healthy: healthy.includes(index + 1),
    };
  });
  return { now: NOW, running: true, apiAnswers: healthy.length > 1, etcd, hosts, ...cluster };
}

function told(chart) {
  const nameOf = (host) => chart.hosts.find(({ address }) => address === host)?.name ?? 'cluster';
  return diagnose(chart).map(({ host, name, symptoms }) => `${nameOf(host)} ${name}${'+'.repeat(symptoms.length)}`);
}

const is = (state, detail = 'so it says') => ({ state, detail });
const leaderless = { states: { etcd: is('unready', 'it has no leader'), 'kube-apiserver': is('unready') } };
const expired = (path) => [{ path: `/etc/kubernetes/${path}`, expiresAt: NOW - 1 }];
const noEndpoint = { deadEndpoint: 'lb:6443' };

// prettier-ignore
test.each([
  ['a sound cluster', {}, {}, []],
  ['a dead kubelet', { n4: { states: { kubelet: is('stopped') }, node: NOT_READY } }, {}, ['n4 Kubelet+']],
  ['a dead runtime', { n4: { states: { runtime: is('stopped'), kubelet: is('stopped') } } }, {}, ['n4 Runtime+']],
  ['a dead kubelet beside an unready pod', { n1: { states: { kubelet: is('stopped'), 'kube-scheduler': is('unready') } } }, {}, ['n1 Kubelet', 'n1 Scheduler']],
  ['a crashing API server', { n2: { states: { 'kube-apiserver': is('exiting'), 'kube-scheduler': is('unready') } } }, {}, ['n2 ApiServer+']],
  ['a full disk under etcd', { n2: { disks: [diskAt('/data', { freeBytes: 0 })], states: { etcd: is('exiting'), 'kube-apiserver': is('exiting') } } }, { healthy: [1, 3] }, ['n2 DiskFull+++']],
  ['no inodes', { n4: { disks: [diskAt('/', { freeInodes: 3 })] } }, {}, ['n4 DiskFull']],
  ['a file system that counts no inodes', { n4: { disks: [diskAt('/', { inodes: 0, freeInodes: 0 })] } }, {}, []],
  ['a nearly full disk and a dead kubelet', { n1: { disks: [diskAt('/', { freeBytes: 2 ** 31 })] }, n4: { states: { kubelet: is('stopped') } } }, {}, ['n4 Kubelet', 'n1 DiskLow']],
  ['an expired certificate of etcd', { n1: { certificates: expired('pki/etcd/peer.crt'), ...leaderless } }, { healthy: [2, 3] }, ['n1 CertificateExpired+++']],
  ['an expired admin.conf and a crash', { n1: { certificates: expired('admin.conf'), states: { 'kube-apiserver': is('exiting') } } }, {}, ['n1 CertificateExpired', 'n1 ApiServer']],
  ['two lost members', { n1: leaderless, n2: { problems: [SILENT] }, n3: { states: { etcd: is('stopped') } } }, { healthy: [] }, ['n2 Unreachable+', 'n3 Etcd+', 'cluster Quorum+++']],
  ['an alarm', {}, { alarms: ['NOSPACE'] }, ['cluster EtcdAlarm']],
  ['a worker whose firewall rejects the endpoint', { n4: { ...noEndpoint, node: NOT_READY } }, {}, ['n4 EndpointUnreachable+']],
  ['two silent hosts, which may have a quorum of their own', { n1: leaderless, n2: { problems: [SILENT] }, n3: { problems: [SILENT] } }, { healthy: [] }, ['n2 Unreachable+', 'n3 Unreachable+', 'cluster EtcdUnseen+++']],
  ['members that only Slipway cannot ask', {}, { healthy: [], apiAnswers: true }, ['cluster EtcdUnseen+++']],
  ['a dead load balancer', { n1: noEndpoint, n2: noEndpoint, n3: noEndpoint, n4: { node: NOT_READY } }, {}, ['cluster Endpoint+']],
  ['a silent API with no cause', {}, { apiAnswers: false }, ['cluster Api']],
  ['a restore under way', { n1: { states: { etcd: is('stopped') } } }, { running: false, healthy: [] }, []],
])('%s gives its root causes, each with its symptoms', (_, changes, cluster, wanted) => {
  expect(told(chartOf(changes, cluster))).toEqual(wanted);
});

test('a lost quorum tells the lost members from the survivors, and from a partition', () => {
  const etcd = chartOf({}, { healthy: [] }).etcd.reverse();
  const quorum = (changes) => diagnose(chartOf(changes, { healthy: [], etcd })).find(({ name }) => name === 'Quorum');
  expect(quorum({ n1: leaderless, n2: { problems: [SILENT] }, n3: { states: { etcd: is('silent') } } })).toMatchObject({
    reason: expect.stringMatching(/down: n3 \(10.0.0.2\)\. These do not answer: n2 \(10.0.0.1\)\. Still running: n1 /),
    remedy: expect.stringContaining('Bring back 1 of them'),
  });
  expect(quorum({ n1: leaderless, n2: leaderless, n3: leaderless })?.remedy).toContain('port 2380');
});

test('a restore is advised only when a majority has answered without its data', () => {
  const states = { etcd: is('exiting') };
  const fates = {
    up: leaderless,
    silent: { problems: [SILENT] },
    down: { states, etcdData: true },
    wiped: { states, etcdData: false },
  };
  const fate = fc.constantFrom(...Object.keys(fates));
  const property = fc.property(fc.tuple(fate, fate, fate), (all) => {
    const chart = chartOf(Object.fromEntries(all.map((each, index) => [`n${index + 1}`, fates[each]])), {
      healthy: [],
    });
    const advice = diagnose(chart)
      .map(({ remedy }) => remedy)
      .join();
    expect(/restore|reset|remove/.test(advice)).toBe(all.filter((each) => each === 'wiped').length > 1);
  });
  fc.assert(property, { seed: 13, numRuns: 200 });
});

test('every component that is not up is told exactly once, as a cause or as a symptom', () => {
  const state = fc.constantFrom('up', 'up', 'stopped', 'silent', 'unready', 'unknown');
  const host = fc.record(Object.fromEntries(['runtime', 'kubelet', ...COMPONENTS].map((part) => [part, state])));
  const property = fc.property(fc.record({ n1: host, n2: host, n3: host }), fc.subarray([1, 2, 3]), (all, healthy) => {
    const marked = (name, states) => Object.entries(states).map(([part, how]) => [part, is(how, `<${name} ${part}>`)]);
    const changes = Object.entries(all).map(([name, each]) => [
      name,
      { states: Object.fromEntries(marked(name, each)) },
    ]);
    const text = JSON.stringify(diagnose(chartOf(Object.fromEntries(changes), { healthy })));
    for (const [name, states] of Object.entries(all)) {
      for (const [part, how] of Object.entries(states))
        expect(text.split(`<${name} ${part}>`).length - 1).toBe(Number(how !== 'up'));
    }
  });
  fc.assert(property, { seed: 5 });
});

test.each([1, 900])('the status of 1,000 hosts with %i failures fits on two screens, failures first', (failures) => {
  const failing = Array.from({ length: failures }, (_, index) => [
    `n${1000 - index}`,
    { problems: [{ ...SILENT, reason: `Host ${index} does not answer.` }] },
  ]);
  const chart = chartOf(Object.fromEntries(failing), { size: 1000 });
  const status = {
    ...chart,
    stage: 'running',
    health: 'degraded',
    api: 'answers',
    etcd: { voters: 3, healthy: 3, state: 'healthy', alarms: [] },
    unlisted: [],
  };
  const text = printed(statusLines({ ...status, findings: diagnose(chart) }, String, NOW));
  expect(text.split('\n').length).toBeLessThan(70);
  expect(text).toMatch(/\[Unreachable\][^]*COMPONENTS\nn\d{3}[^]*\nn1 /);
  expect(text).toContain(`and ${997 - failures} healthy workers, Ready at 1.34.3`);
});

test.each([
  'PLANTED\n-----END EC PRIVATE KEY-----',
  'a\n-----BEGIN RSA PRIVATE KEY-----\nPLANTED',
  'key LS0tLS1CRUdJTiBPLANTED==',
  'Authorization: Bearer abcPLANTEDdef',
  'https://PLANTED@example.test/x',
  'https://user:PLANTED@example.test/x',
  'GET https://example.test/kubelet?X-Amz-Signature=PLANTED',
  '{"password":"PLANTED"}',
  String.raw`body="{\"token\":\"PLANTED\"}"`,
  'password: "two PLANTED words"',
  'kubelet --oidc-client-secret PLANTED --v 2',
  '--certificate-key=PLANTED',
  'Env:[]EnvVar{EnvVar{Name:DB,Value:PLANTED,ValueFrom:nil,},}',
  'AGE-SECRET-KEY-1PLANTED',
])('the secret in %j is removed from a log', (text) => {
  expect(scrubLines(text.split('\n'), 600).join()).not.toContain('PLANTED');
});

test.each([
  'env: [{value: PLANTED, name: DB}]',
  'extraArgs: [{value: PLANTED, name: oidc-client-secret}]',
  'extraArgs: {oidc-client-secret: PLANTED}',
  'args: [--password, PLANTED]',
  'hooks: {before: {run: notify PLANTED}}',
  'values: {db: {dsn: PLANTED}}',
  'patch: |\n  a: b\n  c: PLANTED',
  'a: b # PLANTED',
  'a: [PLANTED\nb: c',
  'PLANTED',
])('the secret in %j is removed from a YAML file', (text) => expect(scrubYaml(text)).not.toContain('PLANTED'));

test('what only names a secret is kept', () => {
  const flags = '--token-auth-file=/etc/tokens.csv --enable-bootstrap-token-auth=true --client-cert-auth=true';
  expect(scrubText(flags)).toBe(flags);
  expect(scrubYaml('apiVersion: kubeadm.k8s.io/v1beta4\nextraArgs: [{name: v, value: "4"}]')).toContain('value: "4"');
});

test('one host is asked if it answers, and the next beside one that hangs or answers badly', async () => {
  vi.useFakeTimers();
  const answers = { hangs: () => new Promise(() => undefined), fails: () => Promise.reject(new Error('no')) };
  const ask = vi.fn((host) => answers[host]?.() ?? Promise.resolve(host));
  const good = (value) => value === 'good';
  expect(await firstAnswer(['good', 'hangs'], ask, { good })).toMatchObject({ host: 'good' });
  await vi.runAllTimersAsync();
  expect(ask).toHaveBeenCalledTimes(1);
  const stop = new AbortController();
  const results = Promise.all([
    firstAnswer(['hangs', 'fails', 'poor', 'good'], ask, { good }),
    firstAnswer(['fails', 'poor'], ask, { good }),
    firstAnswer(['hangs', 'hangs'], ask, { signal: stop.signal }),
    firstAnswer([], ask),
  ]);
  await vi.runAllTimersAsync();
  stop.abort();
  expect((await results).map((answer) => answer?.value)).toEqual(['good', 'poor', undefined, undefined]);
});
