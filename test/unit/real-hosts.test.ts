// Rules for hosts and releases that the lab lacks.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { upgradeChecks } from '../../activities/node/preflight.ts';
import { ufw } from '../../activities/prepare/ufw.ts';
import { listArtifacts } from '../../client/artifacts.ts';
import { MOST_NODES, sampleOf } from '../../cluster/acceptance.ts';
import { changedFixedSettings } from '../../cluster/gates/lifecycle.ts';
import { restoreImageOf } from '../../cluster/versions.ts';
import { ufwRules } from '../../render/ufw.ts';
import { homeId } from '../../workers/home/home.ts';
import { candidate } from '../fixtures/candidate.ts';

test.each([
  ['1.33.4', '3.5.21-0'],
  ['1.34.0', '3.6.5-0'],
  ['1.35.0', '3.6.6-0'],
])('a snapshot of %s is restored with etcd %s, which a bundle holds', (version, tag) => {
  const { settings } = candidate({ settings: { version } });
  const name = `registry.k8s.io/etcd:${tag}`;
  expect(restoreImageOf(settings)).toBe(name);
  const needed = listArtifacts({ settings, hosts: [], upgradePath: [] }, { archs: ['amd64'] });
  expect(needed).toContainEqual({ kind: 'image', name, arch: 'amd64' });
});

test.each([
  [['1.34.3'], 1, []],
  [['1.34.3', '1.35.5', '1.36.1'], 1, [/cgroup v1, on which the kubelet of 1.35.5/]],
  [['1.37.0'], 2, []],
  [['1.37.0', '1.38.0'], 2, [/containerd 1.7.24, with which the kubelet of 1.38.0/]],
])('a member is judged for each hop of %j on cgroup v%d', async (hops, version, reasons) => {
  const controllers = ['cpu', 'cpuacct', 'cpuset', 'devices', 'freezer', 'memory', 'pids'];
  const { settings, spec, facts } = candidate({ facts: { cgroups: { version, controllers } } });
  const host = { runtime: () => ({ version: async () => ({ name: 'containerd', version: '1.7.24' }) }) };
  const { errors } = await upgradeChecks({ host }, { settings }, spec, facts, hops, []);
  expect(errors.map(({ reason }) => reason)).toEqual(reasons.map((reason) => expect.stringMatching(reason)));
});

test('a podSubnet can be added, and then neither changed nor dropped', () => {
  const [none, one, other] = [undefined, '10.244.0.0/16', '10.245.0.0/16'].map(
    (podSubnet) => candidate({ networking: { podSubnet } }).settings,
  );
  expect(changedFixedSettings(none, one)).toEqual([]);
  for (const next of [none, other]) expect(changedFixedSettings(one, next)).toMatchObject([{ name: 'FixedSetting' }]);
});

test("ufw loses only Slipway's stale rules, and a user's denial is never overruled", async () => {
  const { settings, spec, endpoint } = candidate({});
  const site = { settings, endpoint, hostRanges: ['10.77.0.11/32'] };
  const [users, ...own] = ufwRules(site, spec);
  const rules = [users, 'allow 22/tcp', ...[...own, 'allow 8443/tcp'].map((rule) => `${rule} comment 'slipway'`)];
  const mend = ufw({}, site, spec);
  expect(await mend({ ufw: rules }).check()).toEqual([{ what: 'ufw', reason: 'loses allow 8443/tcp' }]);
  expect(() => mend({ ufw: ['deny 6443/tcp'] })).toThrow(/has the rule "deny 6443.tcp"/);
});

test('a home keeps its id, whoever asks first', async () => {
  const home = mkdtempSync(join(tmpdir(), 'slipway-home-'));
  onTestFinished(() => rmSync(home, { recursive: true }));
  const [first, second, other] = await Promise.all([homeId(home), homeId(home), homeId(join(home, 'other'))]);
  expect([second, await homeId(home)]).toEqual([first, first]);
  expect(other).not.toBe(first);
});

test("a check's sample has as many different nodes as fit", () => {
  for (let size = 0; size < 100; size++)
    for (const offset of [0, 0.5, 0.999])
      expect(new Set(sampleOf([...Array(size).keys()], offset)).size).toBe(Math.min(size, MOST_NODES));
});
