import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { Place, Report } from '../../../config/diagnostic.ts';
import { loadCluster } from '../../../config/load.ts';
import { readManifests } from '../../../config/manifests.ts';
import { configMap, writeFiles } from '../../fixtures/addons.ts';
import { file } from './files.ts';

const root = await mkdtemp(join(tmpdir(), 'slipway-addons-'));
afterAll(() => rm(root, { recursive: true }));

async function load(files: Record<string, string>) {
  const folder = await mkdtemp(join(root, 'site-'));
  await writeFiles(folder, { 'cluster.yaml': file({ cluster: 'addons: [{name: a, manifests: m}]' }), ...files });
  return loadCluster(join(folder, 'cluster.yaml')).then(
    ({ cluster }) => cluster.addons[0].digest,
    ({ diagnostics }) => diagnostics.map(({ file, line, message }) => `${relative(folder, file)}:${line} ${message}`),
  );
}

const valueIn = (text: string) => readManifests(text, new Place(new Report(), 'a.yaml'))[0]?.object.value;

test.each([
  ...[
    ['0644', 420],
    ['0o17', 15],
    ['089', 89],
    ['0x1F', 31],
    ['-0b11', -3],
    ['1_000', 1000],
    ['1e3', 1000],
    ['1.10', 1.1],
  ],
  ...[
    ['yes', true],
    ['Off', false],
    ['n', false],
    ['~', null],
    ['"yes"', 'yes'],
    ['!!str 1', '1'],
  ],
  ...['yEs', '22:22', '2024-01-02', '1.2.3', '12e4567', '500m', '_1', '.'].map((text) => [text, text]),
])('a manifest reads %s as Kubernetes does', (text, value) => {
  expect(valueIn(`${configMap('a')}value: ${text}`)).toEqual(value);
});

test('any JSON arrives as it was written', () => {
  const leaf = fc.oneof(fc.string({ unit: 'grapheme' }), fc.integer(), fc.boolean(), fc.constant(null));
  const key = fc.string().filter((text) => text !== '__proto__');
  const property = fc.property(fc.dictionary(key, fc.array(leaf)), fc.constantFrom(0, 2, '\t'), (value, indent) => {
    const text = JSON.stringify({ apiVersion: 'v1', kind: 'A', metadata: { name: 'a' }, value }, null, indent);
    expect(valueIn(text)).toEqual(value);
  });
  fc.assert(property, { seed: 1 });
});

test('line ends, a byte-order mark, comments, empty documents and other files do not change an addon', async () => {
  const clean = await load({ 'm/a.yaml': configMap('a') });
  const saved = `\uFEFF# Hello\n---\n---\n${configMap('a')}---\n`.replaceAll('\n', '\r\n');
  expect(await load({ 'm/A.YML': saved, 'm/notes.txt': 'x', 'm/.a.yaml': '{' })).toBe(clean);
  expect(await load({ 'm/a.yaml': configMap('b') })).not.toBe(clean);
});

test.each([
  ['bad syntax', { 'm/a.yaml': `${configMap('a')}b: [\n` }, /^m\/a.yaml:\d+ This is not valid YAML/],
  ['no kind', { 'm/a.yaml': `${configMap('a')}---\nb: c\n` }, /^m\/a.yaml:6 .*apiVersion and kind/],
  ['a number for a name', { 'm/a.yaml': configMap('12') }, /^m\/a.yaml:1 .*metadata.name/],
  ['a huge number', { 'm/a.yaml': `${configMap('a')}b: 12345678901234567890` }, /^m\/a.yaml:5 .*too large/],
  ['an object twice', { 'm/a.yaml': configMap('a'), 'm/b.yaml': configMap('a') }, /^m\/b.yaml:1 .*also at .*a.yaml:1/],
  ['no object', { 'm/notes.txt': '' }, /^cluster.yaml:6 .*no object/],
  ['no folder', {}, /^cluster.yaml:6 .*ENOENT/],
])('manifests with %s are refused at their file and line', async (_what, files, error) => {
  expect(await load(files)).toEqual([expect.stringMatching(error)]);
});
