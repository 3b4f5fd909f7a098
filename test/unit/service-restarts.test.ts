import { expect, test } from 'vitest';
import { endpointResources } from '../../activities/endpoint/resources.ts';
import { sha256 } from '../../activities/resources/converge.ts';
import { restartReason } from '../../activities/resources/service.ts';
import { ENDPOINT_FILES, ENDPOINT_UNITS, endpointFiles } from '../../render/endpoint.ts';
import { stampDropInPath, stampPath } from '../../render/stamp.ts';

/** A host whose units have all started with these files. */
function startedWith(stamps) {
  const stampOf = (paths) => paths.map((path) => `${sha256(path)}  ${path}\n`).join('');
  const files = new Map(Object.entries(stamps).map(([unit, paths]) => [stampPath(unit), { content: stampOf(paths) }]));
  const service = async () => ({ active: true, enabled: true });
  const digests = async (paths) => new Map(paths.map((path) => [path, sha256(path)]));
  return { host: { service, digests, read: async () => files } };
}

test('a unit that started with a file that is no longer its input restarts', async () => {
  const at = startedWith({ unit: ['/a', '/b'] });
  expect(await restartReason(at, { unit: 'unit', inputs: ['/a'] }, new Set())).toBe('started with /b');
});

test("the endpoint's units owe no restart once they have started with all that their drop-ins record", async () => {
  const node = { address: '192.0.2.11', bindPort: 6443 };
  const rendered = endpointFiles({ host: '192.0.2.1', port: 8443 }, [node], { address: node.address, device: 'eth0' });
  const recorded = (unit) => {
    const { content } = rendered.find(({ path }) => path === stampDropInPath(unit));
    return [unit, ENDPOINT_FILES.filter((path) => content.includes(`"${path}"`))];
  };
  const stamps = Object.fromEntries(ENDPOINT_UNITS.map(recorded));
  expect(Object.values(stamps).map((paths) => paths.length)).toEqual([2, 2]);
  const site = { settings: { virtualIp: { address: '192.0.2.1' } }, endpoint: { port: 8443 } };
  const [, ...units] = endpointResources(startedWith(stamps), site, node);
  expect(await Promise.all(units.map((unit) => unit.check(new Set())))).toEqual([[], [], []]);
});
