import fc from 'fast-check';
import { expect, test } from 'vitest';
import { diffOf, diffOfDocuments } from '../../activities/resources/converge.ts';
import { contains, rangesOf } from '../../cluster/net.ts';
import { privateValuesOf, redactFile, withoutValues } from '../../cluster/redact.ts';
import { planted } from '../fixtures/secrets.ts';

const seeded = { seed: 12, numRuns: 300 };
const object = (apiVersion, kind, fields) => ({ apiVersion, kind, metadata: { name: 'a' }, ...fields });
const pod = (container) => object('v1', 'Pod', { spec: { containers: [{ name: 'app', ...container }] } });
const kubeadm = (key, value) => ({
  apiVersion: 'kubeadm.k8s.io/v1beta4',
  apiServer: { extraEnvs: [{ name: key, value }] },
});

const places = fc.constantFrom(
  (key, value) => object('v1', 'ConfigMap', { data: { [key]: value, name: value } }),
  (key, value) => object('v1', 'Secret', { stringData: { [key]: value } }),
  (key, value) => object('v1', 'Service', { metadata: { name: 'a', annotations: { [key]: value } } }),
  (key, value) => object('example.com/v1', 'Widget', { spec: { [`${key}1`]: { path: value, all: [value] } } }),
  (key, value) => pod({ env: [{ name: key, value }] }),
  (key, value) => pod({ name: 'kube-apiserver', env: [{ name: key, value }] }),
  (key, value) => pod({ args: [`--${key}`, value], command: ['sh', '-c', value] }),
  (key, value) => pod({ livenessProbe: { httpGet: { httpHeaders: [{ name: key, value }] } } }),
  (key, value) => ({
    ...object('v1', 'ConfigMap', { data: { ClusterConfiguration: JSON.stringify(kubeadm(key, value)) } }),
    metadata: { name: 'kubeadm-config', namespace: 'kube-system' },
  }),
);

test('a diff says that a secret changed, and shows neither the old one nor the new', () => {
  const hidden = (place, { name, disguise, secrets }) => {
    const [before, after] = secrets.map((secret) => place(name, disguise(secret)));
    const quoted = withoutValues(`Invalid value: ${JSON.stringify(disguise(secrets[1]))}`, privateValuesOf(after));
    const diff = diffOfDocuments(before, after);
    expect(diff).toContain('(hidden, changed)');
    for (const secret of secrets) expect(diff + quoted).not.toContain(secret);
  };
  fc.assert(fc.property(places, planted, hidden), seeded);
});

test('a secret that was put into a file by hand, or that Slipway writes there, is not shown', () => {
  const known = '[Service]\nEnvironment="HTTPS_PROXY=http://proxy:3128"\n  password = ""\n';
  const lines = fc.constantFrom(
    (text) => `Environment="TOKEN=${text}"`,
    (text) => `Environment="HTTPS_PROXY=http://me:${text}@proxy:3128"`,
    (text) => `  password = "${text}"`,
    (text) => `# ${text}`,
  );
  const hidden = (line, { disguise, secrets }) => {
    const [before, after] = secrets.map((secret) => `${known}${line(disguise(secret))}\n`);
    const diff = diffOf(redactFile(before, known), redactFile(after, known, before));
    for (const secret of secrets) expect(diff).not.toContain(secret);
  };
  fc.assert(fc.property(lines, planted, hidden), seeded);
});

test.each([
  [(value) => pod({ name: 'etcd', command: ['etcd', `--log-level=${value}`] }), '--log-level=new'],
  [(value) => pod({ image: `app:${value}` }), 'image: app:new'],
  [(value) => pod({ args: [`--dsn=${value}`] }), '--dsn=(hidden, changed)'],
  [(value) => pod({ resources: { limits: { memory: value } } }), 'memory: new'],
  [(value) => ({ apiVersion: 'kubelet.config.k8s.io/v1beta1', cgroupDriver: value }), 'cgroupDriver: new'],
  [(value) => object('v1', 'ConfigMap', { data: { colour: value, size: 'same' } }), 'colour: (hidden, changed)'],
])('what is public stays readable, and a key that changed is named: %#', (documentWith, line) => {
  const added = diffOfDocuments(documentWith('old'), documentWith('new'))
    .split('\n')
    .filter((each) => /^\+ ?[^+]/.test(each));
  expect(added).toEqual([expect.stringContaining(line)]);
});

test("the kubelet's flags, and figures in any file, stay readable", () => {
  const flags = 'KUBELET_KUBEADM_ARGS="--cpu-manager-policy=static"\n';
  expect(redactFile(flags, 'KUBELET_KUBEADM_ARGS=""\n')).toBe(flags);
  expect(redactFile('10.244.7.0/24 via 192.0.2.7', '10.244.1.0/24 via 192.0.2.1')).toBe('10.244.7.0/24 via 192.0.2.7');
});

test("the ranges for a firewall hold each of the cluster's hosts, and no other", () => {
  const all = Array.from({ length: 48 }, (_, index) => `192.0.${2 + ((232 + index) >> 8)}.${(232 + index) % 256}`);
  const exact = (hosts) =>
    void expect(all.filter((ip) => rangesOf(hosts).some((cidr) => contains(cidr, ip)))).toEqual(hosts);
  fc.assert(fc.property(fc.subarray(all), exact), { ...seeded, numRuns: 40 });
  expect(rangesOf([...all.slice(0, 9), '2001:db8::1'])).toEqual([
    '192.0.2.232/29',
    '192.0.2.240/32',
    '2001:db8::1/128',
  ]);
});
