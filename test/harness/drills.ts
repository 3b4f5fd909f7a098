// The operations of `npm run chaos`. Each starts from a running 3 + 2 cluster, and can be run there again.
import assert from 'node:assert/strict';
import { EXIT } from '../../cli/exit.ts';
import {
  assertConverges,
  type ChaosOptions,
  type ChaosReport,
  chaoticUpgrade,
  underFaults,
  underFaultsAndLoad,
} from './chaos.ts';
import { assertGone, privateKeys } from './keys.ts';
import { countBoots, withFirmware } from './maintenance.ts';
import { monitored } from './monitor.ts';
import type { Trial } from './trial.ts';

const NEXT = '1.34.3';

type Run = (trial: Trial, options: ChaosOptions) => Promise<ChaosReport>;

/** In an order in which one cluster can take them all. */
export const DRILLS: Record<string, Run> = {
  async rollback(trial, options) {
    await trial.writeFile({ version: NEXT, cluster: { rollout: { trial: 'approve' } } });
    await trial.operator.start('apply', '--yes').exits(EXIT.waiting);
    const report = await underFaultsAndLoad(
      trial,
      { args: ['rollback'], steps: 6, changing: /^control-plane$/ },
      options,
    );
    await trial.writeFile();
    return report;
  },

  upgrade(trial, options) {
    assert.notEqual(trial.version, NEXT, 'The upgrade finished before all its faults were due. Ask for fewer.');
    return chaoticUpgrade(trial, NEXT, options);
  },

  async join(trial, options) {
    const joining = trial.lab.hosts[5] ?? (await trial.lab.addHost());
    const former = trial.controlPlane;
    trial.controlPlane = [...former, joining];
    await trial.writeFile();
    const report = await underFaultsAndLoad(trial, { args: ['apply'], steps: 12, joining }, options);
    await assertConverges(trial);
    await trial.operator.run('remove', joining.name, '--yes');
    trial.controlPlane = former;
    await trial.writeFile();
    return report;
  },

  async maintain(trial, options) {
    await countBoots(trial.hosts);
    const args = ['maintain', '--reboot', '--run', 'sleep 1; echo script >>/root/events'];
    const drill = { args, steps: 30, changing: /^(script|reboot|health)$/ };
    const report = await withFirmware(trial.hosts, () => underFaultsAndLoad(trial, drill, options));
    for (const host of trial.hosts) assert.match(await host.sh('cat /root/events'), /script\nboot\n/, host.name);
    return report;
  },

  async restore(trial, options) {
    const backup = `${options.seed.replace(/\W/g, '-')}.backup`;
    const key = ['--key', `${backup}.key`];
    await trial.operator.run('backup', '--new-key', key[1]);
    const report = await monitored(trial, () => trial.operator.run('history'));
    await trial.operator.run('backup', '--out', backup, ...key);
    await Promise.all([trial.host(1), trial.host(3)].map((host) => host.wipe()));
    const faults = await underFaults(trial, { args: ['restore', backup, ...key], steps: 50 }, options);
    return { ...report, faults };
  },

  async rotation(trial, { seed, faults }) {
    const former = await privateKeys(trial.hosts);
    const drill = { args: ['certs', 'rotate', 'all'], steps: 30, changing: /\/kubelet$/ };
    const moving = { seed, faults: Math.ceil(faults / 2) };
    const first = await underFaultsAndLoad(trial, { ...drill, until: EXIT.waiting }, moving);
    await trial.logIn();
    const rest = await underFaultsAndLoad(trial, drill, { seed: `${seed}/2`, faults: faults - first.faults.length });
    await assertGone(trial.hosts, former);
    const both = (field: string) => [...first[field], ...rest[field]];
    const [mostDown] = [first.mostDown, rest.mostDown].sort((a, b) => b.length - a.length);
    return { ...rest, mostDown, acknowledged: both('acknowledged'), faults: both('faults') };
  },
};
