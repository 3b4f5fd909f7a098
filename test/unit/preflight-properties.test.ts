import fc from 'fast-check';
import { expect, test } from 'vitest';
import { duplicateIdentities, unknownChecks, waive } from '../../cluster/gates/preflight.ts';
import { bypassesProxy, subnetBypassesProxy } from '../../cluster/gates/proxy.ts';

const seeded = { seed: 20261225, numRuns: 200 };

test.each([
  ['example.com', 'example.com', true],
  [' Example.COM ,', 'api.example.com', true],
  ['example.com', 'badexample.com', false],
  ['.example.com', 'example.com', false],
  ['*.example.com', 'API.example.com', true],
  ['example.com:6443', 'example.com', true],
  ['example.com:443', 'example.com', false],
  ['*', 'anything.test', true],
  ['', '127.0.0.1', true],
  ['', '10.0.0.1', false],
  ['10.0.0.0/8', '10.77.0.1', true],
  ['10.0.0.0/8', 'api.test', false],
  ['10.*,10.77.,.0.1,10.0.0.0/33', '10.77.0.1', false],
  ['FD00::/8', 'fd00::1', true],
  ['[fd00:0::1]:6443', 'fd00::1', true],
  ['0.0.0.0/0', 'fd00::1', false],
])('with NO_PROXY=%j, whether %s goes around the proxy is %s', (noProxy, host, expected) => {
  expect(bypassesProxy(noProxy, { host, port: 6443 })).toBe(expected);
});

test('a subnet goes around the proxy exactly when each of its addresses does', () => {
  const range = fc.tuple(fc.nat(31), fc.integer({ min: 27, max: 32 })).map(([n, bits]) => `10.0.0.${n}/${bits}`);
  const entry = fc.oneof(
    range,
    fc.nat(31).map((n) => `10.0.0.${n}`),
    fc.constantFrom('::/0', '.test', ''),
  );
  const property = fc.property(fc.array(entry), fc.nat(3), (entries, block) => {
    const hosts = Array.from({ length: 8 }, (_, i) => `10.0.0.${block * 8 + i}`);
    const each = hosts.every((host) => bypassesProxy(entries.join(), { host, port: 443 }));
    expect(subnetBypassesProxy(entries.join(' , '), `${hosts[0]}/29`)).toBe(each);
  });
  fc.assert(property, seeded);
});

test('text in NO_PROXY that is no entry neither throws nor undoes an entry', () => {
  const junk = fc.string({ unit: fc.constantFrom(...'0123456789af.:/[]%*, ') });
  const property = fc.property(junk, (text) => {
    expect(bypassesProxy(`${text},10.0.0.0/8`, { host: '10.1.2.3', port: 443 })).toBe(true);
    expect(subnetBypassesProxy(`${text},fd00::/8`, 'fd00:1::/64')).toBe(true);
  });
  fc.assert(property, seeded);
});

test.each([
  [{ name: 'NODE-1' }, 'DuplicateName'],
  [{ machineId: 'm1' }, 'DuplicateMachineID'],
  [{ productUuid: 'U1' }, 'DuplicateProductUUID'],
])('two hosts that share %j are refused, naming both', (shared, name) => {
  const hosts = [
    { address: '10.0.0.1', name: 'node-1', machineId: 'm1', productUuid: 'u1' },
    { address: '10.0.0.2', name: 'node-2', machineId: 'm2', productUuid: 'u2', ...shared },
  ];
  expect(duplicateIdentities(hosts)).toMatchObject([
    { name, severity: 'error', waivable: false, reason: expect.stringMatching(/10\.0\.0\.2.*10\.0\.0\.1/) },
  ]);
});

test('every repeat of an identifier is found, and a missing one is no repeat', () => {
  const id = fc.constantFrom('a', 'A', 'b', 'c', '');
  const host = fc.record({ name: id, machineId: id, productUuid: fc.option(id, { nil: undefined }) });
  const property = fc.property(fc.array(host), (hosts) => {
    const repeats = ['name', 'machineId', 'productUuid'].flatMap((field) =>
      hosts.filter(
        (one, i) =>
          one[field] && hosts.slice(0, i).some((other) => other[field]?.toLowerCase() === one[field].toLowerCase()),
      ),
    );
    expect(duplicateIdentities(hosts.map((one, i) => ({ ...one, address: `10.0.0.${i}` })))).toHaveLength(
      repeats.length,
    );
  });
  fc.assert(property, seeded);
});

test('waiving loses no finding, and lifts only waivable errors that were named', () => {
  const name = fc.constantFrom('Swap', 'Mem', 'Port-6443');
  const finding = fc.record({ name, severity: fc.constantFrom('error', 'warning'), waivable: fc.boolean() });
  const property = fc.property(
    fc.array(finding),
    fc.array(fc.oneof(name, fc.constant('all')), { maxLength: 2 }),
    (drawn, ignore) => {
      const findings = drawn.map((one, i) => ({ ...one, reason: String(i), remedy: 'Fix it.' }));
      const { errors, warnings } = waive(
        findings,
        ignore.map((text) => ` ${text.toUpperCase()}`),
      );
      const named = (one) => ignore.includes('all') || ignore.includes(one.name);
      const standing = findings.filter((one) => one.severity === 'error' && !(one.waivable && named(one)));
      expect(errors.map(({ reason }) => reason)).toEqual(standing.map(({ reason }) => reason));
      expect(errors.length + warnings.length).toBe(findings.length);
      expect(errors.map((one) => one.remedy.endsWith(`--ignore-preflight-errors=${one.name}`))).toEqual(
        standing.map((one) => one.waivable),
      );
    },
  );
  fc.assert(property, seeded);
});

test('names that match no check are reported as they were written', () => {
  const ignore = [
    'ALL',
    'swap',
    'port-8443',
    'FileExisting-ip',
    'Swapp',
    'Port-x',
    'Port-<number>',
    'FileExisting-socat',
  ];
  expect(unknownChecks(ignore)).toEqual(ignore.slice(4));
});
