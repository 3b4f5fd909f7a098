// How long the short commands take, on a cluster that is as its file says.
import assert from 'node:assert/strict';
import type { Trial } from '../harness/trial.ts';
import { median, timed } from './figures.ts';

async function usually(work: () => Promise<unknown>): Promise<number> {
  const times = [];
  while (times.length < 3) times.push(await timed(work));
  return median(times);
}

/** Kills an `apply` and its server during a hook, and times the next one until that step runs again on the host. */
async function resumption(trial: Trial): Promise<number> {
  const { operator } = trial;
  const [host] = trial.workers;
  const hosts = trial.hosts.map((each) => ({
    address: each.address,
    role: trial.workers.includes(each) ? 'worker' : 'control-plane',
    labels: each === host ? { resumed: 'yes' } : undefined,
  }));
  const run = 'if [ ! -e /run/first ]; then touch /run/first; sleep 20; else touch /run/second; fi';
  await trial.writeFile({ cluster: { hosts, rollout: { hooks: { before: { run } } } } });
  const appears = (file: string) => host.sh(`timeout 120 sh -c 'until [ -e ${file} ]; do sleep 0.1; done'`);
  operator.start('apply', '--yes');
  await appears('/run/first');
  assert(await operator.crash());
  const again = operator.start('apply', '--yes');
  const seconds = await timed(() => appears('/run/second'));
  await again.exits(0);
  await trial.writeFile();
  await operator.run('apply', '--yes');
  return seconds;
}

export const emptyPlan = ({ operator }: Trial) => usually(() => operator.run('plan', '--exit-code'));

export async function commandFigures(trial: Trial): Promise<[string, number][]> {
  const { operator, lab } = trial;
  const node = await usually(() => lab.run(process.execPath, ['-e', '']));
  return [
    ['--help, beyond node', (await usually(() => operator.run('--help'))) - node],
    ['validate, beyond node', (await usually(() => operator.run('validate'))) - node],
    ['resume', await resumption(trial)],
  ];
}
