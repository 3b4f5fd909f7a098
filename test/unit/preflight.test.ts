import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { preflightFindings } from '../../activities/node/preflight-checks.ts';
import { PROGRAMS } from '../../cluster/facts.ts';
import { CHECK_NAMES, nodeOf, strayManifests, unknownChecks } from '../../cluster/gates/preflight.ts';
import { candidate, hostSpec } from '../fixtures/candidate.ts';
import { healthyFacts, networkAt } from '../fixtures/facts.ts';

const down = () => Promise.reject(new Error('connection refused'));
const answering = {
  runtime: () => ({
    version: async () => ({ name: 'containerd', version: '1.7' }),
    settings: async () => ({ pluginFolders: [] }),
  }),
  probe: async () => 'closed',
  list: async () => [],
  baseline: async () => ({ hasRuntime: true }),
};
const findings = ({ host, ...changes }) => preflightFindings({ ...answering, ...host }, candidate(changes));

const worker = { role: 'worker' };
const v1 = { version: 1, controllers: ['cpu', 'cpuacct', 'cpuset', 'devices', 'freezer', 'memory', 'pids'] };
const prepared = { prepare: true };
const stopped = { runtime: () => ({ version: down }) };
const containerd = (version, settings) => ({
  runtime: () => ({
    version: async () => ({ name: 'containerd', version }),
    settings: async () => ({ pluginFolders: [], ...settings }),
  }),
});
const cgroupfs = containerd('1.7.24', { systemdCgroup: false });
const debians = {
  ...containerd('1.7.24', { pluginFolders: ['/usr/lib/cni'] }),
  list: async (folder) => (folder === '/usr/lib/cni' ? ['host-local', 'loopback', 'portmap', 'ptp'] : []),
};
const swap = ['/swapfile'];
const noIpv6 = { forwarding: { ipv4: true, ipv6: false } };
const IPV6 = 'FileContent--proc-sys-net-ipv6-conf-default-forwarding';
const two = ['unix:///var/run/containerd/containerd.sock', 'unix:///var/run/crio/crio.sock'];
const without = (program) => ({ programs: PROGRAMS.filter((name) => name !== program) });
const clock = (offsetMs, errorMs = 5) => ({ facts: { clock: { offsetMs, errorMs } } });
const proxy = (noProxy) => ({
  facts: { proxies: [{ source: '/etc/environment', url: 'http://proxy.test', noProxy }] },
});
const manifest = (file, pod) => ({ facts: { manifests: [{ file, pod }] } });
const link = (cidr) => ({ network: { addresses: ['10.77.0.11'], links: [{ cidr, device: 'br7' }] } });
const patched = (type, patch) => ({ patches: [{ target: 'kubeletconfiguration', type, patch }] });
const unreachable = (address) => ({ probe: async (to) => (to === address ? 'unreachable' : 'open') });
const etcdData = { list: async (folder) => (folder === '/var/lib/etcd' ? ['member'] : []) };

// prettier-ignore
const passes = {
  'a healthy host': {},
  'a bare host that is to be prepared': {
    spec: prepared,
    facts: { criSockets: [], cniPlugins: [], swap, forwarding: { ipv4: false, ipv6: false }, programs: ['flock', 'sha256sum'] },
    settings: { proxy: { variables: {} } },
    host: { ...stopped, baseline: async () => ({ hasRuntime: false }) },
  },
  'a half-prepared host': {
    spec: prepared,
    facts: { criSockets: [] },
    host: { ...stopped, baseline: async () => ({ hasRuntime: true, record: '{"format":1,"runtime":true,"installed":{}}' }) },
  },
  'a small worker': { spec: worker, facts: { cpus: 1, memoryMiB: 512 } },
  'the smallest control-plane host': { facts: { cpus: 2, memoryMiB: 1700, arch: 'arm64' } },
  'swap with failSwapOn false': { facts: { swap }, settings: { kubelet: { failSwapOn: false } } },
  'swap allowed by a flag': { facts: { swap }, spec: { kubeletArgs: [{ name: 'fail-swap-on', value: 'false' }] } },
  'swap allowed by a merge patch': { facts: { swap }, spec: patched('merge', { failSwapOn: false }) },
  'swap allowed by a JSON patch': { facts: { swap }, spec: patched('json', [{ op: 'add', path: '/failSwapOn', value: false }]) },
  'cgroup v1 before 1.35': { facts: { cgroups: v1 } },
  'cgroup v1 with failCgroupV1 false': { facts: { cgroups: v1 }, settings: { version: '1.35.0', kubelet: { failCgroupV1: false } } },
  'a worker with control-plane ports in use': { spec: worker, facts: { ports: [2379, 6443] } },
  'port 6443 in use when bindPort is another': { spec: { bindPort: 8443 }, facts: { ports: [6443] } },
  'an IPv4 cluster without IPv6 forwarding': { facts: noIpv6 },
  'an IPv6 cluster without IPv4 forwarding': { spec: { address: 'fd00::11' }, endpoint: { host: 'api.test', port: 1 }, networking: { podSubnet: 'fd01::/56', serviceSubnet: 'fd02::/112' }, facts: { forwarding: { ipv4: false, ipv6: true } } },
  'a host without nft in iptables mode': { facts: without('nft') },
  'a runtime and a kubelet that both use cgroupfs': { host: cgroupfs, settings: { kubelet: { cgroupDriver: 'cgroupfs' } } },
  'containerd 2, which tells the kubelet its driver': { host: containerd('v2.1.0', { systemdCgroup: false }) },
  "plugins in the runtime's own folder": { facts: { cniPlugins: [] }, host: debians },
  'a peer whose firewall has yet to be opened': { peers: [hostSpec('10.77.0.12')], firewalled: ['10.77.0.12'], host: unreachable('10.77.0.12') },
  'CRI-O alone': { facts: { criSockets: [two[1]] } },
  'two runtimes and a criSocket': { facts: { criSockets: two }, spec: { criSocket: two[1] } },
  'another network, on any link and without the reference plugins': { settings: { network: 'none' }, peers: [hostSpec('10.78.0.1')], facts: { cniPlugins: [], cniConfigs: ['05-cilium.conflist'], ...without('iptables') } },
  "a CNI configuration that sorts after the builtin network's": { facts: { cniConfigs: ['10-slipway.conflist', '87-podman.conflist'] } },
  'an offset that a slow connection explains': clock(70_000, 69_000),
  'peers on the same link whose ports are closed': { peers: [hostSpec('10.77.0.12')] },
  'a NO_PROXY whose ranges cover everything': proxy('10.77.0.0/24, 10.96.0.0/12,10.244.0.0/17,10.244.128.0/17'),
  "a user's own static pod": manifest('kube-vip.yaml', 'kube-system/kube-vip'),
  "a user's pod named after etcd": manifest('etcd-backup.yaml', 'backup/etcd'),
  'an empty etcd disk': { host: { list: async () => ['lost+found'] } },
  "Slipway's own half-done work": { ours: true, host: etcdData, facts: { ports: [2379, 6443, 10250], kubeletRunning: true, kubeletKubeconfigs: ['/etc/kubernetes/kubelet.conf'], manifests: [{ file: 'etcd.yaml', pod: 'kube-system/etcd' }] } },
  "a pod network's bridge on a host of ours": { ours: true, peers: [], facts: link('10.244.3.0/24') },
};

test.each(Object.entries(passes))('preflight passes %s', async (_, changes) => {
  expect(await findings(changes)).toEqual([]);
});

// prettier-ignore
const outcomes = {
  'refuses for good': [
    ["to replace another's runtime that is stopped", { spec: prepared, facts: { criSockets: [] }, host: stopped }, 'CRI', 'Start the runtime'],
    ['a user who is not root, and judges nothing else', { facts: { root: false, cpus: 1 } }, 'IsPrivilegedUser', 'ops'],
    ['another architecture', { facts: { arch: 's390x' } }, 'Architecture', 's390x'],
    ['a host without a runtime', { facts: { criSockets: [] } }, 'ContainerRuntime', 'criSocket'],
    ['two runtimes, asking which', { facts: { criSockets: two } }, 'ContainerRuntime', /crio\.sock.*criSocket/],
    ['a runtime that does not answer', { host: { runtime: () => ({ version: down }) } }, 'CRI', 'connection refused'],
    ['a foreign kubelet.conf', { facts: { kubeletKubeconfigs: ['/etc/kubernetes/kubelet.conf'] } }, 'ForeignInstall', 'kubelet.conf'],
    ['a foreign manifest', manifest('etcd.yaml', 'kube-system/etcd'), 'ForeignInstall', 'etcd.yaml'],
    ['foreign etcd data', { host: etcdData }, 'ForeignInstall', '/var/lib/etcd'],
    ['a foreign kubelet', { facts: { kubeletRunning: true } }, 'ForeignInstall', 'running kubelet'],
    ['kube-apiserver.yaml.bak, on a host of ours too', { ours: true, ...manifest('kube-apiserver.yaml.bak') }, 'StrayManifest', 'kube-apiserver.yaml.bak'],
    ["an editor's copy", manifest('etcd.yaml~'), 'StrayManifest', 'etcd.yaml~'],
    ['a control-plane pod under another file name', manifest('old', 'kube-system/kube-scheduler'), 'StrayManifest', '/old'],
    ['an invalid host name', { facts: { hostname: 'db_1' } }, 'NodeName', 'db_1'],
    ['a name too long for a label', { facts: { hostname: `${'a'.repeat(60)}.com` } }, 'NodeName', '63'],
  ],
  refuses: [
    ['a host without systemd', { facts: { systemd: false } }, 'Systemd', 'systemd'],
    ["a cgroup driver that is not the kubelet's", { host: cgroupfs }, 'CgroupDriver', 'Set SystemdCgroup = true'],
    ['containerd 1 from 1.38', { host: containerd('v1.7.24'), settings: { version: '1.38.0' } }, 'ContainerRuntimeVersion', 'containerd 2'],
    ['one CPU', { facts: { cpus: 1 } }, 'NumCPU', '1 CPU'],
    ['too little memory', { facts: { memoryMiB: 1699 } }, 'Mem', '1699'],
    ['swap', { facts: { swap } }, 'Swap', '/swapfile'],
    ['swap when a flag overrules failSwapOn', { facts: { swap }, settings: { kubelet: { failSwapOn: false } }, spec: { kubeletArgs: [{ name: 'fail-swap-on', value: 'true' }] } }, 'Swap', 'swapoff'],
    ['a missing cgroup controller', { facts: { cgroups: { version: 2, controllers: ['cpu', 'cpuset', 'pids'] } } }, 'SystemVerification', ': memory'],
    ['cgroup v1 from 1.35', { facts: { cgroups: v1 }, settings: { version: '1.35.0' } }, 'SystemVerification', 'failCgroupV1'],
    ...[2379, 2380, 6443, 10250, 10257, 10259].map((port) => [`port ${port} in use`, { facts: { ports: [port] } }, `Port-${port}`, `${port}`]),
    ['its bindPort in use', { spec: { bindPort: 8443 }, facts: { ports: [8443] } }, 'Port-8443', 'API server'],
    ["a worker's kubelet port in use", { spec: worker, facts: { ports: [10250] } }, 'Port-10250', 'kubelet'],
    ['a host that does not forward', { facts: { forwarding: { ipv4: false, ipv6: true } } }, 'FileContent--proc-sys-net-ipv4-ip_forward', 'ip_forward = 1'],
    ['an IPv6 address without forwarding', { facts: noIpv6, spec: { address: 'fd00::11' } }, IPV6, 'IPv6'],
    ['an IPv6 endpoint without forwarding', { facts: noIpv6, endpoint: { host: 'fd00::1', port: 6443 } }, IPV6, 'IPv6'],
    ['an IPv6 subnet without forwarding', { facts: noIpv6, networking: { podSubnet: '10.244.0.0/16,fd01::/56' } }, IPV6, 'IPv6'],
    ['a host without ip, and guesses nothing of its network', { facts: { ...without('ip'), network: undefined }, peers: [hostSpec('10.77.0.12')] }, 'FileExisting-ip', 'iproute2'],
    ['the builtin network without iptables', { facts: without('iptables') }, 'FileExisting-iptables', 'iptables'],
    ['nftables mode without nft', { facts: without('nft'), settings: { kubeProxy: { mode: 'nftables' } } }, 'FileExisting-nft', 'nftables'],
    ['swap that the policy keeps', { spec: prepared, facts: { swap }, settings: { preparation: { swap: 'keep' } } }, 'Swap', '/swapfile'],
    ['missing CNI plugins', { facts: { cniPlugins: ['loopback', 'portmap'] } }, 'CNIPlugins', 'host-local, ptp'],
    ['a CNI configuration in the way', { facts: { cniConfigs: ['10-flannel.conflist'] } }, 'CNIConfig', '10-flannel'],
    ['a clock minutes ahead', clock(240_000), 'ClockSkew', '240 s ahead'],
    ['a clock minutes behind', clock(-180_000), 'ClockSkew', '180 s behind'],
    ["an address that is not the host's", { facts: { network: networkAt('192.168.1.5') } }, 'NodeAddress', '192.168.1.5'],
    ['a link inside the pod subnet', { facts: link('10.244.3.0/24') }, 'SubnetOverlap', /podSubnet.*br7/],
    ['a link around the service subnet', { facts: link('10.64.0.0/10') }, 'SubnetOverlap', 'serviceSubnet'],
    ['the builtin network across a router', { peers: [hostSpec('10.78.0.12')] }, 'OneLink', /10\.78\.0\.12.*network: none/],
    ['an unreachable control-plane host', { peers: [hostSpec('10.77.0.12', { bindPort: 8443 })], host: unreachable('10.77.0.12') }, 'Reachability', '10.77.0.12:8443'],
  ],
  'warns of': [
    ["a proxy that does not reach another's runtime", { spec: prepared, settings: { proxy: { variables: {} } } }, 'RuntimeSettings', "the file's proxy"],
    ['another cgroup driver on cgroup v1', { host: cgroupfs, facts: { cgroups: v1 } }, 'CgroupDriver', 'SystemdCgroup'],
    ['a clock seconds off', clock(20_000), 'ClockSkew', '20 s'],
    ['an unreachable endpoint, bracketing IPv6', { endpoint: { host: 'fd00::1', port: 443 }, host: unreachable('fd00::1') }, 'ControlPlaneEndpoint', '[fd00::1]:443'],
    ['an endpoint behind the proxy', proxy('10.96.0.0/12,10.244.0.0/16'), 'HTTPProxy', '10.77.0.1:6443'],
    ['a pod subnet half behind the proxy', proxy('10.77.0.1,10.96.0.0/12,10.244.0.0/17'), 'HTTPProxyCIDR', '10.244.0.0/16'],
    ['a CNI configuration that sorts later', { facts: { cniConfigs: ['87-podman.conflist'] } }, 'CNIConfig', '87-podman'],
    ['a host name with capitals', { facts: { hostname: 'ALLCAPS.horse' } }, 'Hostname', /allcaps\.horse.*cloud provider/],
    ['a node name that is not the host name', { spec: { name: 'gpu-1' } }, 'Hostname', 'cloud provider'],
  ],
};

for (const [outcome, rows] of Object.entries(outcomes)) {
  test.each(rows)(`preflight ${outcome} %s`, async (_, changes, name, text) => {
    const found = await findings(changes);
    const host = changes.spec?.address ?? '10.77.0.11';
    const severity = outcome === 'warns of' ? 'warning' : 'error';
    expect(found).toMatchObject([{ name, host, severity, waivable: outcome !== 'refuses for good' }]);
    expect(found[0].reason).toContain(host);
    expect(`${found[0].reason} ${found[0].remedy}`).toMatch(text);
    expect(unknownChecks([name])).toEqual([]);
  });
}

test('a lost connection is not mistaken for a dead runtime or an empty etcd folder', async () => {
  await expect(findings({ host: { runtime: () => ({ version: down }), baseline: down } })).rejects.toThrow();
  await expect(findings({ host: { list: down } })).rejects.toThrow();
});

test('stray manifests can be looked for on their own', () => {
  const manifests = [
    { file: 'etcd.yaml', pod: 'kube-system/etcd' },
    { file: 'etcd.yml', pod: 'kube-system/etcd' },
  ];
  expect(strayManifests(hostSpec('10.77.0.11'), healthyFacts({ manifests }))).toMatchObject([
    { reason: expect.stringContaining('/etcd.yml'), waivable: false },
  ]);
});

test("a node's name is the fixed one, else the file's, else the host name in lower case", () => {
  const facts = healthyFacts({ hostname: ' ALLCAPS.horse ' });
  expect(nodeOf(hostSpec('10.77.0.11'), facts)).toMatchObject({
    name: 'allcaps.horse',
    criSocket: two[0],
    arch: 'amd64',
  });
  expect(nodeOf(hostSpec('10.77.0.11', { name: 'a' }), facts).name).toBe('a');
  expect(nodeOf(hostSpec('10.77.0.11', { name: 'a' }), facts, 'b').name).toBe('b');
});

test.each([
  [{ criSockets: [] }, 'ContainerRuntime'],
  [{ criSockets: two }, 'ContainerRuntime'],
  [{ arch: 'riscv64' }, 'Architecture'],
])('a host with %j cannot be a node', (facts, name) => {
  expect(() => nodeOf(hostSpec('10.77.0.11'), healthyFacts(facts))).toThrow(
    expect.objectContaining({ kind: 'refused', problems: [expect.objectContaining({ name })] }),
  );
});

test('the manual lists every check', () => {
  const manual = readFileSync(new URL('../../docs/preflight.md', import.meta.url), 'utf8');
  const names = CHECK_NAMES.map((name) => name.replace(/^(FileExisting-).*/, '$1<program>'));
  expect(names.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});
