import { expect, test } from 'vitest';
import { filesOn } from '../../../cluster/managed-files.ts';
import { hostPathsOf } from '../../../render/pod-flags.ts';
import { staticPod } from '../../../render/static-pods.ts';
import { CP, faultsOf, file, parseWith, worker } from './files.ts';

const DISK = {
  '/site/a': 'one\ntwo\n',
  '/site/windows': '\uFEFFone\r\ntwo\r\n',
  '/site/large': 'x'.repeat(300_000),
  TOKEN: 'abc',
};
const hosts = [CP, worker('pool: gpu'), worker('prepare: false', 22)];
const read = (...entries: string[]) =>
  parseWith(DISK, file({ hosts, cluster: `files: [${entries.map((each) => `{${each}}`).join()}]` })).cluster;

test('a source reads the same from a Windows checkout, and is secret unless all may read it', () => {
  const { files } = read(
    'source: a, path: /etc/a, mode: 644',
    'source: windows, path: /etc/b',
    "source: {env: TOKEN}, path: /etc/c, mode: '0644'",
  ).settings;
  expect(files.map(({ mode, secret }) => [mode, secret])).toEqual([
    [0o644, false],
    [0o600, true],
    [0o644, true],
  ]);
  expect(files[1].digest).toBe(files[0].digest);
});

test('a machine that lacks a secret can still read the file', () => {
  expect(read('source: {env: UNSET}, path: /etc/a').settings.files[0].digest).toBe('');
});

test('a file goes to the hosts that run its users, or that it names', () => {
  const { settings, hosts } = read(
    'source: a, path: /etc/api, usedBy: [kube-apiserver]',
    'source: a, path: /etc/all, usedBy: [kubelet]',
    'source: a, path: /etc/gpu, hosts: [GPU]',
  );
  expect(
    hosts.map((host) =>
      filesOn(settings, host)
        .map(({ path }) => path)
        .join(),
    ),
  ).toEqual(['/etc/api,/etc/all', '/etc/all,/etc/gpu', '/etc/all']);
});

test('a static pod gets it mounted, unless its folder is', () => {
  const { settings, hosts } = read(
    ...['/etc/a', '/etc/kubernetes/pki/oidc.crt'].map((path) => `source: a, path: ${path}, usedBy: [kube-apiserver]`),
  );
  const mounted = (component, given) =>
    hostPathsOf(staticPod(component, given, { ...hosts[0], name: 'cp', caCertDirs: [] })).sort();
  expect(mounted('kube-apiserver', settings)).toEqual([
    '/etc/a',
    ...mounted('kube-apiserver', { ...settings, files: [] }),
  ]);
  expect(mounted('kube-scheduler', settings)).not.toContain('/etc/a');
});

const RESERVED = [
  '/etc/kubernetes/manifests/a.yaml',
  '/etc/kubernetes//pki/ca.key',
  '/etc/kubernetes',
  '/var/lib/slipway/a',
  '/var/lib/kubelet/config.yaml',
  '/etc/containerd/config.toml',
  '/var/lib/etcd/a',
  '/etc/kubernetes/pki/encryption.yaml',
];

test.each([
  ...RESERVED.map((path) => [`source: a, path: ${path}`, 'belongs to Slipway']),
  ['source: a, path: /etc/a/../kubernetes/admin.conf', 'not the path of a file'],
  ['source: a, path: etc/a', 'not the path of a file'],
  ['source: large, path: /etc/a', 'larger than the limit'],
  ['source: none, path: /etc/a', 'There is no /site/none'],
  ['source: a, path: /etc/a, mode: 4755', 'not a file mode'],
  ['source: a, path: /etc/a, usedBy: [kubelet, etcd]', 'restart at different times'],
  ['source: a, path: /etc/a, usedBy: [containerd]', 'does not prepare 192.0.2.22'],
  ['source: a, path: /etc/a, usedBy: [etcd], hosts: [gpu]', 'A worker does not run etcd'],
  ['source: a, path: /etc/a, hosts: [192.0.2.99]', 'matches no host'],
  ['source: a, path: /etc/a}, {source: a, path: /etc/a', 'Another file has this path'],
  ['source: a, path: /etc/a}, {source: a, path: /etc/a/b', 'one lies in the other'],
])('%s is refused', (entry, words) => {
  expect(faultsOf(() => read(entry)).map(({ message }) => message)).toEqual([expect.stringContaining(words)]);
});
