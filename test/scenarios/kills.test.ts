// A creation that is killed in each of its phases still ends in one cluster with one set of CAs.
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { assertConverged, assertWiped } from '../harness/health.ts';
import { authorities, onEach } from '../harness/hosts.ts';
import { seconds } from '../harness/log.ts';
import type { Trial } from '../harness/trial.ts';

const test = chain('kills', { version: '1.33.4', controlPlane: 3, workers: 2 });

/** A kill comes in any phase that shows up. These must be among them, or the progress lines were misread. */
const PHASES = [
  ...['preflight', 'stage', 'certs', 'kubeconfig', 'kubelet-start', 'etcd/local', 'etcd/join', 'control-plane'],
  ...['upload-config', 'addon/coredns', 'addon/network', 'node-ready', 'verify'],
];

/**
 * Runs `apply` again and again, and kills it and its server as soon as it tells of a phase that no kill has met.
 * Progress comes four times a second, so phases that begin within one such beat share a kill.
 */
async function createUnderKills(trial: Trial, flags: string[], afterKill?: (phases: string[]) => Promise<void>) {
  const { operator, log } = trial;
  const hit = new Set<string>();
  const seen = new Set<string>();
  const resumptions: number[] = [];
  await trial.writeFile();

  for (let kills = 0; ; kills++) {
    const command = operator.start('apply', '--yes', ...(kills > 0 ? flags : []));
    // `release` comes after the work, when the command may exit before the signal arrives.
    const fresh = await command.progress(({ phase }) => !hit.has(phase) && phase !== 'release');
    if (fresh) await operator.crash();
    const work = command.events.find(({ what }) => what === 'started' || what === 'done');
    if (kills > 0 && work) resumptions.push(work.after);

    for (const line of Object.values(await onEach(trial.hosts, authorities)).flat()) seen.add(line);
    const paths = [...seen].map((line) => line.split(/\s+/)[1]);
    expect(paths, 'A CA was replaced.').toEqual([...new Set(paths)]);

    const phases = [...new Set(command.events.map(({ phase }) => phase))].filter((phase) => !hit.has(phase));
    for (const phase of phases) hit.add(phase);
    if (!fresh || (await command.ended) !== null) {
      await command.exits(0);
      break;
    }
    log.say(`Kill ${kills + 1}: ${phases.join(', ')}`);
    await afterKill?.(phases);
  }

  resumptions.sort((a, b) => a - b);
  const [median = NaN, longest = NaN] = [resumptions[resumptions.length >> 1], resumptions.at(-1)];
  log.say(`From restart to the first step begun or done: median ${seconds(median)}, longest ${seconds(longest)}.`);
  expect([...hit]).toEqual(expect.arrayContaining(PHASES));
  expect(seen.size).toBe(4);
  await trial.logIn();
  await assertConverged(trial);
}

test('after kill -9 of Slipway and its server in each phase, apply completes the cluster', async (trial) => {
  await createUnderKills(trial, []);
});

test('reset wipes every host', async (trial) => {
  await trial.operator.run('reset', '--yes');
  await assertWiped(trial.hosts);
});

test('with the home deleted after each kill, apply exits 5, and --take-over completes the cluster', async (trial) => {
  let refused = false;
  await createUnderKills(trial, ['--take-over'], async (phases) => {
    await trial.operator.forgetHome();
    if (!phases.includes('etcd/local')) return;
    expect(await trial.operator.start('apply', '--yes').exits(5)).toContain('--take-over');
    refused = true;
  });
  expect(refused).toBe(true);
});
