import fc from 'fast-check';
import { expect, test } from 'vitest';
import { proxyFor } from '../../access/artifacts/web.ts';
import { listArtifacts } from '../../client/artifacts.ts';
import { bypassesProxy } from '../../cluster/gates/proxy.ts';
import { parseImage } from '../../cluster/image.ts';
import { relocated } from '../../cluster/supply.ts';
import { parseFile } from '../../config/parse.ts';
import { portable } from '../../planner/portable.ts';
import { containerdFiles, withoutLogins } from '../../render/containerd.ts';
import { clusterOf, CP, errorsOf, file, worker } from './cluster-file/files.ts';

const seeded = { seed: 6, numRuns: 100 };
const PROXY = 'proxy: {url: "Proxy.test:3128/", noProxy: ".Corp.test, 203.0.113.0/24"}';
const noProxyOf = (parts) => clusterOf({ cluster: PROXY, ...parts }).settings.proxy.variables.NO_PROXY;

test('a host is prepared unless it, its pool or the cluster says otherwise, in that order', () => {
  const hosts = [CP, worker('pool: a'), worker('pool: a, prepare: false', 22)];
  const prepared = (cluster) => clusterOf({ hosts, cluster }).hosts.map(({ prepare }) => prepare ?? false);
  expect(prepared('pools: {a: {}}\nprepare: {swap: keep}')).toEqual([true, true, false]);
  expect(prepared('pools: {a: {prepare: true}}\nprepare: No')).toEqual([false, true, false]);
});

test("NO_PROXY has the cluster's own names and ranges, and stays the same when a worker is added", () => {
  const first = '{address: 10.1.0.5, role: control-plane}';
  const parts = { hosts: [first], config: 'controlPlaneEndpoint: API.test:443' };
  expect(noProxyOf(parts)).toBe(
    'localhost,127.0.0.1,::1,.svc,.cluster.local,10.244.0.0/16,10.96.0.0/12,.corp.test,203.0.113.0/24,api.test,10.0.0.0/8',
  );
  const more = ['10.200.7.9', '203.0.113.4'].map((address) => `{address: ${address}, role: worker}`);
  expect(noProxyOf({ ...parts, hosts: [...more, first] })).toBe(noProxyOf(parts));
});

test('no host is reached through the proxy', () => {
  const address = fc.tuple(
    fc.constantFrom(172, 192, 100, 198),
    fc.nat(255),
    fc.nat(255),
    fc.integer({ min: 1, max: 254 }),
  );
  fc.assert(
    fc.property(address, (bytes) => {
      const host = bytes.join('.');
      return bypassesProxy(noProxyOf({ hosts: [`{address: ${host}, role: control-plane}`] }), { host, port: 10250 });
    }),
    { ...seeded, numRuns: 20 },
  );
});

test("Slipway's own downloads follow the environment, else the file, and both know ranges", () => {
  const { settings } = clusterOf({ cluster: PROXY });
  const via = (url, env) => proxyFor(new URL(url), settings, env)?.uri;
  expect(via('https://files.test/a', {})).toBe('http://proxy.test:3128');
  expect(via('https://203.0.113.9/a', {})).toBeUndefined();
  expect(via('https://203.0.113.9/a', { https_proxy: 'own.test:80' })).toBe('http://own.test:80');
  expect(via('https://[fd00::9]/a', { HTTPS_PROXY: 'own.test', no_proxy: 'fd00::/8' })).toBeUndefined();
  expect(via('http://files.test/a', { NO_PROXY: '*' })).toBeUndefined();
});

test.each([
  ['proxy: {url: "http://me:hush@proxy.test"}', 'username and password'],
  ['proxy: {url: proxy.test, username: me, password: hush}', '{env: NAME}'],
  ['proxy: {url: proxy.test, noProxy: ["10.*"]}', '10.0.0.0/8'],
  ['registries: {r.test: {username: me}}', 'both username and password'],
  ['registries: {"https://r.test": {}}', 'as images do'],
  ['registries: {r.test: {}, R.test: {}}', 'listed twice'],
  ['registries: {r.test: {mirrors: ["https://me:hush@m.test"]}}', 'entry of its own'],
  ['artifacts: {images: [Quay.io/Cilium]}', 'lower case'],
  ['artifacts: {bundle: "https://files.test/b.tar"}', 'cannot be a URL'],
  [`artifacts: {runc: {checksums: {1.0.0/amd64: ${'a'.repeat(64)}}}}`, 'Set version'],
  ['prepare: {swap: sometimes}', 'disable'],
])('%s is refused with its fix, and no password is repeated', (cluster, fix) => {
  const errors = errorsOf(file({ cluster }));
  expect(errors).toEqual([expect.stringContaining(fix)]);
  expect(errors.join()).not.toContain('hush');
});

test('of a CA file only the certificates are kept, and a mirror gets the root of its API', () => {
  const certificate = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';
  const pem = `-----BEGIN PRIVATE KEY-----\nBBBB\n-----END PRIVATE KEY-----\n${certificate}`.replaceAll('\n', '\r\n');
  const cluster = 'registries: {R.test: {caFile: ca.pem, mirrors: [M.test/, "http://m.test/k8s", m.test/v2/hub]}}';
  const deps = { file: '/cluster.yaml', home: '/', listFiles: () => [], readText: () => pem };
  expect(parseFile(file({ cluster }), deps).settings.registries).toEqual([
    {
      name: 'r.test',
      ca: certificate,
      mirrors: ['https://m.test/v2', 'http://m.test/v2/k8s', 'https://m.test/v2/hub'],
    },
  ]);
});

test.each([
  ['busybox', 'docker.io/library/busybox:latest'],
  ['index.docker.io/calico/node:v3', 'docker.io/calico/node:v3'],
  ['localhost:5000/a', 'localhost:5000/a:latest'],
  [`[fd00::1]:5000/a/b:1@sha256:${'a'.repeat(64)}`, `[fd00::1]:5000/a/b@sha256:${'a'.repeat(64)}`],
])('the image %s is %s', (given, full) => expect(parseImage(given)?.full).toBe(full));

test("an image's full name reads as itself", () => {
  const text = fc
    .array(fc.constantFrom('a', 'b.c', '/', ':', '5', '-', 'localhost', 'docker.io', '@'))
    .map((parts) => parts.join(''));
  fc.assert(
    fc.property(text, (given) => {
      const image = parseImage(given);
      expect(image && parseImage(image.full)).toEqual(image);
    }),
    seeded,
  );
});

test.each(['1.7.28', '2.1.9', '2.3.5'])(
  'a wipe leaves the settings of containerd %s as they would be without logins',
  (version) => {
    const { settings } = clusterOf();
    const configWith = (logins) =>
      containerdFiles(settings, { logins, proxyVariables: {}, mayLowerOomScore: true, version, dropInFormats: [] })[0];
    const wiped = (password) => {
      const { path, content } = configWith(
        ['a.test', 'b.test'].map((name) => ({ registry: { name, mirrors: [] }, username: 'me', password })),
      );
      return withoutLogins(path, content);
    };
    fc.assert(
      fc.property(fc.string({ unit: fc.constantFrom('a', '"', '\\', '\n', '\u2028', ' ') }), (password) => {
        expect(wiped(password)).toBe(configWith([]).content);
      }),
      seeded,
    );
  },
);

test('the list has every hop of an upgrade, the sandbox image and the further images, for each architecture', () => {
  const cluster = clusterOf({ cluster: 'upgradePath: [1.33.9]\nartifacts: {images: [nginx]}' });
  const needed = listArtifacts(cluster, { archs: ['amd64', 'arm64'], from: '1.32.3' }).filter(
    ({ arch }) => arch === 'arm64',
  );
  expect(needed.flatMap((each) => (each.kind === 'binary' ? `${each.name} ${each.version}` : []))).toEqual([
    ...['kubelet 1.32.3', 'kubelet 1.33.9', 'kubelet 1.34.3'],
    ...['containerd 2.3.5', 'runc 1.4.3', 'cniPlugins 1.9.1'],
  ]);
  expect(needed.map(({ name }) => name)).toEqual(
    expect.arrayContaining([
      ...['pause:3.10', 'pause:3.10.1', 'kube-proxy:v1.33.9', 'etcd:3.5.24-0'].map((name) => `registry.k8s.io/${name}`),
      'docker.io/library/nginx:latest',
    ]),
  );
});

test('a long-lived worker uses its own paths and secrets, and only where its own file sends them', () => {
  const on = (machine, proxy = 'proxy.test') => {
    const login = `username: me, password: {file: /${machine}/secret}`;
    const artifacts = `artifacts: {bundle: /${machine}/b.tar, runc: /${machine}/runc}`;
    return clusterOf({ cluster: `${artifacts}\nregistries: {r.test: {${login}}}\nproxy: {url: ${proxy}, ${login}}` });
  };
  expect(portable(on('laptop'))).toEqual(portable(on('worker')));
  expect(relocated(on('laptop').settings, on('worker').settings)).toEqual(on('worker').settings);
  expect(() => relocated(on('laptop', 'other.test').settings, on('worker').settings)).toThrow(
    'no login for this proxy',
  );
});

test('the list has the etcd that an upgrade passes through', () => {
  const images = (from) => listArtifacts(clusterOf(), { archs: ['amd64'], from }).map(({ name }) => name);
  expect(images('1.33.4')).toContain('registry.k8s.io/etcd:3.5.32-0');
  expect(images('1.34.0')).not.toContain('registry.k8s.io/etcd:3.5.32-0');
});
