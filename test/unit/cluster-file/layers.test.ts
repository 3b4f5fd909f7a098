import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { Place, Report } from '../../../config/diagnostic.ts';
import { merged } from '../../../config/merge.ts';
import { jsonOf } from '../../../config/scalars.ts';
import { readYaml } from '../../../config/yaml.ts';
import { CP, faultsOf, file, kubeadm, kubelet, parseWith, worker } from './files.ts';

const layer = (body: string) => `apiVersion: slipway/v1\nkind: Cluster\n${body}\n`;
const on = (layers: Record<string, string>, parts = {}) =>
  parseWith(layers, file({ cluster: 'extends: [../base.yaml]', ...parts }));
const faults = (layers, parts?) =>
  faultsOf(() => on(layers, parts)).map(({ file, line, message }) => `${file}:${line} ${message}`);

describe('the merge', () => {
  const place = new Place(new Report(), '');
  const treeOf = (value) => readYaml(stringify(value), place)[0];
  const merge = (...values) =>
    jsonOf(
      values.map(treeOf).reduce((base, over) => merged(base, over)),
      place,
    );
  const word = fc.constantFrom('a', 'b', 'c');
  const flags = fc.uniqueArray(fc.record({ name: word, value: word }, { noNullPrototype: true }), {
    selector: ({ name }) => name,
    minLength: 1,
  });
  const section = (more) =>
    fc.record(
      { text: word, list: fc.array(word), extraArgs: flags, ...more },
      { requiredKeys: [], noNullPrototype: true },
    );
  const document = section({ inner: section({}) });
  const holds = (property) => fc.assert(property, { seed: 16 });

  test('changes nothing with an empty layer, or with the same one again', () =>
    holds(fc.property(document, (a) => void expect([merge(a, {}), merge({}, a), merge(a, a)]).toEqual([a, a, a]))));

  test('gives the same however the layers are grouped', () =>
    holds(
      fc.property(
        document,
        document,
        document,
        (a, b, c) => void expect(merge(a, merge(b, c))).toEqual(merge(a, b, c)),
      ),
    ));

  test('lets the later layer win, and keeps all that it does not name', () =>
    holds(
      fc.property(document, document, (a, b) => {
        const { text, list, extraArgs } = merge(a, b);
        const byName = (...lists) => [
          ...new Map(lists.flatMap((each = []) => each).map((flag) => [flag.name, flag])).values(),
        ];
        expect([text, list, extraArgs ?? []]).toEqual([
          b.text ?? a.text,
          b.list ?? a.list,
          byName(a.extraArgs, b.extraArgs),
        ]);
      }),
    ));

  test('removes with null: a key, or a named entry', () =>
    holds(
      fc.property(document, flags, (a, [first, ...rest]) => {
        const result = merge(
          { ...a, text: 'a', extraArgs: [first, ...rest] },
          { text: null, extraArgs: [{ ...first, value: null }] },
        );
        expect(result).toEqual({ ...a, text: undefined, extraArgs: rest });
      }),
    ));

  test.each([
    [
      'a flag that is repeated',
      {
        extraArgs: [
          { name: 'a', value: 'x' },
          { name: 'a', value: 'y' },
        ],
      },
      { extraArgs: [{ name: 'a', value: 'z' }] },
    ],
    ['a variable', { extraEnvs: [{ name: 'A', value: 'x' }] }, { extraEnvs: [{ name: 'A', valueFrom: {} }] }],
    ["a secret's reference", { sudoPassword: { env: 'A' } }, { sudoPassword: { file: 'a' } }],
    [
      "a list in a chart's values",
      { values: { extraArgs: [{ name: 'a' }] } },
      { values: { extraArgs: [{ name: 'b' }] } },
    ],
    ['a list that is emptied', { files: [{ path: 'a' }] }, { files: [] }],
  ])('replaces %s whole', (_, base, over) => expect(merge(base, over)).toEqual(over));

  test('joins an addon by its name, and flags that are written in two ways', () => {
    const base = { addons: [{ name: 'a', chart: 'x', values: { p: 'q' } }], kubeletArgs: { v: 'a', w: 'b' } };
    expect(merge(base, { addons: [{ name: 'a', values: null }], kubeletArgs: [{ name: 'v', value: 'c' }] })).toEqual({
      addons: [{ name: 'a', chart: 'x' }],
      kubeletArgs: [
        { name: 'v', value: 'c' },
        { name: 'w', value: 'b' },
      ],
    });
  });
});

const BASE = `${layer('ssh: {user: ops, keyFile: keys/id}\nrollout:\n  canary: 2\n  hooks:\n    before:\n      run: |\n        true\n        : "#"')}${kubelet('maxPods: 70')}`;

test('a relative path starts at the layer that has it, and the printed file means the same', () => {
  const { cluster, layers, merged } = on({ '/base.yaml': BASE });
  expect([cluster.hosts[0].ssh.keyFile, cluster.settings.kubelet, layers]).toEqual([
    '/keys/id',
    { maxPods: 70 },
    ['/base.yaml'],
  ]);
  for (const sources of [false, true]) expect(parseWith({}, merged({ sources })).cluster).toEqual(cluster);
  expect(merged({ sources: true })).toContain('keyFile: ../keys/id # ../base.yaml:3');
});

test('a layer as people save it reads as a clean one', () => {
  const saved = `\uFEFF# Shared\n---\n---\n${BASE}---\n`.replaceAll('\n', '\r\n');
  const clean = on({ '/base.yaml': BASE }).cluster;
  expect(on({ '/base.yaml': saved }).cluster).toEqual(clean);
  expect(
    on(
      { '/base.yaml': BASE, '/site/empty.yaml': '# Nothing yet\n' },
      { cluster: 'extends: [../base.yaml, empty.yaml]\nrollout:' },
    ).cluster,
  ).toEqual(clean);
});

test("a cluster's name and hosts are never inherited", () => {
  const text = `${layer('extends: ../base.yaml')}`;
  expect(faultsOf(() => parseWith({ '/base.yaml': file() }, text)).map(({ field }) => field)).toEqual([
    'name',
    'hosts',
  ]);
});

test('a layer that two others extend undoes neither', () => {
  const layers = {
    '/base.yaml': BASE,
    '/a.yaml': layer('extends: base.yaml\nrollout: {canary: 5}'),
    '/b.yaml': layer('extends: base.yaml'),
  };
  expect(on(layers, { cluster: 'extends: [../a.yaml, ../b.yaml]' }).cluster.rollout.canary).toBe(5);
});

const chain = Object.fromEntries(
  Array.from({ length: 12 }, (_, at) => [`/${at || 'base'}.yaml`, layer(`extends: ${at + 1}.yaml`)]),
);

test.each([
  ['a typo', { '/base.yaml': layer('rollout:\n  canery: 1') }, /^\/base.yaml:4 "canery" is not a field/],
  ['bad syntax', { '/base.yaml': layer('a: [') }, /^\/base.yaml:\d This is not valid YAML/],
  ['a missing layer', {}, /^\/site\/cluster.yaml:6 .*\/base.yaml/],
  [
    'a circle',
    { '/base.yaml': layer('extends: site/cluster.yaml') },
    /^\/base.yaml:3 .*circle: \/site\/cluster.yaml -> \/base.yaml -> \/site/,
  ],
  ['too long a chain', chain, /^\/7.yaml:3 .*more than 8 deep/],
  [
    'two versions',
    { '/base.yaml': kubeadm('Cluster', '', 'v1beta3') },
    /is kubeadm.k8s.io\/v1beta4, and that of \/base.yaml is/,
  ],
])('%s is reported where it is', (_, layers, expected) => {
  expect(faults(layers)).toContainEqual(expect.stringMatching(expected));
});

describe('kubelet on a pool or a host', () => {
  const hosts = [CP, worker('pool: gpu, kubelet: {maxPods: 30, providerID: a}')];

  test("becomes patches, the host's last", () => {
    const { cluster } = parseWith({}, file({ hosts, cluster: 'pools: {gpu: {kubelet: {maxPods: 50}}}' }));
    expect(cluster.hosts[1].patches.map(({ patch }) => patch)).toEqual([
      { maxPods: 50 },
      { maxPods: 30, providerID: 'a' },
    ]);
  });

  test.each(['maxPod: 5', 'maxPods: many', 'staticPodPath: /a', 'cgroupDriver: cgroupfs'])('refuses %s', (setting) => {
    const found = faultsOf(() => parseWith({}, file({ hosts, cluster: `pools: {gpu: {kubelet: {${setting}}}}` })));
    expect(found.map(({ field }) => field)).toEqual([`pools.gpu.kubelet.${setting.split(':')[0]}`]);
  });
});
