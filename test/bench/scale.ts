// Creates, upgrades and restores fleets of simulated hosts on a real Temporal server, with 2 % of the hosts failing until retried.
//
//   npx tsx test/bench/scale.ts [--hosts 1000 5000] [--max-unavailable 10%] [--network builtin] [--no-upgrade]
//
// Each size gets a process and a server of its own. That process is the command, its worker and the simulated hosts.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { workflowBundle } from '../../workers/operator/bundle.ts';
import type { Figures, Trial } from './fleet.ts';

const TARGETS = { timeForFivefold: 7, rssMiB: 2048, events: 20_000 };

const { hosts, maxUnavailable, network, upgrade } = new Command()
  .option('--hosts <count...>', 'the sizes, of which the first is the base of the ratios', ['1000', '5000'])
  .option(
    '--max-unavailable <hosts>',
    'a count or a percentage; a percentage lets a larger fleet do more at once',
    '10',
  )
  .addOption(new Option('--network <kind>').choices(['builtin', 'none']).default('builtin'))
  .option('--no-upgrade', 'restore the fleet as it was created')
  .parse()
  .opts();
const TASKS = ['create', ...(upgrade ? ['upgrade'] : []), 'restore'];

async function measure(trial: Trial): Promise<Figures> {
  const child = fork(join(import.meta.dirname, 'fleet.ts'), [JSON.stringify(trial)], {
    // As in a container of 2 GiB. With more to spare, Node puts its garbage collection off.
    execArgv: [...process.execArgv, '--max-old-space-size=1024'],
  });
  let figures: Figures | undefined;
  child.on('message', (message: Figures) => (figures = message));
  const [code] = await once(child, 'close');
  if (code !== 0 || !figures) throw new Error(`The run with ${trial.hosts} hosts failed.`);
  return figures;
}

const sizes: number[] = hosts.map(Number);
if (!sizes.every((size) => Number.isInteger(size) && size >= 5)) throw new Error('--hosts takes numbers from 5 up.');
// A release has this prebuilt, so it must cost the runs neither time nor memory.
await workflowBundle();
const results: Figures[] = [];
// The largest first, since it is the likeliest to fail.
for (const size of sizes.toReversed())
  results.unshift(await measure({ hosts: size, maxUnavailable, network, upgrade }));

const [base] = results;
const rows = results.map((each) => {
  const ratio = (task: string) => each[task] / base[task];
  const allowed = Math.max(1, (each.hosts / base.hosts) * (TARGETS.timeForFivefold / 5));
  const met =
    TASKS.every((task) => ratio(task) <= allowed) && each.rssMiB < TARGETS.rssMiB && each.events <= TARGETS.events;
  return {
    hosts: each.hosts,
    retried: each.retried,
    ...Object.fromEntries(TASKS.map((task) => [task, `${each[task].toFixed(1)} s, ${ratio(task).toFixed(2)} times`])),
    'peak RSS MiB': each.rssMiB,
    'most events': each.events,
    'most history KiB': each.historyKiB,
    met,
  };
});
console.log(`network: ${network}, maxUnavailable: ${maxUnavailable}. The RSS includes the simulated hosts.`);
console.table(rows);
process.exitCode = rows.every(({ met }) => met) ? 0 : 1;
