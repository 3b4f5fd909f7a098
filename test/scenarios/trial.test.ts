// An upgrade that is tried, taken back, tried again and committed, all under load.
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged } from '../harness/health.ts';
import { assertDataAndQuorum, lostWrites, monitored } from '../harness/monitor.ts';
import { deployWeb } from '../harness/workload.ts';

const test = chain('trial', { version: '1.33.4', controlPlane: 3, workers: 2 });

const writes: string[] = [];
const versionOn = async (host) => {
  const { gitVersion, emulationMinor } = JSON.parse(await host.sh('curl -sk https://127.0.0.1:6443/version'));
  return `${gitVersion.replace(/^v([\d.]+).*/, '$1')} as 1.${emulationMinor}`;
};
const versions = (trial) => Promise.all(trial.controlPlane.map(versionOn));

async function underLoad(trial, work) {
  const report = await monitored(trial, work);
  writes.push(...report.acknowledged);
  assertDataAndQuorum(report);
  expect(Math.max(report.writeGap, report.callGap)).toBeLessThanOrEqual(2000);
}

async function beginTrial(trial, lasts) {
  trial.version = '1.34.3';
  await trial.writeFile({ cluster: { rollout: { trial: lasts } } });
  await trial.operator.start('apply', '--yes').exits(6);
  expect(await versions(trial)).toEqual(Array(3).fill('1.34.3 as 1.33'));
}

test('a trial of 1.34.3 begins, and leaves the kubelets alone', async (trial) => {
  await trial.create();
  await deployWeb(trial.lab);
  await underLoad(trial, () => beginTrial(trial, '24h'));
  expect(await trial.operator.run('status')).toContain('A trial of 1.34.3 is on until');
  expect(await trial.kubectl('get', 'nodes')).not.toContain('v1.34');
});

test('a rollback that is killed is finished from another home', async (trial) => {
  await underLoad(trial, async () => {
    trial.operator.start('rollback', '--yes');
    await eventually(async () => expect(await versionOn(trial.host(1))).toBe('1.33.4 as 1.33'), { seconds: 300 });
    await trial.operator.crash();
    await trial.operator.forgetHome();
    expect(await versionOn(trial.host(3))).toBe('1.34.3 as 1.33');
    expect(await trial.operator.run('rollback', '--yes', '--take-over')).toContain('The file still names 1.34.3');
  });
  trial.version = '1.33.4';
  await trial.writeFile();
  await assertConverged(trial);
});

test('a second trial is approved from another home, and the upgrade ends', async (trial) => {
  await underLoad(trial, async () => {
    await beginTrial(trial, 'approve');
    await trial.operator.forgetHome();
    await trial.operator.run('approve');
  });
  await assertConverged(trial);
  expect(await lostWrites(trial, writes)).toEqual([]);
});
