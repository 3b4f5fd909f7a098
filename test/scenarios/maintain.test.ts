import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { assertHealthy } from '../harness/health.ts';
import { assertOneRebootEach } from '../harness/maintenance.ts';

const test = chain('maintain', { version: '1.34.3', controlPlane: 3, workers: 2 });

test('five hosts are patched and rebooted once each, though Slipway is killed twice, and the API stays up', async (trial) => {
  await trial.create();
  await assertOneRebootEach(trial);
});

test('a script whose unit is killed parks its host, and runs again only at retry', async (trial) => {
  const { operator } = trial;
  const host = trial.host(5);
  const script = 'echo run >>/root/runs; [ -e /root/mended ] || systemctl kill -s KILL slipway-maintenance.service';
  const output = await operator.start('maintain', '--limit', host.name, '--run', script, '--yes').exits(3);
  expect(output).toContain('ScriptInterrupted');
  expect(await host.sh('touch /root/mended; cat /root/runs')).toBe('run\n');
  await operator.run('retry');
  expect(await host.sh('cat /root/runs')).toBe('run\nrun\n');
  await assertHealthy(trial);
});
