// What `validate` and `plan` refuse for a component's sake.
import { expect, test } from 'vitest';
import { checkComponents } from '../../config/components/check.ts';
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

const gates = (list: string, more = {}) => apiServer({ 'feature-gates': list, ...more });
const etcd = (flags) => ({ config: `etcd: {local: {extraArgs: ${args(flags)}}}` });
const kubeProxy = (text: string) => ({
  more: `---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n${text}`,
});
const at = (version: string, parts: object) => told({ version: `v${version}`, ...parts });

// prettier-ignore
test.each([
  ['1.34.3', '1.35.0', gates('ComponentSLIs=true'), /1.35.0 has no feature gate ComponentSLIs.*from 1.35 on/],
  ['1.35.5', '1.37.0', gates('TopologyAwareHints=true'), /1.37.0 has no feature gate TopologyAwareHints.*from 1.36 on/],
  ['1.36.1', '1.37.0', { more: kubelet('featureGates: {SidecarContainers: true}') }, /kubelet 1.37.0 has no feature gate/],
  ['1.35.5', '1.36.1', kubeProxy('featureGates: {ServiceTrafficDistribution: true}'), /kube-proxy 1.36.1 has no feature gate/],
  ['1.34.3', '1.35.0', gates('InPlacePodVerticalScaling=false'), /InPlacePodVerticalScaling locked to true/],
  ['1.35.5', '1.37.0', { more: kubelet('featureGates: {GitRepoVolumeDriver: true}') }, /GitRepoVolumeDriver locked to false/],
  ['1.33.4', '1.37.0', { more: kubelet('featureGates: {NodeSwap: false}') }, /NodeSwap locked to true/],
  ['1.32.3', '1.37.0', gates('SidecarContainers=false'), /has no feature gate SidecarContainers/],
  ['1.36.1', '1.37.0', apiServer({ 'enable-admission-plugins': 'PodGroupWorkloadExists' }), /has no admission plugin/],
  ['1.36.1', '1.37.0', patched('kube-controller-manager', { 'concurrent-service-syncs': '2' }, 'flags'), /has no flag/],
  ['1.36.1', '1.37.0', { hosts: [CP, worker('kubeletArgs: {containerd: /run/c.sock}')] }, /has no flag --containerd/],
  ['1.35.5', '1.36.1', { more: kubelet('imageMinimumGCAge: -1m') }, /no negative imageMinimumGCAge/],
  ['1.36.1', '1.35.5', { more: kubelet('memoryReservationPolicy: None') }, /would ignore memoryReservationPolicy/],
  ['1.37.0', '1.36.1', { more: kubelet('defaultPodSysctls: {kernel.shmall: "1"}') }, /would ignore defaultPodSysctls/],
  ['1.37.0', '1.36.1', kubeProxy('nodePortAddresses: [primary, localhost, 10.0.0.0/24]'), /only the word primary/],
  ['1.33.4', '1.34.3', etcd({ 'enable-v2': 'false' }), /etcd 3.6.5-0 has no flag --enable-v2.*from 3.6 on/],
  ['1.33.4', '1.34.3', etcd({ 'experimental-initial-corrupt-check': 'true' }), /beside the feature gate InitialCorruptCheck/],
  ['1.33.4', '1.35.5', etcd({ 'experimental-watch-progress-notify-interval': '9s' }), /beside --watch-progress-notify-interval/],
  ['1.36.1', '1.37.0', patched('etcd', { 'experimental-memory-mlock': 'true' }, 'flags'), /etcd 3.7.0-0 has no flag/],
])('%s takes what %s does not: %j', (taking, refusing, parts, words) => {
  expect(at(taking, parts)).toEqual([]);
  expect(at(refusing, parts)).toEqual([expect.stringMatching(words)]);
});

test.each([
  gates('InPlacePodVerticalScaling=true,GitRepoVolumeDriver=false'),
  gates('SELinuxMount=false,MutatingAdmissionPolicy=false,DefaultPodSysctls=true'),
  { hosts: [CP, worker('kubeletArgs: {housekeeping-interval: 30s}')] },
  etcd({ 'max-snapshots': '3', 'feature-gates': 'CompactHashCheck=true' }),
  patched('kube-scheduler', { spec: { evictionResponders: [] } }),
])('1.37 takes %j', (parts) => expect(at('1.37.0', parts)).toEqual([]));

test('emulation lifts a later lock, and brings no gate back', () => {
  const emulating = (version: string, list: string) => at('1.37.0', gates(list, { 'emulated-version': version }));
  expect(emulating('1.36', 'HostnameOverride=false')).toEqual([]);
  expect(emulating('kube=1.35', 'ImageVolume=false')).toEqual([]);
  expect(emulating('1.36', 'ImageVolume=false')).toEqual([expect.stringContaining('locked to true')]);
  expect(emulating('1.36', 'SidecarContainers=true')).toEqual([expect.stringContaining('has no feature gate')]);
});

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
