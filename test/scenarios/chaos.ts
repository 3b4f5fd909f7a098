// npm run chaos: an upgrade and a control-plane join under seeded faults. The method is in ../harness/chaos.ts.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { chaoticJoin, chaoticUpgrade } from '../harness/chaos.ts';
import { FAULTS } from '../harness/faults.ts';
import { lostWrites } from '../harness/monitor.ts';
import { Trial } from '../harness/trial.ts';
import { deployWeb } from '../harness/workload.ts';

const MOST_FAULTS = 200;
/** A join has too few steps for more. */
const FAULTS_PER_JOIN = 10;

function faultCount(text: string): number {
  const count = Number(text);
  if (Number.isInteger(count) && count >= 2 && count <= MOST_FAULTS) return count;
  throw new InvalidArgumentError(`Give a whole number from 2 to ${MOST_FAULTS}.`);
}

const options = new Command('npm run chaos --')
  .description('Upgrade a lab cluster and join a control-plane host to it, under random faults.')
  .option('--seed <seed>', 'repeats the schedule of an earlier run (default: random)')
  .option('--faults <count>', 'how many faults to inject in all', faultCount, 20)
  .parse()
  .opts<{ seed?: string; faults: number }>();
const seed = options.seed?.trim() ?? String(randomInt(1_000_000));

async function chaos(trial: Trial): Promise<void> {
  await trial.create();
  await deployWeb(trial.lab);
  const runs = [await chaoticUpgrade(trial, '1.34.3', { seed, faults: Math.ceil(options.faults / 2) })];
  const injected = () => runs.flatMap(({ faults }) => faults);

  // A run can finish before all its faults are due. The host then leaves, and joins again under the rest.
  const host = await trial.lab.addHost();
  for (let round = 1; injected().length < options.faults; round++) {
    if (round > 1) {
      await trial.operator.run('remove', host.name, '--yes');
      trial.controlPlane = trial.controlPlane.filter((other) => other !== host);
    }
    const faults = Math.min(FAULTS_PER_JOIN, options.faults - injected().length);
    const run = await chaoticJoin(trial, host, { seed: `${seed}/${round}`, faults });
    assert(run.faults.length > 0, 'The join finished before any fault was due.');
    runs.push(run);
  }

  const acknowledged = runs.flatMap((run) => run.acknowledged);
  assert.deepEqual(await lostWrites(trial, acknowledged), [], 'Writes of an earlier run were lost.');
  console.log(`\nSeed ${seed}: ${runs.length} runs finished under ${injected().length} faults.`);
  for (const kind of Object.keys(FAULTS))
    console.log(`  ${kind}: ${injected().filter((each) => each === kind).length}`);
  console.log(`Writes acknowledged: ${acknowledged.length}, all kept.`);
  console.log(`Most etcd members down at once: ${Math.max(...runs.map(({ mostDown }) => mostDown.length))}.`);
}

let trial: Trial | undefined;
try {
  trial = await Trial.start('chaos', { version: '1.33.4', controlPlane: 3, workers: 2 });
  await chaos(trial);
  await trial.finish(false);
} catch (error) {
  await trial?.finish(true);
  console.error(error instanceof Error ? error.message : error);
  if (trial) console.error(`Repeat it with: npm run chaos -- --seed ${seed} --faults ${options.faults}`);
  process.exitCode = 1;
}
