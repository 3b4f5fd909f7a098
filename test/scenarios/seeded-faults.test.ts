// On fake hosts: each operation meets seeded faults, and the same command is run again until it ends. SEEDS="7 8" picks others.
import { createHash } from 'node:crypto';
import { afterAll, describe, expect, test } from 'vitest';
import { REBOOT } from '../../activities/maintenance/host-scripts.ts';
import { transient } from '../fakes/etcd.ts';
import { backUp, file, forgiveTheStop, keyFile, note, notesIn, wipe } from '../workflow/backups.ts';
import { deploy, expectNoWork, expectState, NEW, office, running } from '../workflow/rig.ts';
import { expectRetired, recordIn, secretsIn } from '../workflow/rotations.ts';

const SEEDS = (process.env.SEEDS ?? '1 2 3 4 5 6').split(/\s+/);
const MOST_FAULTS = 40;
const RATE = 0.3;
const FAULTS = ['lost request', 'lost request', 'lost reply', 'lost reply', 'lost reply', 'kill', 'kill and lost home'];

const tried = { ...file, version: NEW, cluster: { rollout: { trial: 'approve' } } };
const grown = { hosts: [...file.hosts, 'cp4', 'w3'] };

/** Each sets the scene, and gives the command and the check of its result. `isOver` spares a command that would begin anew. */
const OPERATIONS = {
  upgrade: () => ({ command: (operator, how) => operator.apply(tried, how), ends: tried }),
  join: () => ({ command: (operator, how) => operator.apply(grown, how), ends: grown }),
  rotation(world) {
    const former = secretsIn(world);
    return {
      command: (operator, how) => operator.rotate(file, 'all', how),
      isOver: () =>
        ['cp1', 'cp2', 'cp3'].some((host) => recordIn(world, host).rotatedAt && !recordIn(world, host).rotation),
      check: () => expectRetired(world, file, former),
    };
  },
  async rollback(world, operator) {
    expectState(await operator.apply(tried), 'waiting');
    return {
      command: (operator, how) => operator.rollBack(tried, how),
      isOver: () => ['cp1', 'cp2', 'cp3'].some((host) => !recordIn(world, host).trial),
    };
  },
  async restore(world, operator) {
    const { path } = await backUp(operator);
    wipe(world, 'cp1', 'cp2', 'cp3', 'w1');
    return { command: (operator, how) => operator.restore(file, { path, keyFile, ...how }), stopsAll: true };
  },
  maintain: () => ({
    async command(operator, how) {
      const options = { reboot: true };
      await (await (await operator.open(file)).propose({ command: 'maintain', options }, how)).start();
      return operator.follow();
    },
  }),
};

let total = 0;
afterAll(() => console.log(`${total} faults in all.`));

describe.each(SEEDS)('seed %s', (seed) => {
  test.each(Object.keys(OPERATIONS))('%s', async (name) => {
    const { world, operator: first } = await running(file);
    let operator = first;
    deploy(world, 'web', 2, 1);
    const written = ['first'];
    note(world, 'first');
    const { command, ends = file, isOver, check, stopsAll } = await OPERATIONS[name](world, operator);

    let draws = 0;
    const random = () => createHash('sha256').update(`${seed} ${name} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
    const faults: string[] = [];
    const fates = new WeakMap();
    let losesHome = false;
    function arm(armed) {
      const { line } = armed;
      line.before = (change) => {
        if (faults.length === MOST_FAULTS || random() > RATE) return;
        const fault = FAULTS[Math.floor(random() * FAULTS.length)];
        faults.push(`${fault} at ${change.call} on ${change.host}`);
        if (!stopsAll) note(world, `write-${written.push(`write-${written.length + 1}`)}`);
        if (fault === 'lost request') throw transient('SSH', 'The connection was lost.');
        fates.set(change, fault);
      };
      line.after = (change) => {
        const fault = fates.get(change);
        const machine = world.machine(change.host);
        const reboots = change.args[0] === REBOOT && change.args[1].LEAVES_BOOT === machine.bootId;
        if (reboots) machine.reboot();
        if (fault?.startsWith('kill') && !line.cut) {
          losesHome = fault !== 'kill';
          armed.kill();
        }
        return reboots || fault !== undefined;
      };
      return line;
    }

    for (let progress, runs = 0; progress?.state !== 'done'; runs++) {
      expect(runs, `It makes no headway: ${JSON.stringify(progress)}`).toBeLessThan(MOST_FAULTS * 2);
      const steering = { parked: 'retry', waiting: 'approve' }[progress?.state];
      const line = arm(operator);
      if (steering) progress = await operator.steer(steering);
      // All that is left is the claim, which the next `apply` gives up.
      else if (isOver?.()) progress = (await operator.apply(ends, { takeOver: true })) ?? { state: 'done' };
      else progress = (await command(operator, { takeOver: losesHome })) ?? { state: 'done' };
      if (!line.cut) {
        expect(['done', 'parked', 'waiting'], JSON.stringify([progress.problems, faults])).toContain(progress.state);
        continue;
      }
      progress = undefined;
      for (const machine of world.machines.values()) machine.runTimers();
      if (!losesHome) continue;
      await office.dismiss();
      operator = office.operator(world);
    }

    total += faults.length;
    if (stopsAll) forgiveTheStop(world);
    expect([world.violations, notesIn(world).sort()], faults.join('\n')).toEqual([[], written.sort()]);
    await (check?.() ?? expectNoWork(office.operator(world), ends));
  });
});
