// What `validate` and `plan` refuse for a component's sake.
import { expect, test } from 'vitest';
import { checkComponents } from '../../client/component-settings.ts';
import { API_SERVER_FLAGS, KUBELET_SETTINGS } from '../fixtures/rejected.ts';
import { clusterOf, CP, file, kubelet, parse, worker } from './cluster-file/files.ts';

const told = (parts, hops = [], ignore = []) =>
  checkComponents(clusterOf(parts), hops, ignore).errors.map(({ reason, remedy }) => `${reason} ${remedy}`);
const args = (flags) => JSON.stringify(Object.entries(flags).map(([name, value]) => ({ name, value })));
const apiServer = (flags, more = '') => ({ config: `apiServer: {extraArgs: ${args(flags)}, ${more}}` });
const patched = (target: string, patch: object, type = 'strategic') => ({
  hosts: [CP.replace('}', `, patches: [${JSON.stringify({ target, type, patch })}]}`)],
});
const fields = (config: object) =>
  Object.entries(config)
    .map(([key, value]) => `${key}: ${JSON.stringify(value)}`)
    .join('\n');

test.each(['1.31.4', '1.32.3', '1.33.4', '1.34.3', '1.35.5', '1.36.1', '1.37.0'])(
  'the defaults of %s pass',
  (version) => {
    expect(told({ version: `v${version}`, hosts: [CP, worker()] })).toEqual([]);
  },
);

test.each(KUBELET_SETTINGS)('the kubelet setting %j is refused in a document and in a patch', (config, words) => {
  for (const parts of [{ more: kubelet(fields(config)) }, patched('kubeletconfiguration', config)])
    expect(told(parts)).toEqual([expect.stringMatching(words)]);
});

test.each(API_SERVER_FLAGS)('the flags %j are refused in extraArgs and in a patch', (flags, words) => {
  for (const parts of [apiServer(flags), patched('kube-apiserver', flags, 'flags')])
    expect(told(parts)).toEqual([expect.stringMatching(words)]);
});

const AUDIT = { 'audit-policy-file': '/etc/audit/policy.yaml', 'audit-log-path': '-' };

// prettier-ignore
test.each([
  [apiServer({ 'anonymous-auth': 'false' }), /turn the kubelet's probes away/],
  [apiServer(AUDIT), /cannot read \/etc\/audit\/policy.yaml .*extraVolumes/],
  [apiServer({ 'audit-log-path': '-' }), /would record no audit event/],
  [patched('kubeletconfiguration', { maxPodz: 5 }), /would ignore maxPodz.*Did you mean maxPods/],
  [patched('kubeletconfiguration', { maxPods: 'many' }), /cannot read the value of maxPods/],
  [patched('etcd', { spec: { containers: [{ name: 'etcd', resource: {} }] } }), /Did you mean resources/],
  [{ config: `etcd: {local: {imageTag: 3.5.21-0, extraArgs: ${args({ 'quota-backend-bytes': '4Gi' })}}}` }, /a whole number/],
  [{ config: `etcd: {local: {extraArgs: ${args({ 'quota-backend-bytes': '4Gi' })}}}` }, /a whole number/],
  [{ hosts: [CP, worker("kubeletArgs: {cpu-manager-policy: static}")] }, /needs reserved CPUs.*as on 192.0.2.21/],
  [{ more: kubelet('evictionSoft: {memory.available: 1Gi}') }, /needs a grace period/],
  [{ more: kubelet('kubeReserved: {memory: 1GB}') }, /cannot read the amount/],
  [{ version: 'v1.31.4', more: kubelet('singleProcessOOMKill: true') }, /1.31.4 would ignore singleProcessOOMKill/],
  [{ version: 'v1.36.1', ...apiServer({ 'cloud-provider': 'external' }) }, /1.36.1 has no flag/],
])('%j is refused', (parts, words) => expect(told(parts)).toEqual([expect.stringMatching(words)]));

test.each([
  apiServer(AUDIT, 'extraVolumes: [{name: audit, hostPath: /srv/audit, mountPath: /etc/audit}]'),
  { version: 'v1.36.1', ...apiServer({ 'a-flag-of-a-later-release': 'x' }) },
  { hosts: [CP, worker('kubeletArgs: {cpu-manager-policy: static, kube-reserved: "cpu=500m"}')] },
  patched('kubeletconfiguration', { maxPods: 50, evictionHard: { 'memory.available': '5%' } }),
])('%j passes', (parts) => expect(told(parts)).toEqual([]));

test('a release on the way is judged too, and the check can be waived', () => {
  const parts = apiServer({ 'emulation-forward-compatible': 'false' });
  expect(told(parts, ['1.32.3', '1.33.4'])).toEqual([expect.stringContaining('1.32.3 has no flag')]);
  expect(told(parts, ['1.32.3'], ['componentsettings'])).toEqual([]);
});

test.each([
  ['prepare: false\nartifacts: {containerd: {version: 2.1.0}}', 'no host is prepared'],
  ['pools: {gpu: {}}', 'no host is in this pool'],
])('%j reaches no host, and is not passed in silence', (cluster, why) => {
  expect(parse(file({ cluster })).warnings).toMatchObject([{ message: expect.stringContaining(why) }]);
});
