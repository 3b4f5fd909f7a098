import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { bodyFor } from '../../cluster/alerts.ts';
import { expiredAmong } from '../../cluster/upkeep.ts';
import { loadFleet } from '../../config/fleet.ts';
import { isFleetFile, loadCluster } from '../../config/load.ts';
import { oidcOptionsOf } from '../../console/oidc-options.ts';
import { backupSigns } from '../../inspect/diagnosis/backups.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-upkeep-'));
afterAll(() => rmSync(folder, { recursive: true }));

function written(name: string, text: string): string {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

const RECIPIENT = `age1${'q'.repeat(58)}`;
const load = async (fields: string) => {
  const head = 'apiVersion: slipway/v1\nkind: Cluster\nname: a\nhosts: [{address: 192.0.2.11, role: control-plane}]';
  const tail = '---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3';
  return (
    await loadCluster(written('cluster.yaml', `${head}\n${fields}\n${tail}\nnetworking: {podSubnet: 10.244.0.0/16}`))
  ).cluster;
};

describe('retention', () => {
  const rule = fc.integer({ min: 1, max: 6 });
  const keeps = fc.record({ last: rule, daily: rule, weekly: rule, monthly: rule }, { requiredKeys: [] });
  const times = fc.uniqueArray(fc.integer({ min: 0, max: 4000 }), { minLength: 1, maxLength: 60 });
  const backupsAt = (hours) =>
    hours.map((hour) => ({ writtenAt: hour * 3600_000 })).sort((a, b) => a.writtenAt - b.writtenAt);
  const without = (all, keep) => all.filter((each) => !expiredAmong(all, keep).includes(each));

  test('keeps the newest, stays within its rules, and gives the same whether it runs after each backup or once', () => {
    const property = fc.property(times, keeps, (hours, keep) => {
      const all = backupsAt(hours);
      const kept = without(all, keep);
      expect(kept).toContain(all.at(-1));
      expect(kept.length).toBeLessThanOrEqual(
        Math.max(
          1,
          Object.values(keep).reduce((a, b) => a + b, 0),
        ),
      );
      expect(all.reduce((some, next) => without([...some, next], keep), [])).toEqual(kept);
    });
    fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test('counts days, weeks from Monday and months that have a backup', () => {
    const days = ['2030-01-31T23', '2030-03-03T10', '2030-03-04T01', '2030-03-04T02', '2030-03-20T02'];
    const all = days.map((day) => ({ day, writtenAt: Date.parse(`${day}:00Z`) }));
    const kept = (keep) => without(all, keep).map(({ day }) => days.indexOf(day));
    expect([{ last: 3 }, { daily: 3 }, { weekly: 3 }, { monthly: 3 }].map(kept)).toEqual([
      [2, 3, 4],
      [1, 3, 4],
      [1, 3, 4],
      [0, 4],
    ]);
  });
});

test.each([
  [{ seconds: 6 * 3600 }, '2030-01-01T08:59Z', false],
  [{ seconds: 6 * 3600 }, '2030-01-01T09:01Z', true],
  [{ cron: '0 2 * * *', timeZone: 'America/New_York' }, '2030-01-01T07:59Z', false],
  [{ cron: '0 2 * * *', timeZone: 'America/New_York' }, '2030-01-01T08:01Z', true],
])('after a backup at 02:00 UTC, by %j and at %s, one is overdue: %s', (timetable, now, overdue) => {
  const backups = { timetable, last: Date.parse('2030-01-01T02:00Z') };
  expect(backupSigns({ backups, now: Date.parse(now) })).toHaveLength(Number(overdue));
});

describe("a cluster's file", () => {
  test('is read as people type it', async () => {
    const backups = `{schedule: ' 0  2 * * mon-fri', timeZone: europe/berlin, to: 'S3://Bucket//a/b/', recipients: [${RECIPIENT.toUpperCase()}], keep: {}}`;
    expect(
      await load(`backups: ${backups}\nschedules: {drift: 1H}\nnotify: [{url: {env: HOOK}, events: [Parked]}]`),
    ).toMatchObject({
      backups: { to: { bucket: 'bucket', prefix: 'a/b/' }, recipients: [RECIPIENT], keep: undefined },
      schedules: { backup: { cron: '0 2 * * MON-FRI', timeZone: 'Europe/Berlin' }, drift: { seconds: 3600 } },
      notify: [{ url: { env: 'HOOK' }, events: ['parked'] }],
    });
  });

  test.each([
    ...['0 2 1 * 1', '0 2 30 2 *', '61 * * * *', '* * * * * *', '0 2 L * *', '1s', 'daily'].map((when) => [
      `schedules: {drift: '${when}'}`,
      'is not a schedule',
    ]),
    [`backups: {to: 'gs://bucket', recipients: [${RECIPIENT}]}`, 'is not a folder or an S3 URL'],
    ['backups: {to: here, recipients: []}', 'No key could open'],
    [`backups: {to: here, recipients: [${RECIPIENT}], keep: {last: 0}}`, 'keep.last'],
    [`backups: {to: 's3://bucket', recipients: [${RECIPIENT}], s3: {accessKeyId: {env: A}}}`, 'go together'],
    ['backups: {to: here, recipients: [AGE-SECRET-KEY-1HUNTER2]}', 'This is not an age public key'],
    ['notify: [{url: "https://hooks.example.com/HUNTER2"}]', 'A secret cannot be in this file'],
  ])('with %s is refused, and repeats no secret', async (fields, words) => {
    const { message } = await load(fields).catch((error) => error);
    expect([message, /HUNTER2/i.test(message)]).toEqual([expect.stringContaining(words), false]);
  });
});

describe("a fleet's file", () => {
  for (const name of ['dev/b.yaml', 'dev/a.yaml', 'prod [1].yaml']) written(name, '');
  const fleetWith = (waves: string) =>
    written('fleet.yaml', `apiVersion: slipway/v1\nkind: Fleet\nname: all\nwaves: ${waves}\n`);

  test('gives the same however it was saved', () => {
    const clean = loadFleet(
      fleetWith(
        "[{name: dev, clusters: [dev/*.yaml], soak: 1h}, {name: prod, clusters: ['prod [1].yaml'], approve: true}]",
      ),
    );
    expect(clean.waves.map(({ files, ...wave }) => [files.map((file) => basename(file)), wave])).toEqual([
      [['a.yaml', 'b.yaml'], { name: 'dev', parallel: 1, soakSeconds: 3600, approve: false }],
      [['prod [1].yaml'], { name: 'prod', parallel: 1, soakSeconds: 0, approve: true }],
    ]);
    const waves =
      "- {name: dev, clusters: [./dev/*.yaml, dev/b.yaml], soak: 60m}\r\n- {name: prod, clusters: ['prod [1].yaml'], approve: Yes}";
    const path = written(
      'fleet.yaml',
      `\ufeff---\r\n---\r\napiVersion: slipway/v1\r\nkind: fleet \r\nname: all\r\nwaves:\r\n${waves}\r\n---\r\n`,
    );
    expect([isFleetFile(path), loadFleet(path)]).toEqual([true, clean]);
  });

  test.each([
    ['[]', 'has no wave'],
    ['[{name: a, clusters: [nowhere/*.yaml]}]', 'No file matches "nowhere/*.yaml"'],
    ['[{name: a, clusters: [dev/*.yaml]}, {name: b, clusters: [dev/a.yaml]}]', 'is in the wave a already'],
    ['[{name: a, clusters: [dev/a.yaml]}, {name: a, clusters: [dev/b.yaml]}]', 'two waves called a'],
    ['[{name: a, clusters: [dev/a.yaml], aprove: true}]', 'approve'],
  ])('with the waves %s is refused', (waves, words) => expect(() => loadFleet(fleetWith(waves))).toThrow(words));

  test('is refused by a command for one cluster', () =>
    expect(loadCluster(fleetWith('[]'))).rejects.toThrow('This is a fleet'));
});

test("a host's words stay text in Slack and Teams", () => {
  const alert = { cluster: 'a', title: 'is parked', cause: '<!channel> [x](y) &', next: 'Retry.' };
  expect(bodyFor({}, alert).text).toBe('Cluster a: is parked.\n&lt;!channel&gt; [x](y) &amp;\nRetry.');
  expect(bodyFor({ for: 'teams' }, alert).attachments[0].content.body[1].inlines).toEqual([
    { type: 'TextRun', text: alert.cause },
  ]);
});

test.each([
  [{ url: 'http://console.example.com' }, 'no https URL'],
  [{ oidcIssuer: 'http://id.example.com' }, 'no https URL'],
  [{ url: 'https://example.com/slipway' }, 'has a path'],
  [{ operators: undefined }, '--operators or --viewers'],
])('the console refuses sign-in with %j', (change, words) => {
  const flags = {
    url: 'https://example.com',
    oidcIssuer: 'https://id.example.com',
    oidcClientId: 'a',
    operators: ['b'],
  };
  expect(() => oidcOptionsOf({ ...flags, ...change }, {})).toThrow(words);
});
