// Random secrets in every place where users put them, looked for in everything that Slipway shows or keeps.
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { run } from '../../cli/program.ts';
import { bugReportOf } from '../../client/bug-report.ts';
import { AUDIT, LOGS } from '../../cluster/paths.ts';
import { startConsole } from '../../console/server.ts';
import { writeFiles } from '../fixtures/addons.ts';
import { planted } from '../fixtures/secrets.ts';
import { expectState, office, problemsOf, running } from './rig.ts';

const wiring = vi.hoisted(() => ({ options: undefined }));
vi.mock('../../client/cluster.ts', async (original) => {
  const real = await original();
  return { ...real, openCluster: (file, options) => real.openCluster(file, options.hosts ? options : wiring.options) };
});

const hosts = ['cp1'];

async function fileWith(name: string, value: string, hook?: string) {
  const map = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { [name]: value } };
  await writeFiles(office.folder, { 'map.yaml': JSON.stringify(map) });
  const addons = [{ name: 'map', manifests: join(office.folder, 'map.yaml') }];
  const rollout = hook && { hooks: { before: { run: hook, timeout: '1s' } } };
  return { hosts, cluster: { addons, rollout }, configuration: { apiServer: { extraEnvs: [{ name, value }] } } };
}

async function savedPlan(operator, file): Promise<string> {
  const [path, out] = [await operator.write(file), join(office.folder, 'saved.plan')];
  let printed = '';
  const spies = [process.stdout, process.stderr].map((stream) =>
    vi.spyOn(stream, 'write').mockImplementation((text) => !!(printed += text)),
  );
  const code = await run(['plan', '-f', path, '--out', out], new AbortController().signal).finally(() =>
    spies.forEach((spy) => spy.mockRestore()),
  );
  expect([code, statSync(out).mode & 0o777], printed).toEqual([0, 0o600]);
  return printed + readFileSync(out, 'utf8');
}

async function consoleAnswers(operator, file, operation: string): Promise<string> {
  const password = 'a password for the tests';
  const { url, close } = await startConsole({
    files: [await operator.write(file)],
    port: 0,
    password,
    client: wiring.options,
  });
  const headers = { authorization: `Basic ${btoa(`ana:${password}`)}` };
  const paths = ['clusters', 'cluster?cluster=fake', 'history', `record?cluster=fake&id=${operation}`];
  const ask = async (path) => (await fetch(new URL(`/api/${path}`, url), { headers })).text();
  await vi.waitUntil(async () => (await ask(paths[1])).includes('exits with 1'), { timeout: 60_000, interval: 200 });
  return (await Promise.all(paths.map(ask)).finally(close)).join();
}

test.each(fc.sample(planted, { seed: 12, numRuns: 3 }))(
  'no secret is shown or kept: %#',
  async ({ name, disguise, secrets }) => {
    const { world, operator } = await running({ hosts });
    wiring.options = { env: operator.env, hosts: operator.line.host, pollMs: 1, backoffMs: 1 };
    const [first, second] = secrets.map(disguise);
    expectState(await operator.apply(await fileWith(name, first)), 'done');
    const hook = 'notify the-pager';
    world.scriptOutput = second;
    world.failingScripts.add(hook);
    const file = await fileWith(name, second, hook);
    const plan = await savedPlan(operator, file);
    const parked = expectState(await operator.apply(file), 'parked');

    const { disk } = world.machine('cp1');
    const chart = {
      name: 'app',
      chart: 'app',
      repo: 'https://charts.example',
      version: '1.0.0',
      values: { [name]: second },
    };
    const withChart = { ...file, cluster: { ...file.cluster, addons: [chart] } };
    const { archive } = await bugReportOf(await operator.open(withChart), await operator.write(withChart));
    const places = {
      plan,
      trail: disk
        .files()
        .filter((path) => path.startsWith(AUDIT))
        .map((path) => disk.text(path))
        .join(),
      console: await consoleAnswers(operator, file, parked.id),
      bundle: gunzipSync(archive).toString(),
    };
    for (const [place, text] of Object.entries(places)) {
      expect(text, place).toContain(name);
      // Whoever approves a plan must see what will run as root. Nothing that is kept has it.
      expect(text.includes(hook), place).toBe(place === 'plan');
      for (const secret of secrets) expect(text.includes(secret), place).toBe(false);
    }

    const log = `${LOGS}/${parked.id}-before-hook.log`;
    expect(places.trail).toMatch(new RegExp(`sha256:\\w{12}.*exits with 1.*${log}`));
    expect(disk.file(log).mode).toBe(0o600);
    for (const kept of [disk.text(log), problemsOf(parked)[0].output.join()]) expect(kept).toContain(secrets[1]);
  },
);
