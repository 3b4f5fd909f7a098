// The Kubernetes API over a store.
import type { Kubernetes } from '../../access/host.ts';
import { transient } from './etcd.ts';
import type { Store } from './store.ts';
import type { World } from './world.ts';

/** `reach` gives the store, or throws as a failed connection does. */
export function apiClient(world: World, reach: () => Store): Kubernetes {
  const refusal = (words: string) => transient('KubernetesAPI', `The API server answered ${words}`);
  return {
    get: async (ref) => structuredClone(reach().get(ref)),
    list: async ({ kind, namespace }, selector) => structuredClone(reach().list(kind, { namespace, ...selector })),
    apply: async (object) => reach().apply(object),
    async patch(ref, patch) {
      const store = reach();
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
      const store = reach();
      const fields = ref.kind === 'Node' ? `spec.nodeName=${ref.name}` : `metadata.name=${ref.name}`;
      const doomed = ['Node', 'Pod'].includes(ref.kind) ? store.list('Pod', { namespace: ref.namespace, fields }) : [];
      world.invariants.podsDying(store, doomed);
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
      const node = /^\/api\/v1\/nodes\/(.+)\/proxy\/healthz$/.exec(path)?.[1];
      if (node ? world.kubeletOf(node) : path === '/readyz') return 'ok';
      throw refusal(node ? `503: the kubelet of ${node} does not answer` : `404: ${path}`);
    },
  };
}
