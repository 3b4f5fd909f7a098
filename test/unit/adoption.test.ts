import fc from 'fast-check';
import { expect, test } from 'vitest';
import { beyondKubeadms, KUBEADMS_OWN } from '../../cluster/adoption.ts';
import { whyNotDropOwnEncryption } from '../../cluster/gates/own-encryption.ts';
import { clusterDocument } from '../../config/cluster-document.ts';
import { documentsOf, nameFrom, parseText } from '../../planner/adopt/documents.ts';
import { hostConfiguration } from '../../render/kubelet.ts';
import { kubeletEdits } from '../../render/reverse/components.ts';
import { essenceOf, etcdIdentity, flagsOf, mainContainer, patchesFor } from '../../render/reverse/manifest.ts';
import { staticPod } from '../../render/static-pods.ts';
import { errorsOf, file } from './cluster-file/files.ts';

const CONFIGURATION = 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.33.4\n';
const { settings, hostFor } = parseText(CONFIGURATION);
const facts = {
  criSocket: 'unix:///run/containerd/containerd.sock',
  arch: 'amd64',
  caCertDirs: [],
  systemdResolved: false,
};
const node = { ...hostFor('cp', '10.0.0.11'), ...facts };
const rendered = (patches = [], version = '1.33.4') =>
  staticPod('kube-apiserver', { ...settings, version }, { ...node, patches });

const word = fc.stringMatching(/^[a-z][a-z-]{0,8}$/);
const edits = fc.oneof(
  fc.tuple(word, fc.string()).map(
    ([name, value]) =>
      (pod) =>
        mainContainer(pod).command.push(`--${name}=${value}`),
  ),
  word.map((name) => (pod) => mainContainer(pod).command.splice(1, 0, `--${name}`)),
  fc.nat(20).map((index) => (pod) => mainContainer(pod).command.splice(1 + index, 1)),
  fc.nat(1).map((index) => (pod) => pod.spec.volumes.splice(index, 1)),
  word.map((name) => (pod) => (pod.metadata.labels[name] = 'x')),
  fc.constant((pod) => delete mainContainer(pod).livenessProbe),
  fc.constant(
    (pod) =>
      (mainContainer(pod).env = [
        { name: 'B', value: '1' },
        { name: 'A', value: '' },
      ]),
  ),
  fc.constant((pod) => (pod.spec.containers[1] = { name: 'audit', image: 'sidecar', command: ['tail', '-f'] })),
);

test('the patches read from an edited manifest give that manifest back', () => {
  const property = fc.property(fc.array(edits, { maxLength: 6 }), (changes) => {
    const edited = structuredClone(rendered());
    for (const change of changes) change(edited);
    expect(essenceOf(rendered(patchesFor('kube-apiserver', rendered(), edited)))).toEqual(essenceOf(edited));
  });
  fc.assert(property, { seed: 5, numRuns: 200 });
});

test('an edit holds at the next release, and an edited image does not hold that release back', () => {
  const edited = structuredClone(rendered());
  Object.assign(mainContainer(edited), { image: 'own/kube-apiserver:v1.33.4' }).command.push('--profiling=false');
  const next = rendered(patchesFor('kube-apiserver', rendered(), edited), '1.34.3');
  expect(mainContainer(next).image).toBe('registry.k8s.io/kube-apiserver:v1.34.3');
  expect(flagsOf(next)).toContainEqual({ name: 'profiling', value: 'false' });
});

test("a kubelet's unset fields and implied flags are no edits, and a false or an empty resolvConf is one", () => {
  const config = {
    ...hostConfiguration(settings, node),
    syncFrequency: '0s',
    memorySwap: {},
    logging: { verbosity: 0 },
  };
  const flags = [{ name: 'pod-infra-container-image', value: 'pause' }];
  expect(kubeletEdits(settings, node, { config, flags })).toEqual({ kubeletArgs: undefined, patches: [] });

  const own = { failSwapOn: false, resolvConf: '' };
  const found = { config: { ...config, ...own }, flags: [...flags, { name: 'node-ip', value: '10.9.9.9' }] };
  const { kubeletArgs, patches } = kubeletEdits(settings, node, found);
  expect([kubeletArgs, patches[0].patch]).toEqual([[{ name: 'node-ip', value: '10.9.9.9' }], own]);
  expect(kubeletEdits(settings, { ...node, kubeletArgs, patches }, found)).toEqual({
    kubeletArgs: undefined,
    patches: [],
  });
});

test('a field that a cluster file refuses is left out and named, and an addon with another owner is turned off', () => {
  const kubelet =
    'apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 50\nstaticPodPath: /pods\n';
  const { text, left } = documentsOf({
    documents: { cluster: CONFIGURATION, kubelet },
    addons: { coredns: false, kubeProxy: true },
    nodes: [],
  });
  const read = parseText(text()).settings;
  expect([read.kubelet, read.kubeadm.dns.disabled, read.kubeadm.proxy.disabled]).toEqual([
    { maxPods: 50 },
    true,
    false,
  ]);
  expect(left.map(({ reason }) => reason)).toEqual([
    expect.stringContaining("KubeletConfiguration's staticPodPath is left out"),
  ]);
});

test("kubeadm's objects count as changes only once the settings differ", () => {
  const [foreign, missing] = [KUBEADMS_OWN, 'missing'].map((reason) => ({
    phase: 'upload-config',
    what: reason,
    reason,
  }));
  expect(beyondKubeadms([foreign, missing], settings, settings)).toEqual([missing]);
  expect(beyondKubeadms([foreign, missing], settings, { ...settings, version: '1.34.3' })).toEqual([foreign, missing]);
});

test("an etcd member's name and data folder are in no patch, and show as another identity", () => {
  const etcd = staticPod('etcd', settings, node);
  const edited = JSON.parse(
    JSON.stringify(etcd).replace('--name=cp', '--name=old').replace('"path":"/var/lib/etcd"', '"path":"/restored"'),
  );
  expect(patchesFor('etcd', etcd, edited).map(({ type }) => type)).not.toContain('flags');
  expect(etcdIdentity(edited).filter((fact) => !etcdIdentity(etcd).includes(fact))).toEqual([
    '--name=old',
    'its data in "/restored"',
  ]);
});

test('encryption that was edited into a manifest is neither replaced nor left off a host that joins', () => {
  const hosts = [{ spec: node, seen: { ownEncryption: '/etc/keys.yaml' } }];
  const patched = {
    ...node,
    patches: [{ target: 'kube-apiserver', type: 'flags', patch: { 'encryption-provider-config': '/etc/keys.yaml' } }],
  };
  expect(whyNotDropOwnEncryption(hosts, [patched], settings)).toEqual([]);
  expect(whyNotDropOwnEncryption(hosts, [node], settings)).toMatchObject([{ name: 'Encryption', host: node.address }]);
  expect(whyNotDropOwnEncryption(hosts, [], { ...settings, encryptSecrets: true })).toMatchObject([
    { name: 'Encryption' },
  ]);
});

test.each([
  ['kube-apiserver', '{emulated-version: 1.30}', 'read as a number'],
  ['kube-apiserver', '{--profiling: false}', 'not the name of a flag'],
  ['kube-apiserver', '{profiling: {a: b}}', 'is no text'],
  ['kubeletconfiguration', '{v: 2}', 'is not for'],
  ['etcd', '{data-dir: /elsewhere}', 'cannot be set'],
])('a flags patch for %s of %s is refused', (target, patch, message) => {
  const hosts = [
    `{address: 192.0.2.11, role: control-plane, patches: [{target: ${target}, type: flags, patch: ${patch}}]}`,
  ];
  expect(JSON.stringify(errorsOf(file({ hosts })))).toContain(message);
});

test("any clusterName of kubeadm's gives a name that the cluster file takes", () => {
  expect(['Prod.EU_1', '1prod', '_prod_'].map(nameFrom)).toEqual(['prod-eu-1', 'cluster-1prod', 'prod']);
  const isTaken = (text) => clusterDocument.shape.name.safeParse(nameFrom(text)).success;
  fc.assert(fc.property(fc.string({ maxLength: 120, size: 'max' }), isTaken), { seed: 1 });
});
