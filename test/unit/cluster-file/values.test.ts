import fc from 'fast-check';
import { expect, it } from 'vitest';
import { formatDuration, parseDuration } from '../../../cluster/duration.ts';
import { contains, endpointOf, hostPort, isIp, nthAddress, overlaps, splitHostPort } from '../../../cluster/net.ts';
import { atLeast, compareVersions, imagesOf, parseVersion, releaseOf } from '../../../cluster/versions.ts';
import { clusterOf } from './files.ts';

const settingsOf = (config) => clusterOf({ config }).settings;

it('compares versions by number', () => {
  expect(parseVersion('3.5.21-0')).toEqual({ major: 3, minor: 5, patch: 21 });
  expect(compareVersions('v1.32.10', '1.32.9')).toBeGreaterThan(0);
  expect([atLeast('1.35.0', '1.35'), atLeast('1.34.99', '1.35'), atLeast('1.35.4', '1.35.5')]).toEqual([
    true,
    false,
    false,
  ]);
  expect(() => parseVersion('1.34')).toThrow('not a version');
});

it('follows the version table by patch, and gives a newer minor the last row', () => {
  expect(['1.32.9', '1.32.10', '1.33.0'].map((version) => releaseOf(version).etcd)).toEqual([
    '3.5.16-0',
    '3.5.24-0',
    '3.5.21-0',
  ]);
  expect(releaseOf('1.40.2')).toEqual(releaseOf('1.37.0'));
  expect(() => releaseOf('1.30.0')).toThrow('older than 1.31');
});

it('names images as kubeadm does', () => {
  expect(imagesOf(settingsOf('')).coredns).toBe('registry.k8s.io/coredns/coredns:v1.12.1');
  expect(imagesOf(settingsOf('imageRepository: r.example/k\netcd: {local: {imageTag: 3.6.9-0}}'))).toMatchObject({
    coredns: 'r.example/k/coredns:v1.12.1',
    etcd: 'r.example/k/etcd:3.6.9-0',
    'kube-proxy': 'r.example/k/kube-proxy:v1.34.3',
    pause: 'r.example/k/pause:3.10.1',
  });
});

it.each(['10.1', '010.0.0.1', '0x7f.0.0.1', 'fe80::1%eth0', '::ffff:1.2.3.04', '[::1]', ''])(
  'does not take %j for an address',
  (text) => {
    expect(isIp(text)).toBe(false);
  },
);

it("gives an endpoint without a port the API server's own", () => {
  const first = { address: 'fd00::11', bindPort: 7443 };
  expect(endpointOf(settingsOf(''), first)).toEqual({ host: 'fd00::11', port: 7443 });
  expect(endpointOf(settingsOf('controlPlaneEndpoint: a.example'), first)).toEqual({ host: 'a.example', port: 7443 });
  expect(endpointOf(settingsOf('controlPlaneEndpoint: "[fd00::1]:443"'), first)).toEqual({
    host: 'fd00::1',
    port: 443,
  });
});

it('counts addresses from the start of a subnet', () => {
  expect([nthAddress('10.96.3.4/12', 10), nthAddress('fd00::/108', 256)]).toEqual(['10.96.0.10', 'fd00::100']);
  expect(() => nthAddress('10.0.0.0/29', 8)).toThrow('too small');
  expect([overlaps('10.0.0.0/24', '10.0.1.0/24'), overlaps('0.0.0.0/0', '::/0')]).toEqual([false, false]);
});

it('splits what hostPort joins, and finds an address in every subnet around it', () => {
  const address = fc.oneof(fc.ipV4(), fc.ipV6()).filter(isIp);
  const property = fc.property(address, fc.nat(65535), fc.nat(32), fc.nat(32), (host, port, a, b) => {
    expect(splitHostPort(hostPort(host, port))).toEqual({ host, port });
    expect(contains(`${host}/${a}`, host) && overlaps(`${host}/${a}`, `${host}/${b}`)).toBe(true);
  });
  fc.assert(property, { seed: 4 });
});

it('reads and prints durations as Go does', () => {
  expect(['1h30m', '1.5s', '0', '-2m', '500ms'].map(parseDuration)).toEqual([5400, 1.5, 0, -120, 0.5]);
  expect(['', '5', '1d', '1h 2m', 'm', '9999999h'].map(parseDuration)).toEqual(Array(6).fill(undefined));
  expect([31_536_000, 240, 0.25, 0].map(formatDuration)).toEqual(['8760h0m0s', '4m0s', '250ms', '0s']);
  fc.assert(
    fc.property(fc.nat(), (seconds) => parseDuration(formatDuration(seconds)) === seconds),
    { seed: 5 },
  );
});
