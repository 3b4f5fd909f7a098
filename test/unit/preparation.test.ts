// What preparation decides, on a fake host. Its commands run for real in test/integration/prepare.test.ts.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { writeBundle } from '../../access/artifacts/bundle.ts';
import { runActivity } from '../../activities/runtime/run.ts';
import { nodeOf } from '../../cluster/gates/preflight.ts';
import { HOST_RECORD } from '../../cluster/paths.ts';
import { PREPARED_RECORD } from '../../cluster/preparation.ts';
import { imagesOf } from '../../cluster/versions.ts';
import { pairPaths } from '../../render/pki/certificates.ts';
import { createAuthority } from '../../render/pki/x509.ts';
import { manifestPath, manifestText, peerUrl } from '../../render/static-pods.ts';
import { hostOf } from '../fakes/host.ts';
import { sha256 } from '../fakes/machine.ts';
import { World } from '../fakes/world.ts';
import { candidate, hostSpec } from '../fixtures/candidate.ts';

const VOTERS = ['10.77.0.11', '10.77.0.12', '10.77.0.13'];
const ca = await createAuthority('etcd-ca', 'ECDSA-P256', 3600);

function setting(changes = {}) {
  const { settings, spec, facts, endpoint } = candidate({ spec: { prepare: true, ...changes } });
  settings.timeouts.etcdAPICall = 0;
  const site = { settings, endpoint, controlPlane: VOTERS.map((address) => hostSpec(address)) };
  const node = nodeOf(spec, facts);
  const machine = new World().add(node.name, node.address);
  const host = hostOf(machine);
  const deps = { host: () => host, cache: '', pollMs: 1 };
  const supervision = { token: { epoch: 1, attempt: 1 }, signal: new AbortController().signal, waiting() {} };
  const call = { contact: node, operation: 'test', epoch: 1 };
  const run = (name, ...more) => runActivity(deps, supervision, name, call, [site, node, ...more]);
  return { settings, machine, host, run };
}

/** One of three voters, whose swap stays on until a script has run. */
function voter(swap: string[], down: string[]) {
  const { settings, machine, host, run } = setting();
  const paths = pairPaths(settings, 'etcd/ca');
  machine.disk.write(paths.cert, ca.cert);
  machine.disk.write(paths.key, ca.key);
  machine.disk.write(manifestPath('etcd'), manifestText({ metadata: { name: 'etcd' }, spec: { containers: [] } }));
  const swapNow = () => (machine.world.events.some(({ did }) => did === 'script') ? [] : swap);
  const { baseline } = host;
  host.baseline = async (...args) => ({ ...(await baseline(...args)), swap: { now: swapNow(), atBoot: [] } });
  host.etcd = (address) => ({
    status: async () => ({ id: address, leader: VOTERS[0], healthy: !down.includes(address) }),
    members: async () => VOTERS.map((id) => ({ id, name: id, peerUrls: [peerUrl(id)], learner: false })),
  });
  return { swapNow, prepare: () => run('prepare', true) };
}

test('swap stays on while another etcd member is down, and is turned off once all are up', async () => {
  const down = [VOTERS[2]];
  const { swapNow, prepare } = voter(['/swapfile'], down);
  await expect(prepare()).rejects.toMatchObject({ kind: 'not-ready', problems: [{ name: 'Quorum' }] });
  expect(swapNow()).toEqual(['/swapfile']);
  down.pop();
  expect((await prepare()).changed).toEqual(['swap']);
  expect(swapNow()).toEqual([]);
});

test('a host whose policies are as wanted does not wait for etcd', async () => {
  expect((await voter([], [VOTERS[2]]).prepare()).changed).toEqual([]);
});

test.each([
  ["is pulled ahead for Slipway's runtime", {}, true, true],
  ["is left to another's runtime", {}, false, false],
  ['is left to a host that is no longer prepared', { prepare: undefined }, true, false],
  ['is not pulled where nothing may be', { imagePullPolicy: 'Never' }, true, false],
])('the sandbox image %s', async (_name, spec, runtime, pulled) => {
  const { settings, machine, host, run } = setting(spec);
  const record = JSON.stringify({ format: 1, runtime, installed: {} });
  machine.disk.write(PREPARED_RECORD, record);
  const { baseline } = host;
  host.baseline = async (...args) => ({ ...(await baseline(...args)), record });
  await run('stageImages');
  expect(machine.images.has(imagesOf(settings).pause)).toBe(pulled);
});

test.each([
  ['a newcomer', 'rehearse'],
  ['a member', 'inspectHost'],
])("the plan of %s refuses a bundle that lacks the release's images", async (_name, activity) => {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-preparation-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const { settings, machine, run } = setting({ role: 'worker' });
  const host = { format: 1, cluster: { id: 'id', name: 'c' }, name: 'w', role: 'worker', criSocket: '', folders: [] };
  machine.disk.write(HOST_RECORD, JSON.stringify({ ...host, joined: true }));
  const bundle = join(folder, 'bundle.tar');
  const content = { sha256: sha256('k'), size: 1, open: () => Readable.from(['k']) };
  await writeBundle(bundle, [
    { kind: 'binary', name: 'kubelet', version: settings.version, arch: 'amd64', ...content },
  ]);
  settings.artifacts = { bundle };
  await expect(run(activity, { routes: '', renewBefore: 0, skip: [] })).rejects.toMatchObject({
    kind: 'refused',
    problems: [{ name: 'Bundle', reason: expect.stringContaining(`lacks ${imagesOf(settings).pause}`) }],
  });
});
