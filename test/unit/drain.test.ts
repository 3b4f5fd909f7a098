import fc from 'fast-check';
import { expect, test } from 'vitest';
import { drained, type DrainPod, inTheWay, mayDrain, mustLeave } from '../../cluster/gates/drain.ts';
import type { DrainPolicy } from '../../cluster/spec.ts';
import { rollout } from '../../config/rollout.ts';

const seeded = { seed: 1 };
const strict: DrainPolicy = { timeoutSeconds: 60, emptyDir: 'refuse', barePods: 'refuse', daemonSets: 'refuse' };
const lenient: DrainPolicy = { timeoutSeconds: 60, emptyDir: 'delete', barePods: 'delete', daemonSets: 'ignore' };

function pod(name: string, traits: Partial<DrainPod> = {}): DrainPod {
  const plain = { emptyDir: false, finished: false, terminating: false, finalizers: [] };
  return { namespace: 'apps', name, uid: `uid-${name}`, owner: 'controller', ...plain, ...traits };
}

const traits = fc.record({
  owner: fc.constantFrom<DrainPod['owner']>('kubelet', 'daemon-set', 'controller', 'none'),
  emptyDir: fc.boolean(),
  finished: fc.boolean(),
  terminating: fc.boolean(),
});
const pods = fc.array(traits).map((all) => all.map((one, index) => pod(`pod-${index}-x`, one)));

test.each<[string, Partial<DrainPod>, string | undefined, boolean]>([
  ['a replica', {}, undefined, true],
  ['a replica with an emptyDir', { emptyDir: true }, 'emptyDir', true],
  ['a bare pod', { owner: 'none' }, 'barePods', true],
  ["a DaemonSet's pod with an emptyDir", { owner: 'daemon-set', emptyDir: true }, 'daemonSets', false],
  ["a DaemonSet's finished pod", { owner: 'daemon-set', finished: true }, undefined, true],
  ['a mirror pod with an emptyDir', { owner: 'kubelet', emptyDir: true }, undefined, false],
  ['a finished bare pod with an emptyDir', { owner: 'none', emptyDir: true, finished: true }, undefined, true],
  ['a bare pod that is ending', { owner: 'none', terminating: true }, undefined, true],
])('%s is judged by its own setting alone', (_what, given, setting, leaves) => {
  const verdict = mayDrain('n1', [pod('p', given)], strict);
  const named = verdict.verdict === 'refuse' ? verdict.remedy.match(/(?<=rollout\.drain\.)\w+/g) : [];
  expect(named).toEqual(setting ? [setting] : []);
  expect(mustLeave(pod('p', given))).toBe(leaves);
});

test('doing what a refusal says is enough to lift it', () => {
  const property = fc.property(pods, (all) => {
    const verdict = mayDrain('n1', all, strict);
    fc.pre(verdict.verdict === 'refuse');
    const advice = [...verdict.remedy.matchAll(/rollout\.drain\.(\w+) to (\w+)/g)].map((match) => match.slice(1));
    expect(mayDrain('n1', all, { ...strict, ...Object.fromEntries(advice) }).verdict).toBe('go');
    const unnamed = all.filter(({ name }) => !verdict.reason.includes(name));
    expect(mayDrain('n1', unnamed, strict).verdict).toBe('go');
  });
  fc.assert(property, seeded);
});

test('a lenient policy refuses nothing', () => {
  fc.assert(
    fc.property(pods, (all) => mayDrain('n1', all, lenient).verdict === 'go'),
    seeded,
  );
});

test('a drain waits for exactly the pods that must leave', () => {
  const property = fc.property(pods, (all) => {
    const verdict = drained('n1', all, {});
    const named = verdict.verdict === 'wait' ? all.filter(({ name }) => verdict.reason.includes(name)) : [];
    expect(named).toEqual(all.filter(mustLeave));
  });
  fc.assert(property, seeded);
});

test('a wait says what holds each pod', () => {
  const left = [pod('db'), pod('web', { terminating: true, finalizers: ['example.test/hold'] })];
  expect(drained('n1', left, { 'uid-db': 'budget quorum' })).toMatchObject({
    reason: 'Node n1 still has apps/db (budget quorum), apps/web (terminating, with finalizers example.test/hold).',
    remedy: expect.stringContaining('never overrides a disruption budget'),
  });
});

test('the pods in the way are those that the verdict names', () => {
  const property = fc.property(pods, fc.constantFrom(strict, lenient), (all, policy) => {
    const permission = mayDrain('n1', all, policy);
    const verdict = permission.verdict === 'go' ? drained('n1', all, {}) : permission;
    const named = verdict.verdict === 'go' ? [] : all.filter(({ name }) => verdict.reason.includes(name));
    expect(new Set(inTheWay(all, policy))).toEqual(new Set(named));
  });
  fc.assert(property, seeded);
});

test('the setting that a slow drain is told to raise is one that the cluster file takes', () => {
  const [, field] = /rollout\.drain\.(\w+)/.exec(drained('n1', [pod('p')], {}).remedy);
  expect(rollout.safeParse({ drain: { [field]: '10m' } }).error).toBeUndefined();
});
