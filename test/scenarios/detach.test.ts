// An upgrade that CI leaves to two workers, through a Temporal endpoint that demands client certificates.
import { copyFile, mkdir, readFile, rm, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { afterAll, expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import type { Command } from '../harness/command.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged } from '../harness/health.ts';
import { assertDataAndQuorum, monitored } from '../harness/monitor.ts';
import { keysIn, keysOn, secretsIn } from '../harness/secrets.ts';
import { startTlsTemporal, type TlsTemporal } from '../harness/tls-temporal.ts';
import type { Trial } from '../harness/trial.ts';
import { deployWeb } from '../harness/workload.ts';

const test = chain('detach', { version: '1.33.4', controlPlane: 3, workers: 2 });

let temporal: TlsTemporal;
afterAll(() => temporal?.stop());

/** Someone with the team's key, and their own home, certificate and paths. */
async function teammate(trial: Trial, name: string) {
  const { lab } = trial;
  const folder = join(lab.dir, `${name}-files`);
  await mkdir(folder);
  await copyFile(lab.keyFile, join(folder, 'id'));
  await symlink(join(dirname(lab.keyFile), 'releases'), join(folder, 'bin'));
  const cluster = { ssh: { keyFile: './id' }, artifacts: { kubelet: './bin/{version}/kubelet' } };
  const file = await trial.writeFile({ cluster, path: join(folder, 'cluster.yaml') });
  const operator = trial.anotherOperator(name);
  operator.env = { ...temporal.envOf(await temporal.issue(name)), SLIPWAY_NO_EMBEDDED: '1' };
  await operator.run('keys', 'import', 'team.keys');
  return { folder, start: (...args: string[]) => operator.start(...args, '-f', file) };
}

/** Every line must be JSON. */
const logOf = ({ output }: Command) => output.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));

test('five hosts become a cluster that runs a Service', async (trial) => {
  await trial.create();
  await deployWeb(trial.lab);
  await trial.operator.run('keys', 'export', '--out', 'team.keys');
  temporal = await startTlsTemporal({ lab: trial.lab });
});

test('a detached upgrade is finished by the second worker when the first is killed, and so is maintain', async (trial) => {
  const startWorker = async (name: string, port: number) => {
    const command = (await teammate(trial, name)).start('worker', '--listen', `127.0.0.1:${port}`);
    const get = async (page: string) => (await trial.lab.run('curl', ['-qsf', `127.0.0.1:${port}${page}`])).stdout;
    await eventually(async () => expect(await get('/healthz')).toBe('ok\n'));
    return { command, isBusy: async () => /^slipway_activities_running\S* [1-9]/m.test(await get('/metrics')) };
  };
  // Their files stay at the old version.
  const workers = await Promise.all([startWorker('first', 9464), startWorker('second', 9465)]);
  trial.version = '1.34.3';
  const [ci, laptop] = await Promise.all([teammate(trial, 'ci'), teammate(trial, 'laptop')]);

  const report = await monitored(trial, async () => {
    await ci.start('apply', '--yes', '--detach').exits(0);
    await rm(ci.folder, { recursive: true });
    const watching = laptop.start('status', '--wait');
    const restarts = () => watching.events.filter(({ phase }) => phase === 'control-plane');
    // One control-plane host is upgraded, and the next is restarting.
    expect(
      await watching.progress(({ who, phase }) => phase === 'control-plane' && who !== restarts()[0]?.who),
    ).toBeDefined();
    await eventually(
      async () => {
        if (await workers[0].isBusy()) return;
        workers.reverse();
        throw new Error('No worker is running a step.');
      },
      { everyMs: 10 },
    );
    await workers[0].command.kill();
    await watching.exits(0);
  });
  assertDataAndQuorum(report);
  await trial.writeFile();
  await assertConverged(trial);

  const outcome = await laptop.start('status', '--wait', '-o', 'json').exits(0);
  const { steps } = JSON.parse(outcome.slice(outcome.indexOf('{\n'), outcome.lastIndexOf('\n}') + 2)).operation;
  // The server may hand a further attempt to a poll that the dead worker left open.
  expect(steps.filter(({ attempts }) => attempts > 1)).toContainEqual(
    expect.objectContaining({ phase: 'control-plane', state: 'done' }),
  );

  const script = 'echo patched >>/root/patches';
  await laptop.start('maintain', '--limit', 'worker', '--run', script, '--yes', '--detach').exits(0);
  expect(await laptop.start('status', '--wait').exits(0)).toContain('(maintain) is done');
  for (const host of trial.workers) expect(await host.sh('cat /root/patches')).toBe('patched\n');

  const survivor = workers[1].command;
  await survivor.kill('SIGTERM');
  await survivor.exits(0);
  expect(logOf(survivor)).toContainEqual(expect.objectContaining({ activity: 'release', outcome: 'done' }));
  const keys = [...(await keysOn(trial.hosts)), ...keysIn(await readFile(trial.lab.keyFile, 'utf8'))];
  expect(workers.flatMap(({ command }) => secretsIn(Buffer.from(command.output), keys))).toEqual([]);
});
