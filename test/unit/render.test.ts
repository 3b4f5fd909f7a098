// What the differential test cannot show: later releases, deliberate differences and refusals.
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { renderHost } from '../../client/render.ts';
import { COMPONENTS } from '../../cluster/spec.ts';
import { corednsObjects, corefile } from '../../render/coredns.ts';
import { kubeProxyObjects } from '../../render/kube-proxy.ts';
import { kubeletFiles, kubeletHealthUrl } from '../../render/kubelet.ts';
import { networkFiles } from '../../render/network.ts';
import { nodeMarks } from '../../render/node.ts';
import { filesReadBy, healthUrl, peerUrl, staticPod } from '../../render/static-pods.ts';
import { configObjects } from '../../render/upload-config.ts';
import { nodeWith, settingsWith } from '../fixtures/render.ts';

const node = nodeWith();
const endpoint = { host: '192.0.2.1', port: 6443 };
const commandOf = (...args) => staticPod(...args).spec.containers[0].command;
const fileOf = (files, name) => files.find(({ path }) => path.endsWith(name))?.content;
const patchedNode = (target, patch, type = 'strategic') => nodeWith({ patches: [{ target, type, patch }] });
const refusal = (pattern) => expect.objectContaining({ kind: 'refused', message: expect.stringMatching(pattern) });

describe('static pods', () => {
  const issuers = ['https://z.test', 'https://a.test'].map((value) => ({ name: 'service-account-issuer', value }));
  const flags = issuers.map(({ name, value }) => `--${name}=${value}`);

  test.each([
    ['1.31.14', false],
    ['1.34.3', false],
    ['1.34.4', true],
    ['1.35.0', false],
    ['1.37.0', true],
  ])("on %s a repeated flag replaces the default, in the user's order", (version, last) => {
    const command = commandOf('kube-apiserver', settingsWith(version, { apiServer: { extraArgs: issuers } }), node);
    expect(command.filter((flag) => flag.startsWith('--service-account-issuer'))).toEqual(flags);
    expect(command.at(-1) === flags[1]).toBe(last);
  });

  test("etcd's flags follow its own version", () => {
    const experimental = (version, imageTag) =>
      commandOf('etcd', settingsWith(version, { etcd: { local: { imageTag } } }), node)
        .join()
        .includes('--experimental');
    expect([experimental('1.34.3', '3.5.16-0'), experimental('1.33.4', '3.6.5-0'), experimental('1.37.0')]).toEqual([
      true,
      false,
      false,
    ]);
  });

  test('a joining etcd member is told of the others', () => {
    const initialCluster = [
      { name: 'a', peerUrl: peerUrl('fd00::1') },
      { name: 'b', peerUrl: peerUrl('192.0.2.11') },
    ];
    const command = commandOf('etcd', settingsWith(), node, { initialCluster, state: 'existing' });
    expect(command.filter((flag) => flag.startsWith('--initial-cluster'))).toEqual([
      '--initial-cluster=a=https://[fd00::1]:2380,b=https://192.0.2.11:2380',
      '--initial-cluster-state=existing',
    ]);
  });

  test('the FlexVolume folder is mounted until 1.36', () => {
    const mounted = (version) =>
      JSON.stringify(staticPod('kube-controller-manager', settingsWith(version), node)).includes('flexvolume-dir');
    expect(['1.35.5', '1.36.0'].map(mounted)).toEqual([true, false]);
  });

  test.each(COMPONENTS)('every credential on the command line of %s is among the files that it reads', (component) => {
    const settings = settingsWith('1.34.3', { certificatesDir: '/srv/pki' });
    const named = commandOf(component, settings, node).flatMap((flag) => /=(\/.*\.\w+)$/.exec(flag)?.[1] ?? []);
    expect(filesReadBy(component, settings)).toEqual([...new Set(named)].sort());
  });

  test.each(['1.32.3', '1.34.3'])('on %s each component is checked at its own probe', (version) => {
    const settings = settingsWith(version, { scheduler: { extraArgs: [{ name: 'bind-address', value: '::' }] } });
    const sidecar = { spec: { containers: [{ name: 'first', image: 'example.test/first' }] } };
    const host = { ...patchedNode('etcd', sidecar), address: 'fd00::11' };
    expect(COMPONENTS.map((component) => healthUrl(staticPod(component, settings, host)))).toEqual([
      'http://[::1]:2381/readyz',
      'https://[fd00::11]:6443/readyz',
      'https://127.0.0.1:10257/healthz',
      'https://127.0.0.1:10259/readyz',
    ]);
  });

  test('a pod whose probes were all patched away is refused', () => {
    const patch = {
      spec: { containers: [{ name: 'etcd', readinessProbe: null, livenessProbe: null, startupProbe: null }] },
    };
    expect(() => healthUrl(staticPod('etcd', settingsWith(), patchedNode('etcd', patch)))).toThrow(
      refusal(/no HTTP probe/),
    );
  });

  test.each([
    ['json', [{ op: 'remove', path: '/spec/nothing' }], /remove \/spec\/nothing: there is no such field/],
    ['json', [{ op: 'add', path: '/spec/a/b', value: 1 }], /\/spec\/a\/b: there is no such field/],
    ['json', [{ op: 'add', path: '/spec/containers/etcd', value: {} }], /the list has 1 items/],
    ['json', [{ op: 'replace', path: '/spec/containers/1', value: {} }], /the list has 1 items/],
    ['json', [{ op: 'test', path: '/kind', value: 'hunter2' }], /test \/kind: the value differs$/],
    ['json', { spec: {} }, /expected array/],
    ['merge', [], /not a mapping/],
    ['merge', { spec: { containers: 'etcd' } }, /at \/spec\/containers/],
    ['strategic', { spec: { containers: [{ image: 'a' }] } }, /containers has no name/],
    ['strategic', { spec: { containers: [{ name: 'ectd' }] } }, /has no image/],
    ['strategic', { spec: { $patch: 'remove' } }, /replace or delete/],
  ])('the %s patch %j is refused by name', (type, patch, reason) => {
    const render = () => staticPod('etcd', settingsWith(), patchedNode('etcd', patch, type));
    expect(render).toThrow(refusal(reason));
    expect(render).toThrow(`Patch 1 of 1 for etcd (${type})`);
  });
});

describe('the kubelet', () => {
  test.each([
    ['1.33.4', ['container-runtime-endpoint', 'hostname-override', 'node-ip', 'pod-infra-container-image'], false],
    ['1.34.3', ['hostname-override', 'node-ip', 'pod-infra-container-image'], true],
    ['1.35.0', ['hostname-override', 'node-ip'], true],
  ])('%s gets the flags it knows, and the CRI socket is kept in one place', (version, flags, onHost) => {
    const files = kubeletFiles(settingsWith(version), node);
    expect(fileOf(files, '.env').match(/(?<=--)[\w-]+/g)).toEqual(flags);
    expect(fileOf(files, 'instance-config.yaml') !== undefined).toBe(onHost);
    expect(Object.values(nodeMarks(settingsWith(version), node).annotations)).toEqual(onHost ? [] : [node.criSocket]);
  });

  test("a host's patch and resolver reach that host only, never the shared ConfigMap", () => {
    const settings = settingsWith();
    const host = {
      ...patchedNode('kubeletconfiguration', [{ op: 'add', path: '/clusterDNS/-', value: '192.0.2.53' }], 'json'),
    };
    const own = parse(fileOf(kubeletFiles(settings, { ...host, systemdResolved: true }), '/config.yaml'));
    expect(own).toMatchObject({
      clusterDNS: ['10.96.0.10', '192.0.2.53'],
      resolvConf: '/run/systemd/resolve/resolv.conf',
    });
    expect(configObjects(settings)).toEqual(configObjects(settingsWith()));
    expect(JSON.stringify(configObjects(settings))).not.toMatch(/192\.0\.2\.53|resolvConf/);
  });

  test('a patch release changes none of its files', () => {
    expect(kubeletFiles(settingsWith('1.34.0'), node)).toEqual(kubeletFiles(settingsWith('1.34.3'), node));
  });

  test('its health endpoint follows the configuration, then patches, then flags', () => {
    const settings = settingsWith('1.34.3', {}, { kubelet: { healthzBindAddress: '::', healthzPort: 1 } });
    const host = patchedNode('kubeletconfiguration', { healthzPort: 2 });
    const withFlag = (value) => ({ ...host, kubeletArgs: [{ name: 'healthz-port', value }] });
    expect([node, host, withFlag('3')].map((each) => kubeletHealthUrl(settings, each))).toEqual(
      [1, 2, 3].map((port) => `http://[::1]:${port}/healthz`),
    );
    expect(() => kubeletHealthUrl(settings, withFlag('0'))).toThrow(refusal(/turned off/));
  });
});

describe('API objects', () => {
  test("only a control-plane node gets kubeadm's labels, and a taint has no empty value", () => {
    const own = { labels: { rack: 'a' }, taints: [{ key: 'gpu', value: '', effect: 'NoSchedule' }] };
    expect(nodeMarks(settingsWith(), nodeWith({ ...own, role: 'worker' }))).toStrictEqual({
      labels: { rack: 'a' },
      taints: [{ key: 'gpu', effect: 'NoSchedule' }],
      annotations: {},
    });
    expect(Object.keys(nodeMarks(settingsWith(), nodeWith(own)).labels)).toEqual([
      'node-role.kubernetes.io/control-plane',
      'node.kubernetes.io/exclude-from-external-load-balancers',
      'rack',
    ]);
  });

  test('the Corefile uses `disable` only where CoreDNS knows it', () => {
    const disables = (imageTag) => corefile(settingsWith('1.34.3', { dns: { imageTag } })).includes('disable');
    expect(['v1.8.4', 'v1.9.4'].map(disables)).toEqual([false, true]);
  });

  test('a patched CoreDNS holds no field that the API server would drop', () => {
    const spec = { hostNetwork: false, tolerations: [], nodeSelector: { edge: '' } };
    const patch = { target: 'corednsdeployment', type: 'merge', patch: { spec: { replicas: 0, template: { spec } } } };
    const deployment = corednsObjects(settingsWith(), [patch]).find(({ kind }) => kind === 'Deployment');
    expect(deployment.spec).toMatchObject({ replicas: 0, template: { spec: { nodeSelector: { edge: '' } } } });
    expect(JSON.stringify(deployment)).not.toMatch(/hostNetwork|tolerations/);
  });

  test('kube-proxy takes a patch', () => {
    const spec = { template: { spec: { containers: [{ name: 'kube-proxy', resources: { limits: { cpu: '1' } } }] } } };
    const patches = [{ target: 'kubeproxydaemonset', type: 'strategic', patch: { spec } }];
    const [container] = kubeProxyObjects(settingsWith(), endpoint, patches).at(-1).spec.template.spec.containers;
    expect(container).toMatchObject({ securityContext: { privileged: true }, resources: { limits: { cpu: '1' } } });
  });

  test("kube-proxy's pods roll when its configuration or the endpoint changes", () => {
    const template = (kubeProxy, at = endpoint) =>
      kubeProxyObjects(settingsWith('1.34.3', {}, { kubeProxy }), at).at(-1).spec.template;
    expect(template({})).toEqual(template({}));
    expect(template({ mode: 'nftables' })).not.toEqual(template({}));
    expect(template({}, { ...endpoint, port: 443 })).not.toEqual(template({}));
  });

  test("kube-proxy's mode is spelled out from 1.37", () => {
    const mode = (version) => parse(kubeProxyObjects(settingsWith(version), endpoint)[0].data['config.conf']).mode;
    expect(['1.36.1', '1.37.0'].map(mode)).toEqual([undefined, 'iptables']);
  });
});

describe('the builtin network', () => {
  const routes = [1, 2].map((n) => ({ to: `10.244.${n}.0/24`, via: `192.0.2.${n}` }));
  const files = (list, own = ['10.244.0.0/24']) => networkFiles(settingsWith(), node, own, list);

  test('does not depend on the order of the nodes', () => {
    expect(files(routes.toReversed())).toEqual(files(routes));
  });

  test('gives a pod an address and a default route of each family', () => {
    const { ipam } = JSON.parse(fileOf(files([], ['10.244.0.0/24', 'fd00:244::/64']), '.conflist')).plugins[0];
    expect(ipam.ranges).toEqual([[{ subnet: '10.244.0.0/24' }], [{ subnet: 'fd00:244::/64' }]]);
    expect(ipam.routes).toEqual([{ dst: '0.0.0.0/0' }, { dst: '::/0' }]);
  });

  test.each([
    [{ to: '10.244.1.0/24; true', via: '192.0.2.1' }, /not a range or an address/],
    [{ to: '10.244.1.0/24', via: '$(true)' }, /not a range or an address/],
    [{ to: 'fd00:244::/64', via: '192.0.2.1' }, /cannot be routed through the IPv4 address/],
  ])('refuses the route %j', (route, reason) => {
    expect(() => files([route])).toThrow(refusal(reason));
  });
});

describe('slipway render', () => {
  const scratch = mkdtempSync(join(tmpdir(), 'slipway-render-'));
  afterAll(() => rmSync(scratch, { recursive: true, force: true }));
  const loaded = { settings: settingsWith(), hostFor: (name, address) => nodeWith({ name, address }) };
  const render = (folder, options = {}) =>
    renderHost(loaded, { nodeName: 'cp-1', address: '192.0.2.11', out: join(scratch, folder), ...options });

  test('sets modes whatever the umask, cleans the name, and lists what it wrote', async () => {
    const umask = process.umask(0o077);
    const paths = await render('modes', { nodeName: ' ALLCAPS.horse ' }).finally(() => process.umask(umask));
    const at = (path) => join(scratch, 'modes/etc/kubernetes', path);
    expect(['pki', 'pki/ca.crt', 'pki/ca.key'].map((path) => statSync(at(path)).mode & 0o777)).toEqual([
      0o755, 0o644, 0o600,
    ]);
    expect(readFileSync(at('manifests/etcd.yaml'), 'utf8')).toContain('--name=allcaps.horse\n');
    expect(paths).toContain(at('admin.conf'));
  });

  test.each(['etc/kubernetes/notes', 'var/lib/kubelet/config.yaml'])(
    'writes nothing when %s is in the way',
    async (path) => {
      const folder = path.slice(0, 3);
      mkdirSync(join(scratch, folder, path, '..'), { recursive: true });
      writeFileSync(join(scratch, folder, path), 'mine');
      await expect(render(folder)).rejects.toThrow(refusal(/is not empty|exists already/));
      expect(readFileSync(join(scratch, folder, path), 'utf8')).toBe('mine');
      expect(existsSync(join(scratch, folder, 'etc/kubernetes/admin.conf'))).toBe(false);
    },
  );

  test.each([
    [{ address: '192.0.2.11:6443' }, /not an IP address/],
    [{ nodeName: 'cp_1' }, /not a node name/],
    [{ out: '/dev/null/out' }, /Cannot write under/],
  ])('refuses %j', async (options, reason) => {
    await expect(render('bad', options)).rejects.toThrow(refusal(reason));
  });
});
