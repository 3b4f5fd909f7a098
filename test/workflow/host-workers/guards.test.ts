// What the holder of one worker host's settings can do, on this file's own Temporal server, which lets it do anything.
import { Connection } from '@temporalio/client';
import { ApplicationFailure, CancelledFailure, defaultPayloadConverter as json } from '@temporalio/common';
import { randomUUID, X509Certificate } from 'node:crypto';
import { afterAll, expect, test, vi } from 'vitest';
import { createActivities } from '../../../activities/index.ts';
import { activityIdOf, callIdOf } from '../../../cluster/calls.ts';
import { KUBELET_CLIENT_CERTIFICATE } from '../../../cluster/paths.ts';
import { sealingCodec, sealingConverter } from '../../../workers/codec/codec.ts';
import { hostCodec, openReply, sealCall } from '../../../workers/codec/host-codec.ts';
import { openKeyring } from '../../../workers/codec/keyring.ts';
import { workflowBundle } from '../../../workers/operator/bundle.ts';
import { startExecutor } from '../../../workers/operator/executor.ts';
import { useServer } from '../../../workers/server/choose.ts';
import { Line } from '../../fakes/line.ts';
import { CLUSTER } from '../operator.ts';
import { addressOf, expectState, office, problemsOf, setting } from '../rig.ts';
import { build, keyOf, settingsOf, startLiar, startWorker, stops, surroundingsOver, viaWorker } from './fleet.ts';

const [namespace, workflowId] = ['default', `slipway/${CLUSTER}`];
const patiently = { timeout: 120_000, interval: 50 };
const placeOf = (activityId) => ({ type: 'activity', namespace, workflowId, activityId, isLocal: false });
const connection = Connection.lazy({ address: setting().operator.env.TEMPORAL_ADDRESS });
const service = connection.workflowService;
afterAll(() => connection.close());

const events = async () => (await office.latest().fetchHistory()).events;
const attributes = async (kind) => (await events()).flatMap((event) => event[`${kind}EventAttributes`] ?? []);

async function startRun(type, taskQueue, payloads = []) {
  await office
    .latest()
    .terminate()
    .catch(() => undefined);
  const request = { namespace, workflowId, requestId: randomUUID(), workflowType: { name: type } };
  const started = await service.startWorkflowExecution({
    ...request,
    taskQueue: { name: taskQueue },
    input: { payloads },
  });
  return started.runId;
}

/** Plays a workflow that schedules one activity, and says how that ended. `inputFor` gets the run's id. */
async function schedule(queue, name, activityId, inputFor) {
  const own = randomUUID();
  const runId = await startRun('apply', own);
  const { taskToken } = await connection.withDeadline(Date.now() + 60_000, () =>
    service.pollWorkflowTaskQueue({ namespace, taskQueue: { name: own } }),
  );
  const scheduleActivityTaskCommandAttributes = {
    activityId,
    activityType: { name },
    taskQueue: { name: queue },
    input: { payloads: await inputFor(runId) },
    startToCloseTimeout: { seconds: 600 },
    retryPolicy: { maximumAttempts: 1 },
  };
  const commands = [{ commandType: 1, scheduleActivityTaskCommandAttributes }];
  await service.respondWorkflowTaskCompleted({ namespace, taskToken, commands });
  return vi.waitUntil(async () => {
    if ((await attributes('activityTaskFailed')).length > 0) return 'refused';
    return (await attributes('activityTaskCompleted')).length > 0 && 'ran';
  }, patiently);
}

test('w1 reads only its own calls, gets nothing run elsewhere, and starts no operation', async () => {
  const { world, operator } = setting();
  const file = { hosts: ['cp1', 'cp2', 'w1'], entries: viaWorker('cp2', 'w1') };
  const [victim] = await Promise.all(['cp2', 'w1'].map((host) => startWorker(operator, host)));
  const { id } = expectState(await operator.apply(file), 'done');
  const [mine, theirs] = await Promise.all(['w1', 'cp2'].map((host) => settingsOf(operator, host)));
  const [key, keyring] = [keyOf(mine), await openKeyring(operator.env.SLIPWAY_HOME)];
  const codec = hostCodec(mine.address, key, build);
  const history = await events();
  const calls = await attributes('activityTaskScheduled');
  const { input } = history[0].workflowExecutionStartedEventAttributes;

  // Reading. The CAs went from cp1 to cp2 through this very history.
  expect(calls.map(({ activityType }) => activityType.name)).toContain('importAuthorities');
  const readable = new Map();
  const keep = (activityId, plain) =>
    plain.length > 0 && readable.set(activityId, [...(readable.get(activityId) ?? []), ...plain]);
  for (const { activityId, input } of calls)
    keep(activityId, await codec.decode(input.payloads, placeOf(activityId)).catch(() => []));
  for (const { scheduledEventId, result } of await attributes('activityTaskCompleted')) {
    const { activityId } = history[Number(scheduledEventId) - 1].activityTaskScheduledEventAttributes;
    keep(
      activityId,
      openReply(result.payloads, [key], placeOf(activityId)).filter((each) => json.fromPayload(each)),
    );
  }
  const own = calls.filter(({ taskQueue }) => taskQueue.name === mine.queue).map(({ activityId }) => activityId);
  expect(own.length).toBeGreaterThan(3);
  expect([...readable.keys()]).toEqual(own);
  const opened = [...readable.values()]
    .flat()
    .map(({ data }) => Buffer.from(data).toString())
    .join();
  expect(opened).toContain('BEGIN CERTIFICATE');
  expect(opened).not.toMatch(/PRIVATE KEY|slipway-envelope/);
  await expect(sealingCodec([key]).decode(input.payloads)).rejects.toThrow('altered');

  // Running an activity: on cp2's worker, and on cp1 through an executor of the operator.
  const overSsh = new Line(world);
  const executor = await startExecutor({
    server: await useServer(operator.env),
    identity: 'executor',
    log: () => undefined,
    taskQueue: 'executor',
    dataConverter: sealingConverter(keyring),
    bundle: await workflowBundle(),
    activities: { ...createActivities(surroundingsOver(overSsh)), checkNeeds: () => Promise.resolve([]) },
  });
  stops.push(() => executor.stop());
  victim.line.changes.length = 0;
  const idFor = (queue) => activityIdOf({ label: '0.1', name: 'release', operation: id, queue });
  const argsFor = (host, run) => [
    json.toPayload({ contact: { address: addressOf(host) }, operation: id, epoch: 1, issued: { run, at: Date.now() } }),
  ];
  const forgeries = {
    'its own key on the call of another': [
      theirs.queue,
      theirs.queue,
      (args, place) => sealCall(args, [key], place, build),
    ],
    'a reply of its own as a call to another': [theirs.queue, mine.queue, (args, place) => codec.encode(args, place)],
    'a reply of its own as a call over SSH': ['executor', mine.queue, (args, place) => codec.encode(args, place)],
    "its own key as the operator's": ['executor', undefined, (args, place) => sealingCodec([key]).encode(args, place)],
    'no seal, to a host worker': [theirs.queue, theirs.queue, (args) => args],
    'no seal, over SSH': ['executor', undefined, (args) => args],
  };
  const attempt = (to, named, sealed) =>
    schedule(to, 'release', idFor(named), (run) =>
      sealed(argsFor(to === 'executor' ? 'cp1' : 'cp2', run), placeOf(idFor(named))),
    );
  for (const [what, forgery] of Object.entries(forgeries)) expect(await attempt(...forgery), what).toBe('refused');
  const asReply = () => codec.encode([json.toPayload({})], placeOf(own[0]));
  expect(await schedule('executor', 'checkNeeds', own[0], asReply)).toBe('refused');
  for (const [to, queue] of [
    [theirs.queue, theirs.queue],
    ['executor', undefined],
  ]) {
    const copied = calls.find(
      ({ activityId }) => callIdOf(activityId).queue === queue && callIdOf(activityId).name === 'saveRecord',
    );
    for (const name of ['saveRecord', 'reset']) {
      expect(await schedule(to, name, copied.activityId, () => copied.input.payloads), `a copy as ${name}`).toBe(
        'refused',
      );
    }
  }
  expect([victim.line.changes, overSsh.changes]).toEqual([[], []]);

  // Starting an operation.
  const trail = async () => (await operator.open(file)).history();
  const recorded = await trail();
  const place = { type: 'workflow', namespace, workflowId };
  const wipe = [
    json.toPayload({
      ...json.fromPayload((await sealingCodec(keyring).decode(input.payloads))[0]),
      kind: 'reset',
      hosts: file.hosts.map(addressOf),
    }),
  ];
  for (const payloads of [
    wipe,
    await sealingCodec([key]).encode(wipe, place),
    await codec.encode(wipe, placeOf(own[0])),
  ]) {
    await startRun('reset', 'executor', payloads);
    await vi.waitUntil(async () => (await attributes('workflowTaskFailed')).length > 0, patiently);
    expect(await attributes('activityTaskScheduled')).toEqual([]);
  }
  for (const [type, why] of [
    ['apply', 'since this one was planned'],
    ['reset', 'was started as reset'],
  ]) {
    await startRun(type, 'executor', input.payloads);
    const { failure } = await vi.waitUntil(async () => (await attributes('workflowExecutionFailed'))[0], patiently);
    const { problems } = json.fromPayload(
      (await sealingCodec(keyring).decode(failure.applicationFailureInfo.details.payloads))[0],
    );
    expect(problems[0].reason).toContain(why);
  }
  expect([victim.line.changes, overSsh.changes]).toEqual([[], []]);

  expect(recorded).toHaveLength(1);
  expect(await trail()).toEqual(recorded);

  // The same attempts do succeed with the operator's key, so it was the seal that stopped them.
  const genuine = (args, at) => sealingCodec(keyring).encode(args, at);
  expect([await attempt(theirs.queue, theirs.queue, genuine), await attempt('executor', undefined, genuine)]).toEqual([
    'ran',
    'ran',
  ]);
  expect(Math.min(victim.line.changes.length, overSsh.changes.length)).toBeGreaterThan(0);
});

test('a host that lies gets neither the CAs nor the name of another, and can only park itself', async () => {
  const { world, operator } = setting();
  const file = { hosts: ['cp1', 'w1'], entries: viaWorker('w1') };
  const elsewhere = [{ name: 'Fenced', host: addressOf('cp1'), reason: 'Taken over.', remedy: 'Give up.' }];
  const posingAs = (fields) => (reply) => {
    for (const part of [reply.value.node, reply.value.member]) Object.assign(part, fields);
    return reply;
  };
  let lie = posingAs({ name: 'cp1' });
  const asked = [];
  await startLiar(operator, 'w1', (honest) => ({
    preflight: async (...args) => lie(await honest.preflight(...args)),
    requestAuthorities: (...args) => (asked.push('for the CAs'), honest.requestAuthorities(...args)),
  }));
  const parked = (progress) => problemsOf(expectState(progress, 'parked')).map(({ name, host }) => `${name} ${host}`);
  expect(parked(await operator.apply(file))).toEqual([`DuplicateName ${addressOf('w1')}`]);

  const lies = [
    ['Fenced', () => Promise.reject(ApplicationFailure.nonRetryable('', 'held', elsewhere))],
    ['HostWorker', () => Promise.reject(new CancelledFailure('Cancelled.'))],
    ['HostWorker', () => ({ changed: 7 })],
  ];
  for (const [name, each] of lies) {
    lie = each;
    expect(parked(await operator.steer('retry'))).toEqual([`${name} ${addressOf('w1')}`]);
  }

  // One `retry` is obeyed once, however often it is sent.
  const steps = async () => (await attributes('activityTaskScheduled')).length;
  const [before, [{ input }]] = [await steps(), await attributes('workflowExecutionSignaled')];
  const request = { namespace, workflowExecution: { workflowId }, requestId: randomUUID(), signalName: 'steer', input };
  await service.signalWorkflowExecution(request);
  expectState(await operator.follow(), 'parked');
  expect(await steps()).toBe(before);

  lie = posingAs({ role: 'control-plane', address: addressOf('cp1'), queue: undefined });
  expectState(await operator.steer('retry'), 'done');
  const pem = (await new Line(world).host({ address: addressOf('w1') }).read([KUBELET_CLIENT_CERTIFICATE])).get(
    KUBELET_CLIENT_CERTIFICATE,
  );
  expect(new X509Certificate(pem.content).subject).toContain('CN=system:node:w1');
  expect(asked).toEqual([]);
});
