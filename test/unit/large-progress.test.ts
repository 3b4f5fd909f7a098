// What an operation on a thousand hosts shows.
import { expect, test } from 'vitest';
import { boardLines } from '../../cli/views/board.ts';
import { Journal } from '../../cli/views/journal.ts';
import { outcomeLines } from '../../cli/views/outcome.ts';
import { overviewLines } from '../../cli/views/overview.ts';
import { problemLines } from '../../cli/views/problem.ts';
import { statusLines } from '../../cli/views/status.ts';
import { printed } from '../../cli/views/text.ts';
import { tally, workflowTaskTimeoutMs } from '../../cluster/operation.ts';
import { flatten, unflatten } from '../../workers/codec/seal.ts';
import { abridged } from '../../workflows/runtime/abridge.ts';
import { progressWith, stepOn } from '../fixtures/progress.ts';

const PHASES = ['preflight', 'stage', 'kubelet-start', 'joined'];

/** Every tenth host is parked in its last phase, each for a reason of its own. */
const steps = Array.from({ length: 1000 }, (_, n) =>
  PHASES.map((phase, index) => {
    const parked = n % 10 === 9 && phase === 'joined';
    const problem = { name: 'Disk', reason: `n${n} is full.`, remedy: 'Make room.', evidence: ['df'] };
    const times = { startedAt: n * 10 + index, endedAt: parked ? undefined : n * 10 + index + 1 };
    const outcome = parked ? { state: 'parked', problems: [problem] } : { state: 'done', problems: [] };
    const who = { host: `198.18.${n >> 8}.${n % 256}`, name: `n${n}` };
    return {
      ...who,
      phase,
      ...times,
      ...outcome,
      attempts: 1,
      changed: index === 1 ? ['/kubelet'] : [],
      batched: true,
    };
  }),
).flat();
const whole = { format: 1, id: 'x', kind: 'apply', state: 'parked', startedAt: 0, steps, problems: [], left: [] };
const progress = abridged(whole, new Set());
const linesOf = (lines) => printed(lines, false).trimEnd().split('\n');

test("a host's finished steps become one, and no count, parked host or reason is lost", () => {
  const parked = progress.steps.filter(({ state }) => state === 'parked');
  expect([progress.steps.length, tally(progress.steps)]).toEqual([1100, { steps: 4000, changes: 1000 }]);
  expect(new Set(parked.map(({ problems }) => problems[0].reason)).size).toBe(100);
  expect(parked.filter(({ problems }) => problems[0].evidence)).toHaveLength(50);
});

test('the screen starts with the failures', () => {
  const lines = linesOf(boardLines(progress, 10_000, { width: 80, height: 24 }));
  expect([lines[0], lines[1], lines.at(-1)]).toEqual([
    expect.stringContaining('3900 steps done'),
    expect.stringMatching(/n9 +parked/),
    '  and 78 parked, 900 done',
  ]);
});

test('a log has a line for each failure and one for all the rest', () => {
  const lines = linesOf(new Journal(0).news(progress, 10_000));
  expect(lines.filter((line) => !line.includes('joined: parked'))).toEqual([
    expect.stringContaining('1000 workers so far: 100 parked, 0 running, 3900 steps done'),
  ]);
  expect(lines).toHaveLength(101);
});

test('the outcome gives five causes of a kind in full, and they hide no other kind', () => {
  const swap = { name: 'Swap', reason: 'Swap is on.', remedy: '' };
  const rare = stepOn(1, 'preflight', { state: 'parked', problems: [swap] });
  const text = printed(outcomeLines({ ...progress, steps: [...progress.steps, rare] }, String));
  expect(text.match(/is full\./g)).toHaveLength(5);
  expect(text).toMatch(/Swap is on[^]*\[Disk\] in joined: n59 .* and 87 more/);
});

test('status shows a few of the running steps, a failing one first', () => {
  const running = Array.from({ length: 100 }, (_, n) =>
    stepOn(n, 'stage', { problems: n === 70 ? [{ reason: 'No route.' }] : [] }),
  );
  const status = { stage: 'new', hosts: [], findings: [], unlisted: [], operation: progressWith(running) };
  expect(printed(statusLines(status, String, 0))).toMatch(
    /ago\.\n +node-70 .*No route\.\n(.*stage.*\n){9} +and 90 more running\n/,
  );
});

test("a problem that every host has under its own address is told five times, and one host's other problem too", () => {
  const problems = Array.from({ length: 1000 }, (_, n) => {
    const host = `2001:db8::${n}`;
    return { name: 'Swap', host, reason: `${host} swaps to ${n === 900 ? '/dev/sdb' : '/swap'}.`, remedy: '' };
  });
  expect(linesOf(problemLines('error', problems)).slice(4)).toEqual([
    'error: 2001:db8::4: [Swap] 2001:db8::4 swaps to /swap.',
    expect.stringMatching(/^error: 2001:db8::5, .* and 984 more: \[Swap\] The same/),
    'error: 2001:db8::900: [Swap] 2001:db8::900 swaps to /dev/sdb.',
  ]);
});

test("the list of clusters gives a few of each one's troubles, the control plane's first", () => {
  const hosts = Array.from({ length: 1000 }, (_, n) => ({
    address: `2001:db8::${n}`,
    role: n === 999 ? 'control-plane' : 'worker',
    troubles: n % 50 === 49 ? ['It is down.'] : [],
  }));
  const lines = linesOf(overviewLines([{ cluster: 'prod', file: 'f', health: 'degraded', problems: [], hosts }], 0));
  expect([lines.length, lines[4], lines.at(-1)]).toEqual([
    15,
    '  2001:db8::999: It is down.',
    '  and 10 more, which -o json lists',
  ]);
});

test('a large payload is stored small and comes back whole, up to a limit', () => {
  const data = Buffer.from(JSON.stringify(whole));
  const flat = flatten({ data }, 'here');
  const { payload, note } = unflatten(flat);
  expect(flat.length).toBeLessThan(data.length / 5);
  expect([data.equals(payload.data), payload.metadata, note]).toEqual([true, {}, 'here']);
  expect(() => unflatten(flatten({ data: Buffer.alloc(33 * 1024 * 1024) }, undefined))).toThrow(RangeError);
});

test("a log's count does not fall while a batch ends", () => {
  const journal = new Journal(0);
  const countsAt = (now, some) =>
    linesOf(journal.news({ ...whole, state: 'running', steps: steps.slice(0, some) }, now)).filter(Boolean);
  expect([countsAt(0, 8), countsAt(60_000, 4), countsAt(120_000, 12)]).toEqual([
    [expect.stringContaining('8 steps done')],
    [],
    [expect.stringContaining('12 steps done')],
  ]);
});

test('a fleet has longer to replay, up to the most that Temporal allows', () => {
  expect([5, 200, 1000, 5000].map((hosts) => workflowTaskTimeoutMs(hosts) / 1000)).toEqual([10, 10, 50, 120]);
});
