// The alert rules in deploy/, against the metrics that a worker serves.
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { Telemetry } from '../../workers/operator/telemetry.ts';
import { unpacked } from '../lab/apt.ts';
import { command } from '../lab/process.ts';

const RULES = join(import.meta.dirname, '../../deploy/alerts.yaml');
const DAY_MS = 86_400_000;

/** The series that a real worker's endpoint gives in this state, each constant for seven hours from 1970. */
async function seriesOf(state: string, vitals, complaint?: string) {
  const telemetry = Object.assign(new Telemetry(() => undefined), { complaint });
  telemetry.vitals.set('a', vitals);
  telemetry.vitals.set('b', {
    checkedAt: Date.now(),
    health: vitals.health === 'down' ? 'degraded' : 'healthy',
    expiries: {},
  });
  telemetry.operationsAre([{ cluster: 'a', state }], [{ fleet: 'all', state }]);
  const { url, close } = await telemetry.listen('127.0.0.1', 0);
  const text = await (await fetch(`${url}/metrics`)).text();
  close();
  return [...text.matchAll(/^(slipway_\S+) (\S+)$/gm)].map(([, series, value]) => ({
    series,
    values: `${value}+0x420`,
  }));
}

test("by Prometheus's own tool, every rule fires for a worker in trouble, and none for one that is well", async ({
  onTestFinished,
}) => {
  const folder = await mkdtemp(join(tmpdir(), 'slipway-rules-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const well = {
    checkedAt: Date.now(),
    health: 'healthy',
    expiries: { authority: 400 * DAY_MS, other: 40 * DAY_MS },
    backupOverdue: false,
    drifted: false,
  };
  const ill = {
    checkedAt: 1,
    health: 'down',
    expiries: { authority: 300 * DAY_MS, other: 20 * DAY_MS },
    backupOverdue: true,
    drifted: true,
  };
  const { rules } = parse(await readFile(RULES, 'utf8')).groups[0];
  const firing = (count) => [
    {
      expr: 'count(count by (alertname) (ALERTS{alertstate="firing"})) or vector(0)',
      eval_time: '7h',
      exp_samples: [{ labels: '{}', value: count }],
    },
  ];
  const tests = [
    { interval: '1m', input_series: await seriesOf('done', well), promql_expr_test: firing(0) },
    {
      interval: '1m',
      input_series: await seriesOf('parked', ill, 'It is cut off.'),
      promql_expr_test: firing(rules.length),
    },
  ];
  await writeFile(join(folder, 'test.yaml'), stringify({ rule_files: [RULES], tests }));
  const promtool = join((await unpacked(['promtool'])).root, 'usr/bin/promtool');
  expect(await command(promtool, ['check', 'rules', RULES])).toContain(`SUCCESS: ${rules.length} rules found`);
  expect(await command(promtool, ['test', 'rules', join(folder, 'test.yaml')])).toContain('SUCCESS');
});
