import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { clusterOf, CP, errorsOf, faultsOf, file, kubeadm, kubelet, parse, worker } from './files.ts';

const host = (more) => file({ hosts: [CP, worker(more)] });
const config = (config) => file({ config });
const cluster = (cluster) => file({ cluster });
const init = (body, version) => file({ more: kubeadm('Init', body, version) });
const etcd = (body) => config(`etcd: {local: {${body}}}`);
const window = (more) => cluster(`rollout: {windows: [{from: "22:00", to: "04:00", ${more}}]}`);
const bomb = Array.from({ length: 9 }, (_, i) => `a${i + 1}: &a${i + 1} [${`*a${i}, `.repeat(9)}]\n`).join('');

describe('a faulty file gets exactly one error, with its cause and fix', () => {
  it.each([
    ['a key written twice', cluster('name: again'), /name: .*twice, on line 3 and line 6/],
    ['a bad hairpin mode', file({ more: kubelet('hairpinMode: hairpin') }), /promiscuous-bridge, hairpin-veth, none/],
    ['an unknown token usage', init('bootstrapTokens: [{usages: [sign]}]'), /usages\[0].*signing, authentication/],
    ['a foreign token group', init('bootstrapTokens: [{groups: ["system:masters"]}]'), /system:bootstrappers:/],
    ['an old version', file({ version: 'v1.30.9' }), /older than the supported range, 1.31 to 1.37/],
    ['a new version', file({ version: 'v1.38.0' }), /allowNewerKubernetes: true/],
    ['a version that YAML takes for a float', file({ version: '1.30' }), /"1.30" is not an exact release/],
    ['a moving version', file({ version: 'stable-1.34' }), /not an exact release/],
    ['no version', file({ version: '' }), /No Kubernetes version/],
    ['a typo', file({ networking: '{podsubnet: 10.244.0.0/16}' }), /Did you mean podSubnet\?/],
    [
      'a typo in a required field',
      file({ hosts: ['{adress: 192.0.2.11, role: control-plane}'] }),
      /Did you mean address/,
    ],
    ['a field of another document', init('controlPlaneEndpoint: a:1'), /belongs in the ClusterConfiguration document/],
    ['a field at the wrong depth', config('serviceSubnet: 10.0.0.0/16'), /belongs at networking.serviceSubnet/],
    ['a v1beta4 field in v1beta3', init('timeouts: {etcdAPICall: 1m}', 'v1beta3'), /only in v1beta4/],
    ['a v1beta3 field in v1beta4', config('apiServer: {timeoutForControlPlane: 1m}'), /only in v1beta3.*timeouts/],
    ['v1beta3 flags in v1beta4', config('apiServer: {extraArgs: {v: 2}}'), /must be a list.*name: audit/],
    [
      'a flag with dashes',
      init('nodeRegistration: {kubeletExtraArgs: [{name: --v}]}'),
      /^nodeRegistration.kubeletExtraArgs\[0].name.*dashes/,
    ],
    ['an unknown kind', file().replace('ClusterConfiguration', 'ClusterConfig'), /^kind: .*ClusterConfiguration/],
    ['an old API version', file().replace('v1beta4', 'v1beta2'), /^apiVersion: .*v1beta4.*v1beta3/],
    [
      'a second document of a kind',
      file({ more: kubeadm('Cluster', '') }),
      /second ClusterConfiguration; the first is on line 8/,
    ],
    [
      'one name in two cases',
      file({ hosts: [CP, worker('name: a'), worker('name: A', 22)] }),
      /192.0.2.21 \(line 6\) and 192.0.2.22 \(line 7\)/,
    ],
    ['one address twice', file({ hosts: [CP, worker('', 11)] }), /same address/],
    ['one SSH destination twice', host('ssh: {host: 192.0.2.11}'), /same SSH destination/],
    ['an address with a leading zero', file({ hosts: [CP, worker('', '010')] }), /not an IP address/],
    ['no control plane', file({ hosts: [worker()] }), /No host has the role control-plane/],
    ['no endpoint', file({ hosts: [CP, CP.replace('11', '12')] }), /^controlPlaneEndpoint: Several/],
    ['an endpoint as a URL', config('controlPlaneEndpoint: https://a:6443'), /without https/],
    ['no pod subnet', file({ networking: '{}' }), /builtin network needs a pod subnet/],
    ['overlapping subnets', file({ networking: '{podSubnet: 10.100.0.0/16}' }), /overlaps the service subnet/],
    ['a host in the pod subnet', file({ networking: '{podSubnet: 192.0.0.0/16}' }), /holds 192.0.2.11/],
    [
      'too small a pod subnet',
      file({ hosts: [CP, worker()], networking: '{podSubnet: 10.1.0.0/24}' }),
      /room for 1 of the 2/,
    ],
    ['IPv6 hosts with IPv4 services', file({ hosts: [CP.replace('192.0.2.11', '"fd00::1"')] }), /another IP family/],
    ['hold: true', host('hold: true'), /"true" is not a reason/],
    ['hold: false', host('hold: false'), /remove the field/],
    ['an empty hold', host('hold: '), /hold: This has no value/],
    ['a bad label', host('labels: {"a b": c}'), /not a label or taint key/],
    ['a bad taint', host('taints: ["a=b:Never"]'), /NoSchedule, PreferNoSchedule, NoExecute/],
    ['a misspelt pool', file({ hosts: [CP, worker('pool: gpus')], cluster: 'pools: {gpu: }' }), /Did you mean gpu\?/],
    ['a patch that a worker cannot take', host('patches: [{target: etcd, patch: {}}]'), /worker has no etcd/],
    [
      'a JSON patch that is a map',
      host('patches: [{target: kubeletconfiguration, type: json, patch: {}}]'),
      /list of complete/,
    ],
    [
      'a number that a patch would respell',
      host('patches: [{target: kubeletconfiguration, patch: {v: 1.30}}]'),
      /Quote it/,
    ],
    ['a port with a leading zero', cluster('ssh: {port: 022}'), /leading zero/],
    ['typographic quotes', config('clusterName: “prod”'), /typographic/],
    ['a no-break space', cluster('\u00a0\u00a0network: none'), /\\u00a0.*special space/],
    ['a YAML tag', cluster('ssh: {user: !vault ops}'), /tag "!vault"/],
    ['a no-break space after a colon', file().replace('name: ', 'name:\u00a0'), /no-break space \(U\+00A0\)/],
    ['a Markdown fence', `\`\`\`yaml\n${file()}`, /Markdown/],
    ['a tab', cluster('ssh:\n\tuser: ops'), /Indent with spaces/],
    ['a duration without a unit', cluster('rollout: {drain: {timeout: 300}}'), /and a unit/],
    ['no host at a time', cluster('rollout: {maxUnavailable: 0}'), /1 or more/],
    ['an ambiguous time zone', window('timeZone: BST'), /IANA/],
    ['a window without a time zone', window('days: [sat]'), /timeZone: This field is required/],
    ['a window without days', window('days: [], timeZone: UTC'), /never opens/],
    ['an upgrade path past the target', cluster('upgradePath: [1.35.0]'), /newer than kubernetesVersion/],
    ['an unknown placeholder', cluster('artifacts: {kubelet: "/a/{os}"}'), /\{version} and \{arch}/],
    ['external etcd', config('etcd: {external: {endpoints: [x]}}'), /not the URL of an etcd member/],
    ['a key without a host worker', host('keyGeneration: 2'), /Add via: worker/],
    ['an addon of neither kind', cluster('addons: [{name: a}]'), /either manifests or chart/],
    ['an addon of both kinds', cluster('addons: [{name: a, manifests: m, chart: c}]'), /either manifests or chart/],
    ['two addons of one name', cluster('addons: [{name: a, chart: c}, {name: a, chart: d}]'), /Another addon/],
    ['values for manifests', cluster('addons: [{name: a, manifests: m, values: {b: 1}}]'), /Only a chart/],
    ['a remote chart of no version', cluster('addons: [{name: a, chart: "oci://r.test/c"}]'), /needs a version/],
    ['a range of versions', cluster('addons: [{name: a, chart: c, repo: "https://r.test", version: ^1.2}]'), /exact/],
    ['a manifest at a URL', cluster('addons: [{name: a, manifests: "https://r.test/a.yaml"}]'), /Download it/],
    ['a dry run', init('dryRun: true'), /slipway plan/],
    ['a phase that is needed', init('skipPhases: [etcd]'), /addon\/coredns, addon\/kube-proxy, preflight/],
    ["a Kubernetes gate among kubeadm's", config('featureGates: {NodeSwap: true}'), /goes in a component's extraArgs/],
    [
      'a reserved etcd flag',
      etcd('extraArgs: [{name: initial-cluster-state, value: new}]'),
      /extraArgs\[0].*cannot be set/,
    ],
    ['the same as a variable', etcd('extraEnvs: [{name: ETCD_FORCE_NEW_CLUSTER, value: "true"}]'), /force-new-cluster/],
    ['an etcd tag without a version', etcd('imageTag: latest'), /starts with a version/],
    ['an empty file', '# nothing\n---\n', /empty/],
    ['an alias bomb', `a0: &a0 x\n${bomb}`, /more than 200000 values/],
    ['too many aliases', `a: &a x\nb: [${'*a, '.repeat(5001)}]`, /more than 5000 YAML aliases/],
    ['deep nesting', `a: ${'['.repeat(100)}${']'.repeat(100)}`, /64 levels/],
    ['lists nested without end', `a: ${'['.repeat(50_000)}`, /nested more than \d+ levels/],
    ['too many hosts', file({ hosts: Array(5001).fill(CP) }), /5001 hosts, and the limit is 5000/],
  ])('%s', (_name, text, expected) => {
    expect(errorsOf(text)).toEqual([expect.stringMatching(expected)]);
  });
});

describe('a folder that reset deletes', () => {
  const unsafe = '/ /etc /etc/ /var /var/lib /home /home/ops /root /mnt /data /etc/ssl/certs /etc/kubernetes';
  it.each([...unsafe.split(' '), '/var/lib/mysql', '/var/lib/etcd/..', '//usr', '/var/lib/kubelet/x'])(
    'cannot be %s',
    (path) => {
      expect(errorsOf(etcd(`dataDir: ${path}`))).toContainEqual(
        expect.stringMatching(/^etcd.local.dataDir: `reset` deletes/),
      );
      expect(errorsOf(config(`certificatesDir: ${path}`))).toContainEqual(
        expect.stringMatching(/^certificatesDir: `reset` deletes/),
      );
    },
  );

  it.each(['/data/etcd', '/var/lib/etcd-main', '/mnt/ssd/db', '/etcd'])('can be %s', (path) => {
    expect(clusterOf({ config: `etcd: {local: {dataDir: ${path}/}}` }).settings.kubeadm.etcd.local.dataDir).toBe(path);
  });
});

it('reports every error at once, each at its own line, even after a faulty list item', () => {
  const hosts = [CP, '{address: nowhere, role: worker}', worker('via: pigeon')];
  const faults = faultsOf(() => parse(file({ hosts, version: '1.29.0', more: kubelet('maxPods: many') })));
  expect(faults.map(({ line, column, field }) => `${line}:${column} ${field}`)).toEqual([
    '6:6 hosts[1].address',
    '7:41 hosts[2].via',
    '12:1 kubernetesVersion',
    '18:1 maxPods',
  ]);
});

it.each([
  ['copied', 'x'.repeat(70_000)],
  ['deflated', createHash('shake256', { outputLength: 20_000 }).digest('hex')],
])('refuses a cluster that its patches make too large for Temporal, once %s', (_name, value) => {
  const hosts = [CP, ...Array.from({ length: 200 }, (_, i) => worker('pool: a', i + 20))];
  const pools = `pools: {a: {patches: [{target: kubeletconfiguration, patch: {a: x${value}}}]}}`;
  expect(errorsOf(file({ hosts, cluster: pools }))).toEqual([expect.stringContaining('more than 12 MiB, or 768 KiB')]);
});

it.each([
  init('bootstrapTokens: [{token: k3j9x1.SECRETa8s7d6}]'),
  init('bootstrapTokens: [k3j9x1.secret0123456789]'),
  init('bootstrapTokens: [{token:k3j9x1.secret0123456789}]'),
  init('bootstrapTokens: [{ttl: k3j9x1.secret0123456789}]'),
  init('certificateKey: "a" secret'),
  init('certificateKey: secret'),
  cluster('ssh: {password: secret}'),
  cluster('artifacts: {kubelet: "https://me:secret@example.com/kubelet"}'),
])('shows no secret in an error (%#)', (text) => {
  expect(errorsOf(text)).not.toEqual([]);
  expect(errorsOf(text).join()).not.toMatch(/secret/i);
});

describe('properties', () => {
  const full = readFileSync(new URL('full.yaml', import.meta.url), 'utf8');
  const pieces = ['', ':', ' ', '\n', '- ', '[', '{', '}', '*a', '&a ', '<<: ', '"', '~', '---\n', '? ', '!', '|', '#'];

  it('a damaged file is read or refused with a fix, and never crashes', () => {
    const edit = fc.tuple(fc.nat(full.length), fc.nat(12), fc.constantFrom(...pieces, 'constructor', '__proto__'));
    const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const text = edits.reduce((text, [at, cut, piece]) => text.slice(0, at) + piece + text.slice(at + cut), full);
      let parsed;
      const faults = faultsOf(() => (parsed = parse(text)));
      expect(parsed === undefined).toBe(faults.length > 0);
      for (const { message, fix } of faults) expect(`${message} ${fix}`).toMatch(/^(?!.*undefined).+\. .+[.?]$/);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('an unquoted flag value arrives as it was typed, whatever YAML would make of it', () => {
    const property = fc.property(fc.stringMatching(/^([+-]?[\d.][\dxeo_.:]{0,8}\d|yes|No|on|True|\.inf)$/), (value) => {
      const config = `scheduler:\n  extraArgs:\n    - name: x\n      value: ${value}`;
      expect(clusterOf({ config }).settings.kubeadm.scheduler.extraArgs).toEqual([{ name: 'x', value }]);
    });
    fc.assert(property, { seed: 2, numRuns: 100 });
  });
});
