// npm run chaos: operations on a lab cluster under seeded faults. The method is in ../harness/chaos.ts.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';
import { assertConverges } from '../harness/chaos.ts';
import { DRILLS } from '../harness/drills.ts';
import { lostWrites } from '../harness/monitor.ts';
import { Trial } from '../harness/trial.ts';
import { deployWeb } from '../harness/workload.ts';

const MOST_FAULTS = 40;

function faultCount(text: string): number {
  const count = Number(text);
  if (Number.isInteger(count) && count >= 1 && count <= MOST_FAULTS) return count;
  throw new InvalidArgumentError(`Give a whole number from 1 to ${MOST_FAULTS}.`);
}

const names = Object.keys(DRILLS);
const options = new Command('npm run chaos --')
  .description('Run operations on a lab cluster under random faults.')
  .option('--seed <seed>', 'repeats the schedule of an earlier run (default: random)')
  .option('--faults <count>', 'how many faults each operation meets', faultCount, 10)
  .addOption(new Option('--operations <name...>').choices(names).default(names))
  .parse()
  .opts<{ seed?: string; faults: number; operations: string[] }>();
const seed = options.seed?.trim() ?? String(randomInt(1_000_000));

async function chaos(trial: Trial): Promise<void> {
  await trial.create();
  await deployWeb(trial.lab);
  const acknowledged: string[] = [];
  for (const name of names.filter((each) => options.operations.includes(each))) {
    const runs = [];
    const injected = () => runs.flatMap(({ faults }) => faults);
    // A run can finish before all its faults are due. The operation is then run again, under the rest.
    while (injected().length < options.faults) {
      const faults = options.faults - injected().length;
      const run = await DRILLS[name](trial, { seed: `${seed}/${name}/${runs.length + 1}`, faults });
      assert(run.faults.length > 0, `The ${name} finished before any fault was due.`);
      runs.push(run);
      acknowledged.push(...run.acknowledged);
      await assertConverges(trial);
      assert.deepEqual(await lostWrites(trial, acknowledged), [], 'Acknowledged writes were lost.');
    }
    console.log(
      `Seed ${seed}, ${name}: finished under ${injected().length} faults of ${new Set(injected()).size} kinds.`,
      `Writes acknowledged so far: ${acknowledged.length}, all kept.`,
      name === 'restore'
        ? ''
        : `Most etcd members down at once: ${Math.max(...runs.map(({ mostDown }) => mostDown.length))}.`,
    );
  }
}

let trial: Trial | undefined;
try {
  trial = await Trial.start(`chaos-${seed.replace(/\W/g, '-')}`, { version: '1.33.4', controlPlane: 3, workers: 2 });
  await chaos(trial);
  await trial.finish(false);
} catch (error) {
  await trial?.finish(true);
  console.error(error instanceof Error ? error.message : error);
  const same = `--seed ${seed} --faults ${options.faults} --operations ${options.operations.join(' ')}`;
  if (trial) console.error(`Repeat it with: npm run chaos -- ${same}`);
  process.exitCode = 1;
}
