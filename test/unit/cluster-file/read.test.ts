import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { clusterOf, CP, file, kubeadm, kubelet, parse, worker } from './files.ts';

const full = readFileSync(new URL('full.yaml', import.meta.url), 'utf8');
const TAINT = { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' };

describe('a cluster file', () => {
  it('gets the defaults for all that it leaves out', () => {
    const { hosts, rollout, settings, pools } = clusterOf();
    expect(hosts).toStrictEqual([
      {
        address: '192.0.2.11',
        role: 'control-plane',
        ssh: { host: '192.0.2.11', port: 22, user: 'root', hostKeys: 'ask' },
        ...{ labels: {}, taints: [TAINT], kubeletArgs: [], patches: [], ignorePreflightErrors: [] },
        ...{ bindPort: 6443, imagePullPolicy: 'IfNotPresent', prepare: true },
      },
    ]);
    const drain = { timeoutSeconds: 300, emptyDir: 'refuse', barePods: 'refuse', daemonSets: 'ignore' };
    expect(rollout).toEqual({ maxUnavailable: 1, canary: 0, maxFailures: 0, drain, hooks: {}, windows: [] });
    expect(pools).toEqual([]);
    expect(settings).toMatchObject({
      version: '1.34.3',
      network: 'builtin',
      kubeletArtifact: { source: 'https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubelet' },
      kubeadm: { certificateValidityPeriod: '8760h0m0s', networking: { serviceSubnet: '10.96.0.0/12' } },
    });
  });

  it("orders pools, merges the cluster's rollout into each, and gives hosts their pool's traits", () => {
    const { cluster, warnings } = parse(full);
    expect(warnings).toEqual([]);
    expect(cluster).toStrictEqual(JSON.parse(JSON.stringify(cluster)));
    expect(cluster.pools.map(({ name }) => name)).toEqual(['web', 'gpu']);
    expect(cluster.pools[1].rollout).toEqual({
      maxUnavailable: '25%',
      canary: 1,
      maxFailures: 0,
      drain: { timeoutSeconds: 600, emptyDir: 'delete', barePods: 'delete', daemonSets: 'ignore' },
      hooks: { after: { run: 'systemctl is-active storage\n', timeoutSeconds: 300 } },
      windows: [{ days: [0, 6], start: 1320, end: 240, timeZone: 'Europe/Berlin' }],
    });
    expect(cluster.hosts[1]).toMatchObject({
      ssh: { user: 'ops', keyFile: '/keys/ops', port: 2222 },
      labels: { driver: '550.10' },
      taints: [{ key: 'example.com/gpu', value: 'true', effect: 'NoSchedule' }],
      kubeletArgs: [{ name: 'max-pods', value: '60' }],
    });
    expect(cluster.hosts[2].hold).toBe('disk swap in Zürich');
    expect(cluster.upgradePath).toEqual(['1.33.4']);
  });

  it.each([
    ['Windows line ends', full.replaceAll('\n', '\r\n')],
    ['old Mac line ends', full.replaceAll('\n', '\r')],
    ['empty documents', `---\n# nothing\n---\n${full}---\n---\n`],
    ['capitals in a choice', full.replaceAll('role: worker', 'role: Worker').replace('[sat, sun]', '[Saturday, SUN]')],
    ['a quoted number and a YAML 1.1 boolean', full.replace('200', '"200"').replace('Pulls: false', 'Pulls: no')],
    ['unquoted numbers and times as text', full.replace(/'(7|550.10|22:00|04:00)'/g, '$1')],
  ])('reads the same with %s', (_name, text) => {
    expect(text).not.toBe(full);
    expect(parse(text).cluster).toEqual(parse(full).cluster);
  });

  it('expands anchors and merge keys, and the own key wins', () => {
    const hosts = [CP, `&w ${worker('labels: {a: b}')}`, '{address: 192.0.2.22, <<: *w}'];
    expect(clusterOf({ hosts }).hosts[2]).toMatchObject({ address: '192.0.2.22', labels: { a: 'b' } });
  });

  it('starts relative paths at the file and ~ at home', () => {
    const artifact = `{source: "./bin/{version}/kubelet", checksums: {v1.34.3/amd64: ${'AB'.repeat(32)}}}`;
    const { hosts, settings } = clusterOf({ cluster: `ssh: {keyFile: ~/.ssh/k}\nartifacts: {kubelet: ${artifact}}` });
    expect(hosts[0].ssh.keyFile).toBe('/home/me/.ssh/k');
    const checksums = { '1.34.3/amd64': 'ab'.repeat(32) };
    expect(settings.kubeletArtifact).toEqual({ source: '/site/bin/{version}/kubelet', checksums });
  });

  it('takes a pool that only a host names', () => {
    expect(clusterOf({ hosts: [CP, worker('pool: gpu, via: ssh')] }).pools).toMatchObject([{ name: 'gpu' }]);
  });

  it('lowers and trims a node name, and warns about cloud providers', () => {
    const { cluster, warnings } = parse(file({ hosts: [CP, worker('name: " ALLCAPS.horse "')] }));
    expect(cluster.hosts[1].name).toBe('allcaps.horse');
    expect(warnings).toMatchObject([{ field: 'hosts[1].name', message: expect.stringContaining('cloud provider') }]);
  });

  it('keeps an IPv6 address canonical and without brackets', () => {
    const hosts = ['{address: "[2001:DB8:0::11]", role: control-plane}'];
    const networking = '{podSubnet: "fd00:1::/56, 10.244.0.0/16", serviceSubnet: "fd00:2::/112"}';
    const cluster = clusterOf({ hosts, networking, config: 'controlPlaneEndpoint: "[2001:db8::1]:6443"' });
    expect(cluster.hosts[0].address).toBe('2001:db8::11');
    expect(cluster.settings.kubeadm.networking.podSubnet).toBe('fd00:1::/56,10.244.0.0/16');
  });

  it('gives a patch to its own host alone, with YAML 1.1 booleans and modes', () => {
    const patches = 'patches: [{target: kubeletconfiguration, patch: {a: yes, b: 0644, c: "7", d: null}}]';
    const { hosts, settings } = clusterOf({ hosts: [CP, worker(patches), worker('', 22)] });
    const patch = { target: 'kubeletconfiguration', type: 'strategic', patch: { a: true, b: 420, c: '7', d: null } };
    expect(hosts.map((host) => host.patches)).toEqual([[], [patch], []]);
    expect(settings.kubelet).toEqual({});
  });

  it('accepts a newer minor, with a warning, only when asked to', () => {
    const warned = [{ message: expect.stringContaining('treated as 1.37') }];
    expect(parse(file({ version: 'v1.38.0', cluster: 'allowNewerKubernetes: true' })).warnings).toMatchObject(warned);
    expect(parse(file({ version: 'v1.38.0' }), { allowNewerKubernetes: true }).warnings).toMatchObject(warned);
  });
});

describe("kubeadm's documents", () => {
  it('keep a flag that is given twice, in order, and every value as it was typed', () => {
    const values = ['7', 'true', '1.30', '0644', 'no', '1e3', '0x1F', '12345678901234567890'];
    const config = `apiServer:\n  extraArgs:\n${values.map((value) => `    - {name: x, value: ${value}}\n`).join('')}`;
    expect(clusterOf({ config }).settings.kubeadm.apiServer.extraArgs).toEqual(
      values.map((value) => ({ name: 'x', value })),
    );
  });

  it('are converted from v1beta3', () => {
    const body = `kubernetesVersion: 1.31.4\netcd:\ncontrolPlaneEndpoint: ""\nfeatureGates: {PublicKeysECDSA: true}
apiServer: {timeoutForControlPlane: 9m, extraArgs: {v: 2, bind-address: "::", feature-gates: ""}}`;
    const { settings, cluster } = parse(kubeadm('Cluster', body, 'v1beta3'));
    expect(cluster).toBeUndefined();
    expect(settings.kubeadm.apiServer.extraArgs.map(({ name, value }) => `${name}=${value}`)).toEqual([
      'bind-address=::',
      'feature-gates=',
      'v=2',
    ]);
    expect(settings.kubeadm).toMatchObject({
      encryptionAlgorithm: 'ECDSA-P256',
      etcd: { local: { dataDir: '/var/lib/etcd' } },
    });
    expect(settings.kubeadm).not.toHaveProperty('controlPlaneEndpoint');
    expect(settings.timeouts.controlPlaneComponentHealthCheck).toBe(540);
  });

  it('give a name and a node-ip to the one host that matches, and the rest to all of the role', () => {
    const init = `localAPIEndpoint: {advertiseAddress: 192.0.2.12, bindPort: 7443}\nnodeRegistration: {name: Second, taints: []}`;
    const join = `nodeRegistration: {kubeletExtraArgs: {node-ip: "192.0.2.22,2001:db8::22", v: 3}}`;
    const { hosts } = clusterOf({
      hosts: [CP, '{address: 192.0.2.12, role: control-plane}', worker('kubeletArgs: {v: 5}'), worker('', 22)],
      config: 'controlPlaneEndpoint: api.example.com',
      more: kubeadm('Init', init) + kubeadm('Join', join, 'v1beta3'),
    });
    expect(hosts.map(({ name }) => name)).toEqual([undefined, 'second', undefined, undefined]);
    expect(hosts.slice(0, 2)).toMatchObject([
      { bindPort: 7443, taints: [] },
      { bindPort: 7443, taints: [] },
    ]);
    expect(hosts.map(({ kubeletArgs }) => kubeletArgs.map(({ value }) => value))).toEqual([
      [],
      [],
      ['5'],
      ['3', '192.0.2.22,2001:db8::22'],
    ]);
  });

  it('warn when their name and address match no host', () => {
    const more = kubeadm('Init', 'localAPIEndpoint: {advertiseAddress: 192.0.2.99}\nnodeRegistration: {name: node}');
    const { cluster, warnings } = parse(file({ more }));
    expect(cluster.hosts[0].name).toBeUndefined();
    expect(warnings).toMatchObject([{ message: expect.stringContaining('not used: node, 192.0.2.99') }]);
  });

  it('give workers without a JoinConfiguration the runtime of InitConfiguration, but not its taints', () => {
    const more = kubeadm(
      'Init',
      'nodeRegistration: {criSocket: /run/crio/crio.sock, taints: [{key: a, effect: NoExecute}]}',
    );
    expect(clusterOf({ hosts: [CP, worker()], more }).hosts[1]).toMatchObject({
      criSocket: 'unix:///run/crio/crio.sock',
      taints: [],
    });
  });

  it('honour timeouts and skipPhases', () => {
    const init = 'skipPhases: [addon/kube-proxy, mark-control-plane]\ntimeouts: {tlsBootstrap: 1m, etcdAPICall: 30s}';
    const { settings, hosts } = clusterOf({
      more: kubeadm('Init', init) + kubeadm('Join', 'timeouts: {tlsBootstrap: 2m}'),
    });
    expect(settings).toMatchObject({
      skipPhases: ['mark-control-plane'],
      timeouts: { tlsBootstrap: 120, etcdAPICall: 30, kubernetesAPICall: 60 },
      kubeadm: { proxy: { disabled: true }, dns: { disabled: false } },
    });
    expect(hosts[0].taints).toEqual([]);
  });

  it('warn that tokens and keys are unused, and keep them out of the result', () => {
    const [token, key] = ['k3j9x1.a8s7d6f5g4h3j2k1', 'c4'.repeat(32)];
    const more =
      kubeadm('Init', `bootstrapTokens: [{token: ${token}, usages: [signing]}]\ncertificateKey: ${key}`) +
      kubeadm('Join', `discovery: {tlsBootstrapToken: ${token}}`);
    const parsed = parse(file({ more }));
    expect(parsed.warnings.map(({ field }) => field)).toEqual(['bootstrapTokens', 'certificateKey', 'discovery']);
    expect(JSON.stringify(parsed)).not.toMatch(/a8s7d6|c4c4/);
  });

  it("keep the kubelet's own fields with their right types, and an empty resolvConf", () => {
    const more = kubelet(
      'resolvConf: ""\nhairpinMode: ""\nkubeReserved: {cpu: 1}\nfailSwapOn: off\nlogging: {flushFrequency: 0}',
    );
    const expected = { resolvConf: '', kubeReserved: { cpu: '1' }, failSwapOn: false, logging: { flushFrequency: 0 } };
    expect(clusterOf({ more }).settings.kubelet).toEqual(expected);
  });

  it('give render the host of the file that matches, or one made from InitConfiguration', () => {
    const own = parse(file({ hosts: ['{address: 192.0.2.11, role: control-plane, labels: {a: b}}', worker()] }));
    expect(own.hostFor(' CP.One ', '192.0.2.11')).toMatchObject({ name: 'cp.one', labels: { a: 'b' } });
    expect(own.hostFor('other', '192.0.2.12').labels).toEqual({});
    expect(() => own.hostFor('w', '192.0.2.21')).toThrow('is a worker');
    expect(() => own.hostFor('a_b', '10.1')).toThrow(/not an IP address.*not a node name/s);
    const plain = parse(kubeadm('Init', 'localAPIEndpoint: {bindPort: 7443}'));
    expect(plain.hostFor('a', '2001:DB8::1')).toMatchObject({
      address: '2001:db8::1',
      bindPort: 7443,
      taints: [TAINT],
    });
    expect(plain.warnings).toMatchObject([{ message: expect.stringContaining('1.34.3 is assumed') }]);
  });
});
