// What a record says of who asked, and how records are chosen and shown.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { matcherOf } from '../../audit/filter.ts';
import { actorOf, login, planToKeep, reasonOf, sourceOf } from '../../audit/origin.ts';
import { periodOf } from '../../cli/period.ts';
import { historyCsv } from '../../cli/views/history-csv.ts';

const actor = (name) => ({ name, source: 'local-user', claimed: true });
const record = (fields = {}) => ({
  ...{ id: '20260401-120000-3fa9', kind: 'remove', actor: actor('Ada@laptop'), outcome: 'done', release: '1' },
  ...{ startedAt: 100, updatedAt: 200, endedAt: 200, versions: {}, details: {}, summary: [], problems: [], waits: [] },
  steps: [{ host: '2001:db8::1', name: 'w1', phase: 'drain', startedAt: 100, failures: [], parkedAt: [] }],
  commands: [{ at: 150, command: 'approve', hosts: [], actor: actor('grace') }],
  ...fields,
});

test.each([
  [{ id: '3FA9' }, { id: '1200' }],
  [{ since: 200 }, { since: 201 }],
  [{ until: 101 }, { until: 100 }],
  [{ hosts: ['w2', ' W1 '] }, { hosts: ['w'] }],
  [{ hosts: ['2001:DB8:0::1'] }, { hosts: ['2001:db8::11'] }],
  [{ kinds: ['Remove'] }, { kinds: ['upgrade'] }],
  [{ actors: ['ada'] }, { actors: ['eve'] }],
  [
    { actors: ['grace'], outcomes: ['DONE'] },
    { actors: ['grace'], outcomes: ['failed'] },
  ],
])('the filter %j matches a record, and %j does not', (fits, misses) => {
  expect([fits, misses].map((filter) => matcherOf(filter)(record()))).toEqual([true, false]);
});

test('a mistyped kind or outcome is refused rather than matching nothing', () => {
  expect(() => matcherOf({ kinds: ['upgarde'] })).toThrow('no kind "upgarde"');
  expect(() => matcherOf({ outcomes: ['ok'] })).toThrow('no outcome "ok"');
});

const NOW = Date.parse('2026-05-01T00:00:00Z');

test.each([
  ['2026-04-01', '2026-04-01T00:00Z', '2026-04-02T00:00Z'],
  [' 2026-04-01 14:30 ', '2026-04-01T14:30Z'],
  ['2026-04-01t14:30:05+0200', '2026-04-01T12:30:05Z'],
  ['30D', '2026-04-01T00:00Z'],
  ['1d12h', '2026-04-29T12:00Z'],
])('%j as --since is %s', (text, since, until = since) => {
  expect(periodOf({ since: text }, NOW).since).toBe(Date.parse(since));
  expect(periodOf({ until: text }, NOW).until).toBe(Date.parse(until));
});

test.each(['01/04/2026', '2026-02-30', '2026-13-01', '2026-04-01T25:00', '30', '-3h', 'spring'])(
  '%j is no time',
  (since) => {
    expect(() => periodOf({ since }, NOW)).toThrow('is not a time');
  },
);

test('a period that ends before it starts is refused', () => {
  expect(() => periodOf({ since: '1h', until: '2h' }, NOW)).toThrow('is not before');
});

test('no text becomes a formula or another row of a CSV export, whether cells end at commas or semicolons', () => {
  const text = fc.string({ unit: fc.constantFrom(...'=+-@\t\r\n ";,a'), maxLength: 8 });
  const property = fc.property(text, (evil) => {
    const commands = [{ at: 150, command: 'retry', hosts: [], actor: actor(evil), reason: evil }];
    const csv = historyCsv([record({ reason: evil, actor: actor(evil), summary: [evil], commands })]);
    const rows = csv.trimEnd().split(/[\r\n]+/);
    expect(rows).toHaveLength(4);
    const cells = rows.flatMap((row) => [...(row.match(/"(""|[^"])*"|[^,]+/g) ?? []), ...row.split(';')]);
    expect(cells.filter((cell) => /^"?\s*[=+@-]/.test(cell))).toEqual([]);
  });
  fc.assert(property, { seed: 20, numRuns: 500 });
  expect(historyCsv([record({ reason: '=1+1' })])).toContain(`"'=1+1"`);
});

test('the login and CI variables give names that are marked as claimed', () => {
  expect(actorOf({ CI: 'false' })).toEqual({ name: login(), source: 'local-user', claimed: true });
  expect(actorOf({ CI: 'true' })).toMatchObject({ name: login(), source: 'ci', claimed: true });
  const github = {
    CI: 'true',
    GITHUB_ACTIONS: 'true',
    GITHUB_ACTOR: 'ada',
    GITHUB_REPOSITORY: 'o/r',
    GITHUB_RUN_ID: '7',
  };
  expect(actorOf(github)).toEqual({
    name: 'ada',
    source: 'ci',
    claimed: true,
    detail: `GITHUB_ACTIONS o/r 7 as ${login()}`,
  });
});

test('a reason loses its secrets, and one past the limit is refused', () => {
  expect(reasonOf(' leaked abcdef.0123456789abcdef\r\nand password=hunter2 ')).toBe(
    'leaked (hidden)\nand password=(hidden)',
  );
  expect(reasonOf('  ')).toBeUndefined();
  expect(() => reasonOf('x'.repeat(1001))).toThrow('limit is 1000');
});

test("a huge plan keeps every change, and the control plane's diffs first", () => {
  const host = (role) => ({ role, changes: [{ what: role, diff: 'x'.repeat(300_000) }] });
  const { hosts } = planToKeep({ changes: [], hosts: [host('worker'), host('control-plane')] });
  expect(hosts.map(({ changes }) => changes[0].diff.slice(0, 9))).toEqual(['(left out', 'xxxxxxxxx']);
});

test('the commit is dirty when the file is untracked or anything tracked is edited', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-git-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  const git = (...args) =>
    execFileSync('git', [...author, ...args], { cwd: folder, encoding: 'utf8', stdio: 'pipe' }).trim();
  const [file, other] = [join(folder, '-a*.yaml'), join(folder, '-ab.yaml')];
  writeFileSync(other, 'a');
  expect(await sourceOf(other)).toEqual({ path: other });
  git('init');
  git('add', '.');
  git('commit', '-m', 'first');
  const commit = git('rev-parse', 'HEAD');
  writeFileSync(file, 'a');
  expect(await sourceOf(other)).toEqual({ path: other, commit, dirty: false });
  expect(await sourceOf(file)).toEqual({ path: file, commit, dirty: true });
  writeFileSync(other, 'b');
  expect(await sourceOf(other)).toEqual({ path: other, commit, dirty: true });
});
