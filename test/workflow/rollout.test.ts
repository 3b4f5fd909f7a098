// The rollout policy, and steering an operation.
import { afterAll, describe, expect, test, vi } from 'vitest';
import {
  addressOf,
  at,
  expectNoWork,
  expectState,
  NEW,
  nodesIn,
  OLD,
  parkedIn,
  problemsOf,
  refusalOf,
  running,
} from './rig.ts';
import { newWorld, openOffice } from './operator.ts';

const WORKERS = ['w1', 'w2', 'w3', 'w4'];
const file = { hosts: ['cp1', ...WORKERS] };
const hooks = { before: 'before $SLIPWAY_NODE', after: 'after $SLIPWAY_NODE' };
const MINUTE = 60_000;

/** The file with a new kubelet flag for each worker, so that each must restart. */
function edited(rollout = {}, { entries = {}, pools = undefined } = {}) {
  const flagged = WORKERS.map((host) => [host, { kubeletArgs: { v: '2' }, ...entries[host] }]);
  return { ...file, entries: Object.fromEntries(flagged), cluster: { rollout, pools } };
}

const restarted = (world) => world.restarts.map((restart) => restart.replace(' kubelet', ''));

/** One hour from this time on, as a clock in India shows it. */
function windowFrom(time) {
  const timeZone = 'Asia/Kolkata';
  const clock = (when) => new Date(when).toLocaleTimeString('en-GB', { timeZone, timeStyle: 'short' });
  return { from: clock(time), to: clock(time + 60 * MINUTE), timeZone };
}

// A window opens on the minute. This operation waits for one on a server of its own, while the other tests run.
const annex = await openOffice();
afterAll(() => annex.close());
const windowed = (async () => {
  const operator = annex.operator(newWorld());
  await operator.apply({ hosts: ['cp1'] });
  const opensAt = Math.ceil((Date.now() + 10_000) / MINUTE) * MINUTE;
  const later = { hosts: ['cp1'], kubelet: { maxPods: 50 }, cluster: { rollout: { windows: [windowFrom(opensAt)] } } };
  return { opensAt, progress: await operator.apply(later, { waitForWindow: true }) };
})();

test('changes reach workers without a pool first, then the pools in their order', async () => {
  const { world, operator } = await running(file);
  const entries = { w1: { pool: 'late' }, w2: { pool: 'early' }, w4: { pool: 'early' } };
  expectState(
    await operator.apply(edited({}, { entries, pools: { late: { order: 2 }, early: { order: 1 } } })),
    'done',
  );
  expect(restarted(world)).toEqual(['w3', 'w2', 'w4', 'w1']);
});

test('--limit takes a pool', async () => {
  const { world, operator } = await running(file);
  const pooled = edited({}, { entries: { w2: { pool: 'gpu' }, w4: { pool: 'gpu' } }, pools: { gpu: {} } });
  expectState(await operator.apply(pooled, { limit: ['gpu'] }), 'done');
  expect(restarted(world)).toEqual(['w2', 'w4']);
});

test.each([
  [3, 3],
  ['70%', 2],
  ['10%', 1],
])('with maxUnavailable %s, %i of four hosts change at once', async (maxUnavailable, expected) => {
  const { world, operator } = await running(file);
  const scripts = () => world.events.filter(({ did }) => did === 'script').map(({ what }) => what);
  // No host finishes until as many as are allowed have begun.
  operator.line.before = ({ args }) =>
    args[0] === hooks.after && vi.waitUntil(() => scripts().length >= expected, { timeout: MINUTE });
  expectState(await operator.apply(edited({ maxUnavailable, hooks })), 'done');
  let busy = 0;
  expect(Math.max(...scripts().map((script) => (busy += script.startsWith('before') ? 1 : -1)))).toBe(expected);
  expect(restarted(world).sort()).toEqual(WORKERS);
});

test("a pool's canary waits for approval", async () => {
  const { world, operator } = await running(file);
  const entries = { w2: { pool: 'gpu' }, w3: { pool: 'gpu' }, w4: { pool: 'gpu' } };
  const progress = await operator.apply(edited({}, { entries, pools: { gpu: { rollout: { canary: 1 } } } }));
  expect(expectState(progress, 'waiting').waiting).toMatchObject({
    for: 'approval',
    reason: expect.stringContaining('(w2)'),
  });
  expect(restarted(world)).toEqual(['w1', 'w2']);
  expectState(await operator.steer('approve'), 'done');
  expect(restarted(world)).toEqual(WORKERS);
});

describe('when hosts go silent after the plan', () => {
  async function parkedRollout(maxFailures) {
    const { world, operator } = await running(file);
    operator.line.after = () => ['w1', 'w3'].forEach((host) => world.machine(host).powerOff());
    const progress = expectState(await operator.apply(edited({ maxFailures })), 'parked');
    operator.line.after = () => undefined;
    return { world, operator, parked: parkedIn(progress).map((step) => step.split(' ')[0]) };
  }

  test('the first stops the rollout; a skip goes on without it, and says so', async () => {
    const { world, operator, parked } = await parkedRollout(0);
    expect([parked, restarted(world)]).toEqual([['w1'], []]);
    expectState(await operator.steer('skip', 'w1'), 'parked');
    const { left } = expectState(await operator.steer('skip', addressOf('w3')), 'incomplete');
    expect(restarted(world)).toEqual(['w2', 'w4']);
    expect(left).toEqual(expect.arrayContaining(['Finished: w2, w4.', 'Skipped: w1, w3.']));
  });

  test('maxFailures 1 lets it pass one but not two, and a retry takes one host or all', async () => {
    const { world, operator, parked } = await parkedRollout(1);
    expect([parked, restarted(world)]).toEqual([['w1', 'w3'], ['w2']]);
    for (const host of parked) world.machine(host).reboot();
    world.events = [];
    expect(parkedIn(await operator.steer('retry', 'w3'))).toEqual([expect.stringMatching(/^w1 /)]);
    expect(restarted(world)).toEqual(['w3', 'w4']);
    expectState(await operator.steer('retry'), 'done');
    await expectNoWork(operator, edited());
  });
});

test('hooks run around the drain, and a node is given back only once its after hook passes', async () => {
  const { world, operator } = await running(file);
  const rollout = { hooks: { ...hooks, after: { run: hooks.after, timeout: '1s' } } };
  world.failingScripts.add('after w1');
  const progress = expectState(await operator.apply({ ...file, version: NEW, cluster: { rollout } }), 'parked');
  expect(problemsOf(progress)).toMatchObject([{ name: 'Hook', output: ['after w1: not yet'] }]);
  expect(nodesIn(world)).toEqual([`cp1 ${NEW}`, ...at(OLD, ['w2', 'w3', 'w4'])]);

  world.failingScripts.clear();
  expectState(await operator.steer('retry'), 'done');
  const events = world.events.filter(({ host }) => host === 'w2').map(({ did, what }) => what ?? did);
  expect(events).toEqual(['before w2', 'cordon', 'kubelet', 'after w2', 'uncordon']);
});

describe('in the middle of an upgrade', () => {
  const upgraded = { ...file, version: NEW };

  /** Sends the command while w2 is cordoned and its kubelet is about to restart. */
  async function steered(command) {
    const { world, operator } = await running(file);
    operator.line.before = ({ host, call }) => host === 'w2' && call === 'fenced.service' && operator.signal(command);
    return { world, operator, progress: await operator.apply(upgraded) };
  }

  function expectStoppedAfterW2(world, { left }) {
    expect(nodesIn(world)).toEqual([...at(NEW, ['cp1', 'w1', 'w2']), ...at(OLD, ['w3', 'w4'])]);
    expect(left).toEqual(['Finished: cp1, w1, w2.', 'Not finished: w3, w4.']);
  }

  test('a pause lets the host finish and says what is left, and resume does the rest', async () => {
    const { world, operator, progress } = await steered('pause');
    expect(expectState(progress, 'waiting').waiting.for).toBe('resume');
    expectStoppedAfterW2(world, progress);
    expectState(await operator.steer('resume'), 'done');
    expect(nodesIn(world)).toEqual(at(NEW, file.hosts));
  });

  test('a cancel lets the host finish and says what is left, and the next apply does the rest', async () => {
    const { world, operator, progress } = await steered('cancel');
    expectStoppedAfterW2(world, expectState(progress, 'cancelled'));
    expectState(await operator.apply(upgraded), 'done');
    expect(world.drains).toEqual(file.hosts);
  });

  test('a cancel past the point of no return says where the snapshot is', async () => {
    const { world, operator } = await running(file);
    operator.line.before = ({ args }) =>
      JSON.stringify(args).includes('previous/kube-apiserver') && operator.signal('cancel');
    const { left } = expectState(await operator.apply(upgraded), 'cancelled');
    const [, path] = /snapshot from before is (\S+) on /.exec(left.join(' '));
    expect(left[0]).toContain('past the point of no return');
    expect(world.machine('cp1').disk.file(path)).toBeDefined();
  });
});

test('a held host is not touched, but still counts for skew', async () => {
  const hosts = ['cp1', 'w1'];
  const { world, operator } = await running({ hosts, version: '1.31.4' });
  const held = { hosts, entries: { w1: { hold: 'disk swap' } } };
  expectState(await operator.apply({ ...held, version: '1.32.3' }), 'done');
  expect(operator.line.changes.filter(({ host }) => host === 'w1')).toEqual([]);
  expect(nodesIn(world)).toEqual(['cp1 1.32.3', 'w1 1.31.4']);
  const problems = await refusalOf(operator, () => operator.apply({ ...held, version: '1.35.5' }));
  expect(problems).toMatchObject([{ reason: expect.stringContaining('w1') }]);
});

test('a closed window holds every restart back, and says when it opens', async () => {
  const { world, operator } = await running(file);
  const opensAt = Math.ceil(Date.now() / MINUTE) * MINUTE + 6 * 60 * MINUTE;
  const progress = expectState(await operator.apply(edited({ windows: [windowFrom(opensAt)] })), 'waiting');
  expect(progress.waiting).toMatchObject({ for: 'window', until: opensAt });
  expect(world.restarts).toEqual([]);
});

test('when the window opens, the operation goes on by itself', async () => {
  const { opensAt, progress } = await windowed;
  const restart = expectState(progress, 'done').steps.find(({ phase }) => phase === 'kubelet-start');
  expect(restart.changed).toContain('kubelet.service');
  expect(restart.startedAt).toBeGreaterThanOrEqual(opensAt);
});
