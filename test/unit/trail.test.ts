// The trail's chain, its copies and their merging, through the real activities on fake hosts.
import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { reader } from '../../activities/runtime/run.ts';
import { hashed, merged, readSheet, sealedText } from '../../audit/chain.ts';
import { pack } from '../../audit/copy.ts';
import { lastBackupOf, Trail, writeIssue } from '../../audit/history.ts';
import { recordsOf } from '../../audit/reports.ts';
import { verifyExport } from '../../audit/verify.ts';
import { trailFolder } from '../../cluster/paths.ts';
import { Line } from '../fakes/line.ts';
import { World } from '../fakes/world.ts';

const FOLDER = trailFolder('prod');
const CURRENT = `${FOLDER}/trail.jsonl`;
const SEEDED = { seed: 20, numRuns: 60 };
const actor = { name: 'ada', source: 'local-user', claimed: true };
const asked = (reason, kind = 'kubeconfig') => ({ kind, actor, reason, release: '1', summary: [], details: {} });
/** Two of these fill a part. */
const bulk = () => randomBytes(100_000).toString('base64');

function site(size = 3) {
  const world = new World();
  const machines = Array.from({ length: size }, (_, index) => world.add(`cp${index}`));
  const hosts = machines.map(({ address }) => ({ address, role: 'control-plane' }));
  const read = reader({ host: new Line(world).host, cache: '', pollMs: 1 });
  const reach = { cluster: { name: 'prod', hosts }, read };
  const trail = (some = hosts) => Trail.of({ ...reach, cluster: { name: 'prod', hosts: some } });
  return {
    machines,
    hosts,
    reach,
    trail,
    write: (reason, to = hosts, kind?) => writeIssue(reach, to, asked(reason, kind)),
    reasons: async (some?) =>
      (await trail(some))
        .records()
        .map(({ reason }) => reason)
        .reverse(),
    states: async () => (await trail()).verify().copies.map(({ state }) => state),
  };
}

async function written(reasons: string[], size = 3) {
  const made = site(size);
  for (const reason of reasons) await made.write(reason);
  return made;
}

const linesOf = (text: string) => text.trimEnd().split('\n');
const TAMPERINGS = {
  edited: (lines, at) => lines.with(at, lines[at].replace('"name":"ada"', '"name":"eve"')),
  'edited and hashed again': (lines, at) => {
    const { hash, ...entry } = JSON.parse(lines[at].replace('"name":"ada"', '"name":"eve"'));
    return lines.with(at, JSON.stringify(hashed(entry)));
  },
  removed: (lines, at) => lines.toSpliced(at, 1),
  'cut off with all after it': (lines, at) => lines.slice(0, at),
  repeated: (lines, at) => lines.toSpliced(at, 0, lines[at]),
  moved: (lines, at) => lines.with(at, lines[(at + 1) % 3]).with((at + 1) % 3, lines[at]),
};

describe.each(Object.entries(TAMPERINGS))('a record that is %s', (_, tamper) => {
  test.each([0, 1, 2])('at place %i of 3 fails the check of a lone host, and of an export', async (at) => {
    const { machines, trail } = await written(['a', 'b', 'c'], 1);
    const before = await trail();
    expect(before.verify()).toMatchObject({ ok: true, entries: 3 });
    expect(verifyExport('x', before.export())).toMatchObject({ ok: true, heads: before.verify().heads });

    expect(verifyExport('x', tamper(linesOf(before.export()), at).join('\n')).ok).toBe(false);
    machines[0].disk.write(CURRENT, tamper(linesOf(machines[0].disk.text(CURRENT)), at).join('\n'));
    const after = await trail();
    expect(after.verify()).toMatchObject({ ok: false, problems: [{ host: machines[0].address }] });
    expect(verifyExport('x', after.export()).ok).toBe(false);
  });

  test('on one host of three is still shown, is healed by the next write, and stays reported', async () => {
    const { machines, hosts, write, reasons, states } = await written(['a', 'b', 'c']);
    const { disk } = machines[1];
    const altered = tamper(linesOf(disk.text(CURRENT)), 1).join('\n');
    disk.write(CURRENT, altered);
    expect(await reasons()).toEqual(expect.arrayContaining(['a', 'b', 'c']));
    await write('d');
    for (const host of hosts) expect(await reasons([host])).toEqual(['a', 'b', 'c', 'd']);
    expect(await states()).toEqual(['whole', 'damaged', 'whole']);
    const kept = `${FOLDER}/${disk.list(FOLDER).find((name) => name.startsWith('damaged-'))}`;
    expect(disk.text(kept)).toBe(altered);
    disk.remove(kept);
    expect(await states()).toEqual(['whole', 'whole', 'whole']);
  });
});

test('changing any one character of an export fails the check', async () => {
  const text = (await (await written(['a', 'b', 'c'], 1)).trail()).export();
  const anywhere = fc.property(fc.nat(text.length - 2), fc.constantFrom(...'02af"x'), (at, other) => {
    fc.pre(text[at] !== other);
    expect(verifyExport('x', text.slice(0, at) + other + text.slice(at + 1)).ok).toBe(false);
  });
  fc.assert(anywhere, { ...SEEDED, numRuns: 1000 });
});

test('sealing again hides no removal but that of the end, which a kept head shows', async () => {
  const trail = await (await written(['a', 'b', 'c'], 1)).trail();
  const { entries } = readSheet(trail.export());
  expect(verifyExport('x', sealedText(entries.slice(1))).ok).toBe(false);
  expect(verifyExport('x', sealedText(entries.toSpliced(1, 1))).ok).toBe(false);
  const cut = sealedText(entries.slice(0, 2));
  expect(verifyExport('x', cut).ok).toBe(true);
  expect(verifyExport('x', cut, trail.verify().heads).problems).toMatchObject([{ name: 'TrailRewritten' }]);
  expect(verifyExport('x', trail.export(), [entries[1].hash]).ok).toBe(true);
});

test('the last record, edited on one host and sealed again, conflicts with the other copies', async () => {
  const { machines, trail } = await written(['a', 'b', 'c']);
  const { disk } = machines[0];
  const lines = TAMPERINGS['edited and hashed again'](linesOf(disk.text(CURRENT)), 2);
  disk.write(CURRENT, sealedText(lines.slice(0, 3).map((line) => JSON.parse(line))));
  expect((await trail()).verify().problems).toMatchObject([{ evidence: [expect.stringContaining('is both')] }]);
  expect(verifyExport('x', (await trail()).export()).ok).toBe(false);
});

test('an export passes with other line ends, a byte order mark, blank lines and its keys in another order', async () => {
  const lines = linesOf((await (await written(['é\n"', 'b'], 1)).trail()).export());
  const turned = lines.map((line) => JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(line)).reverse())));
  expect(verifyExport('x', `\ufeff${turned.join(' \r\n\r\n')}`)).toMatchObject({ ok: true, entries: 2 });
  expect(verifyExport('x', '').ok).toBe(false);
});

test("a backup of an earlier upgrade's snapshot does not count as the last backup", async () => {
  const { reach, hosts } = site(1);
  await writeIssue(reach, hosts, { ...asked('old', 'backup'), details: { beforeUpgradeTo: '1.34.3' } });
  expect(await lastBackupOf(reach)).toBeUndefined();
});

test('a filtered export passes as a selection, and says so', async () => {
  const { write, trail, hosts } = await written(['a']);
  await write('b', hosts, 'backup');
  expect(verifyExport('x', (await trail()).export({ kinds: ['backup'] }))).toMatchObject({
    ok: true,
    entries: 1,
    warnings: [{ name: 'TrailSelection' }],
  });
});

test('whatever the writers, outages and wipes, a write to all leaves every host with every surviving record', async () => {
  const some = fc.subarray([0, 1, 2], { minLength: 1 });
  const round = fc.record({ writers: fc.array(some, { maxLength: 3 }), wipe: fc.option(fc.nat(2), { freq: 2 }) });
  const property = fc.asyncProperty(fc.array(round, { maxLength: 6 }), async (rounds) => {
    const { machines, hosts, write, reasons, trail } = site();
    let expected = [];
    for (const [index, { writers, wipe }] of rounds.entries()) {
      const names = writers.map((_, writer) => `${index}.${writer}`);
      await Promise.all(
        writers.map((to, writer) =>
          write(
            names[writer],
            to.map((at) => hosts[at]),
          ),
        ),
      );
      expect((await reasons()).sort()).toEqual([...expected, ...names].sort());
      if (wipe !== null) machines[wipe].disk.remove(FOLDER);
      expected = await reasons();
      expect((await trail()).verify().problems).toEqual([]);
    }
    await write('last');
    for (const host of hosts) expect(await reasons([host])).toEqual([...expected, 'last']);
    expect((await trail()).verify().heads).toHaveLength(1);
  });
  await fc.assert(property, SEEDED);
});

test('merging gives one order, parents first, whatever the clocks and the order of the copies', () => {
  const shapes = fc.array(fc.record({ at: fc.nat(5), parents: fc.array(fc.nat(), { maxLength: 3 }) }), {
    maxLength: 20,
  });
  const property = fc.property(shapes, fc.nat(20), (shape, cut) => {
    const entries = [];
    for (const [id, { at, parents }] of shape.entries()) {
      const earlier = id === 0 ? [] : parents.map((parent) => entries[parent % id].hash);
      entries.push(hashed({ format: 1, id: `${id}`, at, parents: earlier, report: { state: 'done' } }));
    }
    const order = merged(entries).map(({ hash }) => hash);
    expect(order).toHaveLength(entries.length);
    expect(merged(entries.slice(cut).reverse(), entries).map(({ hash }) => hash)).toEqual(order);
    for (const { hash, parents } of entries) {
      for (const parent of parents) expect(order.indexOf(parent)).toBeLessThan(order.indexOf(hash));
    }
  });
  fc.assert(property, SEEDED);
});

test('a host that missed a write is behind, one that is off is named, and neither fails the check', async () => {
  const { machines, hosts, write, trail, states } = await written(['a']);
  await write('b', hosts.slice(0, 1));
  machines[2].up = false;
  expect(await states()).toEqual(['whole', 'behind', 'unreachable']);
  expect((await trail()).verify()).toMatchObject({ ok: true, warnings: [{ host: hosts[2].address }] });
});

test('with every holder off, nothing can be recorded, and the history is unknown rather than empty', async () => {
  const { machines, hosts, write, trail } = site();
  await write('a', hosts.slice(0, 2));
  machines[0].up = machines[1].up = false;
  await expect(trail()).rejects.toThrow('No control-plane host that holds the audit trail answers');
  await expect(write('b', hosts.slice(0, 2))).rejects.toThrow('could add this kubeconfig');
});

describe('a long trail', () => {
  const reasonsOf = () => Array.from({ length: 12 }, bulk);

  test('is kept in parts, reaches a new host in several parcels, and still tells the last backup', async () => {
    const { machines, hosts, reach, write, reasons, states, trail } = site();
    const all = ['backup', ...reasonsOf()];
    for (const reason of all) await write(reason, hosts.slice(0, 2), reason === 'backup' ? reason : undefined);
    await Promise.all([write('x'), write('x')]);
    expect(await reasons([hosts[2]])).toEqual([...all, 'x', 'x']);
    expect(await states()).toEqual(['whole', 'whole', 'whole']);
    expect(machines[0].disk.list(FOLDER).length).toBeGreaterThan(5);
    expect(await lastBackupOf(reach)).toBe((await trail()).records().at(-1).startedAt);
  });

  test.each(['part-000001.jsonl', 'part-000002.jsonl', 'trail.jsonl'])('fails the check without %s', async (name) => {
    const { machines, states } = await written(reasonsOf().slice(0, 5), 1);
    expect(machines[0].disk.remove(`${FOLDER}/${name}`)).toBe(true);
    expect(await states()).toEqual(['damaged']);
  });

  test('moves to fresh hosts through an export, however often it is imported', async () => {
    const old = await (await written(reasonsOf(), 1)).trail();
    const { hosts, reach, trail } = site(2);
    for (let round = 0; round < 2; round++)
      for (const host of hosts) await reach.read(host, 'takeTrail', reach.cluster.name, pack(old.export()));
    const { ok, heads, copies } = (await trail()).verify();
    expect({ ok, heads, copies }).toMatchObject({
      ok: true,
      heads: old.verify().heads,
      copies: [{ entries: 12 }, { entries: 12 }],
    });
  });
});

test('an entry of a later release is kept and checked, and a report that was written twice counts once', () => {
  let number = 0;
  const entry = (id, report, format = 1) => hashed({ format, id, number: ++number, at: 1, parents: [], report });
  const happenings = [{ type: 'steered', index: 0, at: 1, command: 'approve', hosts: [] }];
  const report = { asked: { ...asked('a', 'apply'), startedAt: 1 }, state: 'running', happenings };
  const entries = [
    entry('ours', report),
    entry('ours', { ...report, state: 'done' }),
    entry('later', { new: true }, 2),
  ];
  expect(verifyExport('x', sealedText(entries)).ok).toBe(true);
  expect(recordsOf(entries)).toMatchObject({ records: [{ outcome: 'done', commands: [{}] }], unread: ['later'] });
});
