import { defaultPayloadConverter as json } from '@temporalio/common';
import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { admission } from '../../../activities/runtime/admission.ts';
import { activityIdOf, callIdOf, hostQueue } from '../../../cluster/calls.ts';
import { sealingCodec } from '../../../workers/codec/codec.ts';
import { hostCodec, hostKey, sealCall } from '../../../workers/codec/host-codec.ts';

const newKey = (id) => ({ id, secret: randomBytes(32) });
const [key, newer] = [newKey('old'), newKey('new')];
const [mine, theirs] = [hostQueue('prod', '192.0.2.1', 1), hostQueue('prod', '192.0.2.2', 1)];
const id = { label: '3.7', name: 'stage', operation: 'op', queue: mine };
const workflow = { type: 'workflow', namespace: 'default', workflowId: 'slipway/prod' };
const callOf = (more = {}) => ({ ...workflow, type: 'activity', activityId: activityIdOf({ ...id, ...more }) });
const payloads = (...values) => values.map((value) => json.toPayload(value));
const values = (some) => some.map((payload) => json.fromPayload(payload));

const operator = sealingCodec([key]);
const host = hostCodec('192.0.2.1', hostKey(key, mine), 'build');
const call = (some, keys = [key], build = 'build') =>
  sealCall(
    some,
    keys.map((each) => hostKey(each, mine)),
    callOf(),
    build,
  );
const OTHER_CALLS = [{ label: '3.8' }, { name: 'reset' }, { operation: 'later' }, { queue: theirs }];

test('any arguments reach the host, and any reply the operator', async () => {
  const trip = fc.asyncProperty(fc.array(fc.jsonValue()), async (sent) => {
    const plain = values(payloads(...sent));
    expect(values(await host.decode(call(payloads(...sent)), callOf()))).toEqual(plain);
    expect(values(await operator.decode(await host.encode(payloads(...sent), callOf()), callOf()))).toEqual(plain);
  });
  await fc.assert(trip, { seed: 4, numRuns: 50 });
});

test('keys differ by cluster, address and generation, and from the key they come from', () => {
  const queues = [mine, theirs, hostQueue('test', '192.0.2.1', 1), hostQueue('prod', '192.0.2.1', 2)];
  const secrets = [key, hostKey(newer, mine), ...queues.map((queue) => hostKey(key, queue))];
  expect(new Set(secrets.map(({ secret }) => secret.toString('hex'))).size).toBe(6);
});

test('a call opens for no other call, in no other order, and not as a reply', async () => {
  const [first, second] = call(payloads('a', 'b'));
  for (const other of OTHER_CALLS) await expect(host.decode([first, second], callOf(other))).rejects.toThrow(/sealed/);
  for (const some of [[second, first], [first]]) await expect(host.decode(some, callOf())).rejects.toThrow(/sealed/);
  expect(values(await operator.decode([first, second], callOf()))).toEqual([null, null]);
});

test("a host's reply counts for its own call only, and never as a call, an input, a signal or a memo", async () => {
  const reply = await host.encode(payloads('yes'), callOf());
  for (const other of OTHER_CALLS) expect(values(await operator.decode(reply, callOf(other)))).toEqual([null]);
  const forged = await host.encode(payloads('yes'), callOf({ queue: theirs }));
  expect(values(await operator.decode(forged, callOf({ queue: theirs })))).toEqual([null]);
  for (const place of [workflow, undefined, callOf({ queue: undefined })]) {
    await expect(operator.decode(reply, place)).rejects.toThrow('not sealed');
  }
  await expect(host.decode(reply, callOf())).rejects.toThrow(/sealed/);
});

test("the operator's own payloads cannot be moved to another workflow or call", async () => {
  const overSsh = callOf({ queue: undefined });
  const [input, reply] = [await operator.encode(payloads(1), workflow), await operator.encode(payloads(2), overSsh)];
  expect(values([...(await operator.decode(input, workflow)), ...(await operator.decode(reply, overSsh))])).toEqual([
    1, 2,
  ]);
  await expect(operator.decode(input, { ...workflow, workflowId: 'slipway/test' })).rejects.toThrow('copied');
  await expect(operator.decode(reply, workflow)).rejects.toThrow('copied');
  await expect(operator.decode(reply, callOf({ queue: undefined, operation: 'later' }))).rejects.toThrow('copied');
});

test('a host outlives a rotation, until the key that it came from is dropped', async () => {
  const reply = await host.encode(payloads('yes'), callOf());
  expect(values(await host.decode(call(payloads('a'), [newer, key]), callOf()))).toEqual(['a']);
  expect(values(await sealingCodec([newer, key]).decode(reply, callOf()))).toEqual(['yes']);
  await expect(host.decode(call(payloads('a'), [newer]), callOf())).rejects.toThrow(/sealed/);
  expect(values(await sealingCodec([newer]).decode(reply, callOf()))).toEqual([null]);
});

test('a call is admitted once, while it is fresh, as the activity and in the run and on the worker that it names', () => {
  const task = (more = {}, fields = {}) => ({
    activityId: activityIdOf({ ...id, ...more }),
    activityType: 'stage',
    workflowExecution: { workflowId: 'slipway/prod', runId: 'run' },
    currentAttemptScheduledTimestampMs: 1000,
    ...fields,
  });
  const issued = (at = 1000, run = 'run') => ({ issued: { run, at } });
  const admits = admission(mine);
  expect(callIdOf(task().activityId)).toEqual(id);
  expect(admission(undefined)(task(), issued())).toBe(false);
  expect(admits(task({ name: 'reset' }), issued())).toBe(false);
  expect(admits(task(), issued(1000, 'earlier'))).toBe(false);
  expect(admits(task({}, { currentAttemptScheduledTimestampMs: 62_000 }), issued())).toBe(false);
  for (const nothing of [undefined, null, {}]) expect(admits(task(), nothing)).toBe(false);
  expect([admits(task(), issued()), admits(task(), issued())]).toEqual([true, false]);
  // An hour on, the first is forgotten, and still turned away.
  expect([admits(task({ label: '4.8' }), issued(3_600_000)), admits(task(), issued())]).toEqual([true, false]);
});
