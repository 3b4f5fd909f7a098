// The Kubernetes API over a store.
import { setImmediate } from 'node:timers/promises';
import type { ApiObject, Kubernetes, ObjectRef } from '../../access/host.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import { transient } from './etcd.ts';
import { Store } from './store.ts';
import type { World } from './world.ts';

/** The kinds that it owns up to. It stores any. */
const KINDS = ['ConfigMap', 'Secret', 'Pod', 'Namespace', 'Node'].map((kind) => ({
  apiVersion: 'v1',
  kind,
  namespaced: !['Namespace', 'Node'].includes(kind),
}));

const serverFlags = (world: World) =>
  [...world.machines.values()].flatMap(({ pods }) => pods.serving('kube-apiserver')?.spec.command ?? []);

/** Leases are not stored. One whose holder runs and reaches the API has been renewed each time that it is read. */
function leaseOf(world: World, { namespace, name, ...type }: ObjectRef): ApiObject {
  const server = world.kubeletOf(name)?.kubelet?.server;
  const holder =
    namespace === 'kube-node-lease'
      ? server && world.behind(server) && name
      : [...world.machines.values()].find(({ pods }) => pods.serving(name))?.name;
  if (holder) world.renewals.set(name, (world.renewals.get(name) ?? 0) + 1);
  const spec = { holderIdentity: holder || name, renewTime: String(world.renewals.get(name) ?? 0) };
  return { ...type, metadata: { namespace, name }, spec };
}

/** `reach` gives the store, or throws as a failed connection does. */
export function apiClient(world: World, reach: () => Store): Kubernetes {
  const refusal = (words: string) => transient('KubernetesAPI', `The API server answered ${words}`);
  function writable(): Store {
    const store = reach();
    if (world.etcd?.full) throw refusal('500: etcdserver: mvcc: database space exceeded');
    return store;
  }
  return {
    get: async (ref) => structuredClone(reach().get(ref)) ?? (ref.kind === 'Lease' ? leaseOf(world, ref) : undefined),
    list: async ({ kind, namespace }, selector) => structuredClone(reach().list(kind, { namespace, ...selector })),
    apply: async (object) => writable().apply(object),
    async review() {
      reach();
      return { allowed: !serverFlags(world).includes('--authorization-mode=AlwaysDeny') };
    },
    async applyAs(_manager, object, options) {
      if (object.kind === 'Pod' && options?.dryRun && reach()) {
        const denial = serverFlags(world).some((flag) => /^--enable-admission-plugins=.*AlwaysDeny/.test(flag));
        if (world.podRefusal ?? denial) throw refusal(`500: ${world.podRefusal ?? 'admission control is denying all'}`);
        return object;
      }
      const store = options?.dryRun ? Object.assign(new Store(), structuredClone({ ...reach() })) : reach();
      store.apply(object);
      return structuredClone(store.get(refOf(object)));
    },
    async scopeOf({ apiVersion, kind }) {
      const known = KINDS.find((each) => each.apiVersion === apiVersion && each.kind === kind);
      return known && (known.namespaced ? 'namespace' : 'cluster');
    },
    kinds: async (group = '') => (group === '' ? KINDS : []),
    patchPart: async (ref, _part, patch) => reach().patch(ref, patch),
    forward: () => Promise.reject(new Error('No real program can talk to the fake API.')),
    async patch(ref, patch) {
      const store = writable();
      const before = store.get(ref);
      if (!before) throw refusal(`404: ${ref.name} not found`);
      const { resourceVersion } = before.metadata;
      if ((patch.metadata?.resourceVersion ?? resourceVersion) !== resourceVersion) {
        throw refusal('409: the object has been modified');
      }
      store.patch(ref, patch);
      const cordoned = store.get(ref)?.spec?.unschedulable;
      if (cordoned !== before.spec?.unschedulable) world.note(ref.name, cordoned ? 'cordon' : 'uncordon');
    },
    async delete(ref) {
      // A restore deletes a pod on every node, and heartbeats must get out meanwhile, as they do over a network.
      await setImmediate();
      const store = reach();
      const doomed =
        ref.kind === 'Node' ? store.list('Pod', { fields: `spec.nodeName=${ref.name}` }) : [store.get(ref)];
      world.invariants.podsDying(
        store,
        doomed.filter((each) => each?.kind === 'Pod'),
      );
      store.delete(ref);
    },
    async evict({ namespace, name, uid }) {
      const store = reach();
      const ref = { apiVersion: 'v1', kind: 'Pod', namespace, name };
      const pod = store.get(ref);
      if (pod?.metadata.uid !== uid) return { evicted: true };
      const reason = store.objection(pod);
      if (reason) return { evicted: false, reason };
      store.delete(ref);
      return { evicted: true };
    },
    async text(path) {
      reach();
      if (path === '/metrics') return world.metrics;
      if (/\/pods\/.+\/log\?/.test(path)) return world.podLog;
      const node = /^\/api\/v1\/nodes\/(.+)\/proxy\/healthz$/.exec(path)?.[1];
      if (node ? world.kubeletOf(node) : path === '/readyz') return 'ok';
      throw refusal(node ? `503: the kubelet of ${node} does not answer` : `404: ${path}`);
    },
  };
}
