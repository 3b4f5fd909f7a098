// Rolls an upgrade out to fleets of simulated clusters of ten hosts, with one worker on a real Temporal server.
//
//   npx tsx test/bench/rollout.ts [--clusters 10 100] [--parallel 5]
//
// Each size gets a process and a server of its own. That process is the command, the worker and the simulated hosts.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { fleetStatusLines } from '../../cli/views/fleet.ts';
import { printed } from '../../cli/views/text.ts';
import { EVERYTHING } from '../../cluster/intent.ts';
import { workflowBundle } from '../../workers/operator/bundle.ts';
import { temporalBin } from '../lab/tools.ts';
import { newFleet } from '../workflow/fleets.ts';
import { NEW } from '../workflow/operator.ts';
import { timed } from './figures.ts';

const TARGETS = { timeForTenfold: 12, rssMiB: 1536 };

const options = new Command()
  .option('--clusters <count...>', 'the sizes, of which the first is the base of the ratio', ['10', '100'])
  .option('--parallel <count>', 'in each of the two waves', '5')
  .parse()
  .opts();

async function measure(size: number) {
  const folder = await mkdtemp(join(tmpdir(), 'slipway-bench-'));
  const env = { PATH: process.env.PATH, SLIPWAY_TEMPORAL_BIN: await temporalBin(), SLIPWAY_HOME: join(folder, 'home') };
  const names = Array.from({ length: size }, (_, index) => `c${index}`);
  const waves = [names.slice(0, size / 2), names.slice(size / 2)].map((clusters, index) => ({
    name: `wave-${index + 1}`,
    clusters,
    parallel: Number(options.parallel),
  }));
  const hosts = ['cp1', ...Array.from({ length: 9 }, (_, index) => `w${index}`)];
  const fleet = await newFleet(folder, env, 'all', waves, { hosts });
  try {
    // Creating each would take as long again, and is not what is measured.
    const first = await fleet.open(names[0]);
    await (await first.proposeApply(EVERYTHING)).start();
    await first.follow(() => undefined);
    await first.close();
    for (const name of names.slice(1)) fleet.copy(names[0], name);
    await fleet.write({ version: NEW });
    await fleet.worker();
    let state;
    const before = process.cpuUsage();
    const seconds = await timed(async () => ({ state } = await fleet.apply({ detach: true })));
    const { user, system } = process.cpuUsage(before);
    const upgraded = fleet.versions().filter((version) => version === NEW).length;
    const violations = Object.values(fleet.worlds).flatMap((world) => world.violations);
    const status = printed(fleetStatusLines(await fleet.client.status(), (...words) => words.join(' '), Date.now()));
    console.log(status);
    if (state !== 'done' || upgraded < size || violations.length > 0)
      throw new Error(`It ended ${state}, with ${upgraded} upgraded. ${violations.join(' ')}`);
    return {
      clusters: size,
      seconds: Math.round(seconds),
      processorSeconds: Math.round((user + system) / 1e6),
      rssMiB: Math.round(process.resourceUsage().maxRSS / 1024),
      statusLines: status.split('\n').length,
    };
  } finally {
    await fleet.close();
    await rm(folder, { recursive: true, force: true });
  }
}

if (process.env.BENCH_SIZE) process.send(await measure(Number(process.env.BENCH_SIZE)), () => process.exit());
else {
  await workflowBundle();
  const results = [];
  for (const BENCH_SIZE of options.clusters) {
    const child = fork(import.meta.filename, process.argv.slice(2), { env: { ...process.env, BENCH_SIZE } });
    child.on('message', (figures) => results.push(figures));
    if ((await once(child, 'close'))[0] !== 0) throw new Error(`The run with ${BENCH_SIZE} clusters failed.`);
  }
  const rows = results.map((each) => {
    const ratio = +(each.seconds / results[0].seconds).toFixed(2);
    const allowed = Math.max(1, (each.clusters / results[0].clusters) * (TARGETS.timeForTenfold / 10));
    return { ...each, ratio, met: ratio <= allowed && each.rssMiB < TARGETS.rssMiB };
  });
  console.table(rows);
  process.exitCode = rows.every(({ met }) => met) ? 0 : 1;
}
