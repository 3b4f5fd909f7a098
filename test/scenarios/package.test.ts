// Slipway as users get it. It installs the last commit, not the working tree. `-t installs` needs no lab.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { chain } from '../harness/chain.ts';
import { Command } from '../harness/command.ts';
import { assertWiped } from '../harness/health.ts';
import { operatorEnvironment } from '../harness/operator.ts';
import { root } from '../harness/program.ts';
import { command } from '../lab/process.ts';
import { condaBin, temporalBin } from '../lab/tools.ts';

const CASES = [
  ['tarball', 20],
  ['git', 20],
  ['tarball', 24],
  ['git', 24],
] as const;

const folder = mkdtempSync(join(tmpdir(), 'slipway-package-'));
const sources = {
  tarball: join(folder, `slipway-${manifest.version}.tgz`),
  git: `git+file://${join(folder, 'clone')}`,
};
const projectOf = (source: string, major: number) => join(folder, `${source}-${major}`);
const programOf = (source: string, major: number) => join(projectOf(source, major), 'node_modules/.bin/slipway');
const pathFor = async (major: number) => `${await condaBin(`nodejs-${major}`, `nodejs=${major}`)}:${process.env.PATH}`;

beforeAll(async () => {
  await command('git', ['clone', '--quiet', root, 'clone'], { cwd: folder });
  await command('npm', ['pack', '--prefer-offline', '--pack-destination', folder], { cwd: join(folder, 'clone') });
});
afterAll(() => rmSync(folder, { recursive: true }));

test.each(CASES)('it installs from the %s on Node %i', async (source, major) => {
  const place = { cwd: projectOf(source, major), env: { PATH: await pathFor(major) } };
  mkdirSync(place.cwd);
  writeFileSync(join(place.cwd, 'package.json'), '{}');
  expect(await command('node', ['--version'], place)).toMatch(`v${major}.`);
  await command('npm', ['install', '--prefer-offline', sources[source]], place);

  const modules = join(place.cwd, 'node_modules');
  const shipped = readdirSync(join(modules, 'slipway')).filter((name) => name !== 'node_modules');
  expect(shipped).toEqual('CHANGELOG.md LICENSE README.md deploy dist docs examples package.json schema'.split(' '));
  expect(readdirSync(join(modules, 'slipway/dist'))).toEqual(
    expect.arrayContaining(['workflows.js', 'host-worker.cjs', 'index.d.ts', 'NOTICES']),
  );
  expect(['esbuild', 'tsx', 'typescript'].filter((name) => existsSync(join(modules, name)))).toEqual([]);

  const slipway = (line: string) => command(programOf(source, major), line.split(' '), place);
  await slipway('init --name packed --control-plane 192.0.2.11 --kubernetes-version 1.34.3 --out cluster.yaml');
  expect(await slipway('render --node-name cp --address 192.0.2.11 --out rendered')).toContain('etcd.yaml');
  const script = `const cluster = await (await import('slipway')).openCluster('cluster.yaml');
    console.log(cluster.name); await cluster.close();`;
  const env = { ...place.env, SLIPWAY_HOME: join(place.cwd, 'home') };
  expect(await command('node', ['--input-type=module', '-e', script], { ...place, env })).toBe('packed\n');
});

describe('in the lab', () => {
  const step = chain('package', { version: '1.34.3', controlPlane: 1, workers: 0 });

  for (const [source, major] of CASES) {
    step(`the command from the ${source} builds a cluster on Node ${major}`, async (trial) => {
      const { lab, log } = trial;
      const programs = { slipway: programOf(source, major), temporal: await temporalBin() };
      const env = { ...operatorEnvironment(lab, programs, trial.operator.home), PATH: await pathFor(major) };
      function run(...args: string[]) {
        const child = lab.spawn(programs.slipway, args, { cwd: lab.dir, env });
        const started = new Command(`slipway ${args[0]}`, child, log);
        trial.operator.commands.push(started);
        return started.exits(0);
      }

      await trial.writeFile({ configuration: { encryptionAlgorithm: 'ECDSA-P256' } });
      await run('apply', '--yes');
      rmSync(trial.kubeconfig, { force: true });
      await run('kubeconfig', '--out', trial.kubeconfig);
      await trial.kubectl('wait', '--for=condition=Ready', 'node/n1');
      await run('reset', '--yes');
      await assertWiped(trial.hosts);
    });
  }
});
