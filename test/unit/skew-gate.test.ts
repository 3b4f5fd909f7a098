import fc from 'fast-check';
import { expect, test } from 'vitest';
import { etcdStep, hopsOf, kubeletSkew, neverBackwards, etcdStopover } from '../../cluster/gates/skew.ts';
import { minorOf } from '../../cluster/versions.ts';

const versions = fc.tuple(fc.integer({ min: 31, max: 39 }), fc.nat(12)).map(([minor, patch]) => `1.${minor}.${patch}`);

test('an upgrade passes through the named or the default release of each minor between', () => {
  expect(hopsOf('1.31.4', '1.34.3', [])).toEqual(['1.32.3', '1.33.4', '1.34.3']);
  expect(hopsOf('1.31.4', '1.34.3', ['1.33.10', '1.33.9', '1.31.9', '1.34.9'])).toEqual([
    '1.32.3',
    '1.33.10',
    '1.34.3',
  ]);
  expect(hopsOf('1.34.1', '1.34.3', [])).toEqual(['1.34.3']);
  expect(hopsOf('1.34.3', '1.34.3', ['1.34.1'])).toEqual([]);
});

test('hops never skip a minor, end at the target, and resume unchanged from any of them', () => {
  const property = fc.property(versions, versions, fc.array(versions), (from, to, path) => {
    fc.pre(minorOf(from) < minorOf(to));
    const hops = hopsOf(from, to, path);
    expect(hops.at(-1)).toBe(to);
    hops.forEach((hop, index) => {
      expect(minorOf(hop)).toBe(minorOf(from) + index + 1);
      expect(hopsOf(hop, to, path)).toEqual(hops.slice(index + 1));
    });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a lower minor than the highest started is refused, and a lower patch is not', () => {
  expect(neverBackwards('1.34.0', '1.33.9')).toMatchObject({ verdict: 'refuse', name: 'Downgrade' });
  expect(neverBackwards('1.34.3', '1.34.1').verdict).toBe('go');
  expect(neverBackwards(undefined, '1.31.0').verdict).toBe('go');
});

test('kubelets pass exactly when each is within three minors below the API server', () => {
  const property = fc.property(versions, fc.array(versions, { maxLength: 3 }), (api, found) => {
    const kubelets = found.map((version, index) => ({ host: `10.0.0.${index}`, name: `w${index}`, version }));
    const outside = kubelets.filter(({ version }) => ![0, 1, 2, 3].includes(minorOf(api) - minorOf(version)));
    const verdict = kubeletSkew(api, kubelets);
    expect(verdict.verdict).toBe(outside.length > 0 ? 'refuse' : 'go');
    if (outside.length > 0) expect(outside.map(({ host }) => host)).toContain(verdict.host);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each([
  ['3.5.21-0', '3.5.16-0', 'go', undefined],
  ['3.5.21-0', '3.6.5-0', 'go', '3.5.32'],
  ['3.5.32-0', '3.6.5-0', 'go', undefined],
  ['3.6.4-0', '3.6.5-0', 'go', undefined],
  ['3.6.4-0', '3.6.12-0', 'go', undefined],
  ['3.6.8-0', '3.7.0-0', 'go', '3.6.11'],
  ['3.5.32-0', '3.7.0-0', 'refuse', undefined],
  ['3.6.5-0', '3.5.32-0', 'refuse', undefined],
  ['3.7.0-0', '4.7.0-0', 'refuse', undefined],
])('etcd from %s to %s: %s, by way of %s', (from, to, verdict, minimum) => {
  expect(etcdStep(from, to).verdict).toBe(verdict);
  if (verdict === 'go') expect(etcdStopover(from, to)).toBe(minimum);
});
