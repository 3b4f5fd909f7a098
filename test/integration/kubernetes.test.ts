import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { kubernetesOver } from '../../access/kubernetes/api.ts';
import { cordon, CORDONED_BY, drainOnce, uncordon } from '../../access/kubernetes/drain.ts';
import { isReady, nodeRef, nodeSchema, podSchema, refOf } from '../../access/kubernetes/objects.ts';
import { removedApisInUse } from '../../access/kubernetes/removed-apis.ts';
import type { DrainPolicy } from '../../cluster/spec.ts';
import { kubernetesContract, namespaceObject, podObject } from '../contract/kubernetes.ts';
import { type ControlPlane, dialTo, startControlPlane } from './control-plane.ts';
import { unreliable } from './unreliable.ts';

let plane: ControlPlane;
let api: Kubernetes;

beforeAll(async () => {
  plane = await startControlPlane();
  api = plane.api;
});
afterAll(() => plane.stop());

/** Stands in for the kubelet and the controllers. */
const setStatus = (namespace: string, object: string, status: object) =>
  plane.kubectl(
    'patch',
    '-n',
    namespace,
    object,
    '--subresource=status',
    '--type=merge',
    '-p',
    JSON.stringify({ status }),
  );

async function protect(namespace: string, name: string, pods: string[]) {
  const running = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  for (const pod of pods) await setStatus(namespace, `pod/${pod}`, running);
  const count = pods.length;
  const spec = { minAvailable: count, selector: { matchExpressions: [{ key: 'pod', operator: 'In', values: pods }] } };
  await api.apply({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { namespace, name }, spec });
  const status = { observedGeneration: 1, currentHealthy: count, desiredHealthy: count, expectedPods: count };
  await setStatus(namespace, `pdb/${name}`, { ...status, disruptionsAllowed: 0 });
}

kubernetesContract('a real API server', async () => ({ api, protect, stop: async () => undefined }));

describe('the Kubernetes client', () => {
  const object = (kind: string, name: string, rest = {}): ApiObject => ({
    apiVersion: 'v1',
    kind,
    metadata: { name },
    ...rest,
  });

  test('lists more objects than fit on a page, over at most three connections', async () => {
    const link = unreliable(dialTo(plane.port));
    const client = kubernetesOver(link.dial, '127.0.0.1', plane.port, plane.credentials, 120_000);
    onTestFinished(() => client.close());
    await client.apply(namespaceObject('many'));
    const names = Array.from({ length: 510 }, (_, index) => `map-${index}`);
    const kind = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'many' };
    await Promise.all(
      names.map((name) => client.apply(object('ConfigMap', name, { metadata: { namespace: 'many', name } }))),
    );
    // Large replies come in chunks, and here each connection goes straight on to a waiting request.
    for (const listed of await Promise.all(Array.from({ length: 9 }, () => client.list(kind)))) {
      expect(listed.map(({ metadata }) => metadata.name)).toEqual(names.toSorted());
    }
    expect(link.dialled()).toBe(3);
  });

  test('does not take an unknown kind for an absent object, and finds the kind once it is defined', async () => {
    const gadget = { apiVersion: 'example.test/v1', kind: 'Gadget', metadata: { name: 'one' }, spec: { from: [1] } };
    await expect(api.get(refOf(gadget))).rejects.toThrow('serves no kind Gadget in example.test/v1');
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const versions = [{ name: 'v1', served: true, storage: true, schema }];
    const definition = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'gadgetry.example.test' },
      spec: { group: 'example.test', scope: 'Cluster', names: { kind: 'Gadget', plural: 'gadgetry' }, versions },
    };
    await api.apply(definition);
    await vi.waitFor(() => api.apply(gadget), { timeout: 60_000 });
    expect(await api.get(refOf(gadget))).toMatchObject(gadget);
    expect(await api.get({ ...refOf(gadget), name: 'two' })).toBeUndefined();

    await api.patch(refOf(definition), { spec: { versions: [{ ...versions[0], served: false }] } });
    await vi.waitFor(() => expect(api.get(refOf(gadget))).rejects.toThrow('404'), { timeout: 60_000 });
  });

  test.each([
    ['an invalid value', object('ConfigMap', 'bad', { data: { 'a b': '' } }), 'data[a b]'],
    ['a misspelt field', object('ConfigMap', 'bad', { dato: {} }), 'dato'],
  ])('refuses an object with %s, naming the field', async (_what, bad, field) => {
    await expect(api.apply(bad)).rejects.toMatchObject({ kind: 'refused', message: expect.stringContaining(field) });
  });

  test.each(['', '.', '..', 'a/../..'])('deletes nothing for the name %j', async (name) => {
    const bystander = object('ConfigMap', 'bystander');
    await api.apply(bystander);
    await expect(api.delete({ ...refOf(bystander), name })).rejects.toMatchObject({ kind: 'refused' });
    expect(await api.get(refOf(bystander))).toMatchObject({ metadata: { namespace: 'default' } });
  });

  test('keeps the values of a rejected Secret out of the error', async () => {
    const secret = object('Secret', 'token', { stringData: { a: 'hunter2' } });
    await api.apply(secret);
    const errors = await Promise.all([
      api.apply({ ...secret, stringData: { a: ['hunter2'] } }).catch((error) => error),
      api.patch(refOf(secret), { stringData: { a: ['hunter2'] } }).catch((error) => error),
    ]);
    expect(errors).toMatchObject([{ kind: 'refused' }, { kind: 'refused' }]);
    expect(inspect(errors, { depth: null })).not.toMatch(/hunter2|aHVudGVyMg/);
  });

  test('reports the APIs in use that the target version has removed', async () => {
    const old = await startControlPlane('1.31.4');
    onTestFinished(old.stop);
    expect(await removedApisInUse(old.api, '1.32.3')).toEqual([]);
    await old.api.list({ apiVersion: 'flowcontrol.apiserver.k8s.io/v1beta3', kind: 'FlowSchema' });
    expect(await removedApisInUse(old.api, '1.31.14')).toEqual([]);
    expect(await removedApisInUse(old.api, '1.32.3')).toMatchObject([
      { name: 'RemovedAPIs', reason: expect.stringContaining('flowschemas in flowcontrol.apiserver.k8s.io/v1beta3') },
    ]);
  });
});

describe('cordon', () => {
  const view = async (name: string) => nodeSchema.parse(await api.get(nodeRef(name)));
  const addNode = (name: string) => api.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name } });

  test('marks the node, once, and uncordon takes both cordon and mark away', async () => {
    await addNode('ours');
    expect([await cordon(api, 'ours', 'op-1'), await cordon(api, 'ours', 'op-2')]).toEqual([true, false]);
    expect(await view('ours')).toMatchObject({
      metadata: { annotations: { [CORDONED_BY]: 'op-1' } },
      spec: { unschedulable: true },
    });
    expect([await uncordon(api, 'ours'), await uncordon(api, 'ours')]).toEqual([true, false]);
    const node = await view('ours');
    expect([node.spec.unschedulable, node.metadata.annotations, isReady(node)]).toEqual([false, {}, false]);
  });

  test('a node that someone else cordoned stays cordoned', async () => {
    await addNode('theirs');
    await plane.kubectl('cordon', 'theirs');
    expect([await cordon(api, 'theirs', 'op-1'), await uncordon(api, 'theirs')]).toEqual([false, false]);
    expect((await view('theirs')).spec.unschedulable).toBe(true);
  });

  test("a cordon set between our read and our write is not taken for Slipway's", async () => {
    await addNode('raced');
    const patch: Kubernetes['patch'] = (...args) => plane.kubectl('cordon', 'raced').then(() => api.patch(...args));
    await expect(cordon({ ...api, patch }, 'raced', 'op-1')).rejects.toMatchObject({ kind: 'transient' });
    expect((await view('raced')).metadata.annotations).toEqual({});
  });

  test('a missing Node is no error', async () => {
    expect([await cordon(api, 'missing', 'op-1'), await uncordon(api, 'missing')]).toEqual([false, false]);
  });
});

describe('drain', () => {
  const strict: DrainPolicy = { timeoutSeconds: 60, emptyDir: 'refuse', barePods: 'refuse', daemonSets: 'ignore' };
  const ownedBy = (kind: string, name: string) => ({
    ownerReferences: [{ apiVersion: 'apps/v1', kind, name, uid: 'owner', controller: true }],
  });
  const replica = ownedBy('ReplicaSet', 'web');
  const scratch = { volumes: [{ name: 'scratch', emptyDir: {} }] };

  /** A node and a namespace, both of this name. */
  async function scene(name: string) {
    await api.apply(namespaceObject(name));
    const pods = () => api.list({ apiVersion: 'v1', kind: 'Pod', namespace: name });
    return {
      add: (pod: string, metadata = {}, spec = {}) =>
        api.apply(podObject(name, pod, { nodeName: name, ...spec }, metadata)),
      left: async () => (await pods()).map(({ metadata }) => metadata.name),
    };
  }

  test("evicts replicas and finished pods, and leaves mirror pods, a DaemonSet's and other nodes'", async () => {
    const { add, left } = await scene('mixed');
    const { spec, metadata } = podObject('mixed', 'agent');
    const template = { metadata: { labels: metadata.labels }, spec };
    const selector = { matchLabels: metadata.labels };
    await api.apply({ apiVersion: 'apps/v1', kind: 'DaemonSet', metadata, spec: { selector, template } });
    await add('agent', ownedBy('DaemonSet', 'agent'), scratch);
    await add('mirror', { annotations: { 'kubernetes.io/config.mirror': 'hash' } }, scratch);
    await add('neighbour', {}, { nodeName: 'another' });
    await add('replica', replica);
    await add('finished', {}, scratch);
    await setStatus('mixed', 'pod/finished', { phase: 'Succeeded' });
    expect(await drainOnce(api, 'mixed', { ...strict, daemonSets: 'refuse' })).toMatchObject({
      verdict: 'refuse',
      reason: expect.stringContaining('DaemonSet (mixed/agent)'),
    });
    expect(await drainOnce(api, 'mixed', strict)).toEqual({ verdict: 'go' });
    expect(await left()).toEqual(['agent', 'mirror', 'neighbour']);
  });

  test('evicts nothing while the policy forbids any pod', async () => {
    const { add, left } = await scene('picky');
    await add('bare');
    await add('cache', replica, scratch);
    await add('orphan', ownedBy('DaemonSet', 'deleted'));
    await add('replica', replica);
    expect(await drainOnce(api, 'picky', strict)).toMatchObject({
      verdict: 'refuse',
      reason: expect.stringMatching(/emptyDir.*\(picky\/cache\).*\(picky\/bare, picky\/orphan\)/),
      remedy: expect.stringContaining('rollout.drain.emptyDir to delete and rollout.drain.barePods to delete'),
    });
    expect(await left()).toHaveLength(4);
    expect(await drainOnce(api, 'picky', { ...strict, emptyDir: 'delete', barePods: 'delete' })).toEqual({
      verdict: 'go',
    });
    expect(await left()).toEqual([]);
  });

  test('waits for a disruption budget, naming it, and evicts only as many pods as it allows', async () => {
    const { add, left } = await scene('guarded');
    for (const pod of ['db-0', 'db-1', 'web']) await add(pod, replica);
    await protect('guarded', 'quorum', ['db-0', 'db-1']);
    expect(await drainOnce(api, 'guarded', strict)).toMatchObject({
      verdict: 'wait',
      reason: expect.stringMatching(/guarded\/db-0 .*budget quorum needs 2 healthy pods and has 2.*guarded\/db-1/),
    });
    expect(await left()).toEqual(['db-0', 'db-1']);
    await setStatus('guarded', 'pdb/quorum', { disruptionsAllowed: 1 });
    expect(await drainOnce(api, 'guarded', strict)).toMatchObject({ verdict: 'wait' });
    expect(await left()).toEqual(['db-1']);

    await protect('guarded', 'second', ['db-1']);
    expect(await drainOnce(api, 'guarded', strict)).toMatchObject({
      verdict: 'wait',
      reason: expect.stringContaining('more than one PodDisruptionBudget'),
    });
  });

  test('waits until an evicted pod has really ended', async () => {
    const { add } = await scene('slow');
    await add('web', replica, { terminationGracePeriodSeconds: 600 });
    const waiting = { verdict: 'wait', reason: 'Node slow still has slow/web (terminating).' };
    expect(await drainOnce(api, 'slow', strict)).toMatchObject(waiting);
    expect(await drainOnce(api, 'slow', strict)).toMatchObject(waiting);
    expect(podSchema.parse(await api.get(refOf(podObject('slow', 'web')))).metadata.deletionTimestamp).toBeDefined();
    await plane.kubectl('delete', '-n', 'slow', 'pod/web', '--force');
    expect(await drainOnce(api, 'slow', strict)).toEqual({ verdict: 'go' });
  });
});
