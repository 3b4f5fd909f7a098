// What every Kubernetes must do, real or fake. Controllers may be absent, so nothing here waits for one.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { nodeRef, nodeSchema, podSchema, refOf } from '../../access/kubernetes/objects.ts';
import type { JsonObject } from '../../cluster/json.ts';

export interface KubernetesSubject {
  api: Kubernetes;
  /** Makes these pods Running and Ready, and guards them with a budget of this name that allows no disruption. */
  protect(namespace: string, budget: string, pods: string[]): Promise<void>;
  stop(): Promise<void>;
}

export function namespaceObject(name: string): ApiObject {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
}

export function podObject(
  namespace: string,
  name: string,
  spec: JsonObject = {},
  metadata: JsonObject = {},
): ApiObject {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace, name, labels: { pod: name }, ...metadata },
    // With no grace period, no kubelet has to confirm a deletion.
    spec: { containers: [{ name: 'main', image: 'busybox' }], terminationGracePeriodSeconds: 0, ...spec },
  };
}

export function kubernetesContract(name: string, start: () => Promise<KubernetesSubject>): void {
  describe(`${name} keeps the Kubernetes contract`, () => {
    const namespace = 'contract';
    let subject: KubernetesSubject;
    let api: Kubernetes;
    const configMap = (name: string, data: JsonObject, metadata: JsonObject = {}): ApiObject => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { namespace, name, ...metadata },
      data,
    });
    const read = async (object: ApiObject) => (await api.get(refOf(object))) ?? expect.unreachable('it is absent');
    const names = (objects: ApiObject[]) => objects.map(({ metadata }) => metadata.name).sort();
    async function createPod(name: string, spec: JsonObject = {}) {
      const object = podObject(namespace, name, spec);
      await api.apply(object);
      return { ref: refOf(object), namespace, name, uid: podSchema.parse(await read(object)).metadata.uid };
    }

    beforeAll(async () => {
      subject = await start();
      api = subject.api;
      await api.apply(namespaceObject(namespace));
      await api.apply(namespaceObject('elsewhere'));
    });
    afterAll(() => subject.stop());

    test('a dry run gives what would be stored, and stores nothing', async () => {
      await api.applyAs('other', configMap('dry', { a: '1' }));
      expect((await api.applyAs('other', configMap('dry', { b: '2' }), { dryRun: true })).data).toEqual({ b: '2' });
      expect((await read(configMap('dry', {}))).data).toEqual({ a: '1' });
      await api.delete(refOf(configMap('dry', {})));
    });

    test('it says which kinds it serves, and which have a namespace', async () => {
      const scopes = ['Secret', 'Node', 'Nonsense'].map((kind) => api.scopeOf({ apiVersion: 'v1', kind }));
      expect(await Promise.all(scopes)).toEqual(['namespace', 'cluster', undefined]);
      expect(await api.kinds('')).toContainEqual({ apiVersion: 'v1', kind: 'Secret', namespaced: true });
    });

    test('an absent object reads as undefined, and deleting it is no error', async () => {
      const ref = refOf(configMap('absent', {}));
      for (const absent of [ref, { ...ref, namespace: 'nowhere' }, nodeRef('absent')]) {
        await api.delete(absent);
        expect(await api.get(absent)).toBeUndefined();
      }
    });

    test('many large replies at once all arrive whole', async () => {
      const big = configMap('big', { text: 'x'.repeat(20_000) });
      await api.apply(big);
      const copies = await Promise.all(Array.from({ length: 20 }, () => api.get(refOf(big))));
      expect(copies.map((copy) => copy?.data)).toEqual(Array(20).fill(big.data));
      await api.delete(refOf(big));
    });

    test('an object is applied, read and deleted', async () => {
      const object = configMap('whole', { text: 'naïve\r\n\t"yes": 🚢\n', number: '007' });
      await api.apply(object);
      expect(await read(object)).toMatchObject({ ...object, metadata: { uid: expect.any(String) } });
      await api.delete(refOf(object));
      expect(await api.get(refOf(object))).toBeUndefined();
    });

    test('applying the same object again leaves its resource version alone', async () => {
      const object = configMap('same', { a: '1' });
      await api.apply(object);
      const before = await read(object);
      await api.apply(object);
      expect((await read(object)).metadata.resourceVersion).toBe(before.metadata.resourceVersion);
    });

    test('apply wins a conflict, drops what it no longer lists and keeps what a patch added', async () => {
      const object = configMap('shared', { a: '1', b: '2' });
      await api.apply(object);
      await api.patch(refOf(object), { data: { a: 'edited', c: '3' } });
      await api.apply({ ...object, data: { a: '1' } });
      expect((await read(object)).data).toEqual({ a: '1', c: '3' });
    });

    test("a NetworkPolicy's `from` arrives intact", async () => {
      const ingress = [{ from: [{ podSelector: { matchLabels: { role: 'web' } } }] }];
      const metadata = { namespace, name: 'only-web' };
      const policy = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata, spec: { ingress } };
      await api.apply(policy);
      expect(await read(policy)).toMatchObject({ spec: { ingress } });
    });

    test('a name may have colons', async () => {
      const metadata = { name: 'kubeadm:contract' };
      const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata };
      await api.apply(role);
      expect(await read(role)).toMatchObject(role);
    });

    test('a patch merges maps, and null removes a key', async () => {
      const object = configMap('patched', { a: '1', b: '2' });
      await api.apply(object);
      await api.patch(refOf(object), { data: { a: null, c: '3' } });
      expect((await read(object)).data).toEqual({ b: '2', c: '3' });
    });

    test('a patch on a stale resource version is transient and changes nothing', async () => {
      const object = configMap('raced', { a: '1' });
      await api.apply(object);
      const metadata = { resourceVersion: (await read(object)).metadata.resourceVersion };
      await api.patch(refOf(object), { metadata, data: { a: '2' } });
      const late = api.patch(refOf(object), { metadata, data: { a: '3' } });
      await expect(late).rejects.toMatchObject({ name: 'Failure', kind: 'transient' });
      expect((await read(object)).data).toEqual({ a: '2' });
    });

    test('a patch does not create an absent object', async () => {
      await expect(api.patch(nodeRef('absent'), { spec: {} })).rejects.toMatchObject({ kind: 'transient' });
      expect(await api.get(nodeRef('absent'))).toBeUndefined();
    });

    test('a list selects by namespace and label, and its items say what they are', async () => {
      const kind = { apiVersion: 'v1', kind: 'ConfigMap' };
      await api.apply(configMap('red', {}, { labels: { colour: 'red' } }));
      await api.apply(configMap('blue', {}, { labels: { colour: 'blue' } }));
      await api.apply(configMap('far', {}, { labels: { colour: 'red' }, namespace: 'elsewhere' }));
      expect(await api.list({ ...kind, namespace }, { labels: 'colour=red' })).toMatchObject([
        { ...kind, metadata: { name: 'red' } },
      ]);
      expect(names(await api.list(kind, { labels: 'colour=red' }))).toEqual(['far', 'red']);
      expect(names(await api.list(kind, { labels: 'colour' }))).toEqual(['blue', 'far', 'red']);
      expect(await api.list(kind, { labels: 'colour=green' })).toEqual([]);
    });

    test('pods are listed by node', async () => {
      await createPod('here', { nodeName: 'contract-1' });
      await createPod('there', { nodeName: 'contract-2' });
      const pods = await api.list({ apiVersion: 'v1', kind: 'Pod' }, { fields: 'spec.nodeName=contract-1' });
      expect(names(pods)).toEqual(['here']);
    });

    test('a Node with nothing but a name can be viewed', async () => {
      await api.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'contract-1' } });
      expect(nodeSchema.parse(await api.get(nodeRef('contract-1')))).toMatchObject({
        metadata: { name: 'contract-1', labels: {}, annotations: {} },
        spec: { unschedulable: false },
      });
    });

    test('an evicted pod is gone, and a pod that is gone counts as evicted', async () => {
      const pod = await createPod('leaving');
      expect(await api.evict(pod)).toEqual({ evicted: true });
      expect(await api.get(pod.ref)).toBeUndefined();
      expect(await api.evict(pod)).toEqual({ evicted: true });
      expect(await api.evict({ ...pod, namespace: 'nowhere' })).toEqual({ evicted: true });
    });

    test('an eviction spares a later pod of the same name', async () => {
      const earlier = await createPod('db-0');
      await api.delete(earlier.ref);
      const later = await createPod('db-0');
      expect(await api.evict(earlier)).toEqual({ evicted: true });
      expect(await api.get(later.ref)).toMatchObject({ metadata: { uid: later.uid } });
    });

    test('a disruption budget declines an eviction, with its name and numbers', async () => {
      const pod = await createPod('guarded');
      await subject.protect(namespace, 'keep-one', [pod.name]);
      expect(await api.evict(pod)).toEqual({
        evicted: false,
        reason: expect.stringContaining('budget keep-one needs 1 healthy pods and has 1'),
      });
      expect(await api.get(pod.ref)).toMatchObject({ metadata: { uid: pod.uid } });
    });

    test('a path is read as text', async () => {
      expect(await api.text('/readyz')).toBe('ok');
    });
  });
}
