// The pods of kube-proxy and CoreDNS.
import type { Kubernetes } from '../../access/host.ts';
import { isReady, podSchema, type PodView } from '../../access/kubernetes/objects.ts';

const PODS = { apiVersion: 'v1', kind: 'Pod', namespace: 'kube-system' };

export const KUBE_PROXY = { apiVersion: 'apps/v1', kind: 'DaemonSet', namespace: 'kube-system', name: 'kube-proxy' };
export const COREDNS = { apiVersion: 'apps/v1', kind: 'Deployment', namespace: 'kube-system', name: 'coredns' };

export const systemPodRef = (name: string) => ({ ...PODS, name });

export async function systemPods(api: Kubernetes, app: string, node?: string): Promise<PodView[]> {
  const pods = await api.list(PODS, { labels: `k8s-app=${app}`, fields: node && `spec.nodeName=${node}` });
  return pods.map((pod) => podSchema.parse(pod)).filter(({ metadata }) => metadata.deletionTimestamp === undefined);
}

export async function readyDnsPods(api: Kubernetes): Promise<PodView[]> {
  return (await systemPods(api, 'kube-dns')).filter(isReady);
}

/**
 * A kubelet that has failed to start a pod, or found it not ready, waits ten seconds, unless the pod changes. This
 * changes it, at most once a second. If that fails, only the wait is lost.
 */
export async function hasten(api: Kubernetes, pod: PodView): Promise<void> {
  const annotations = { 'slipway.io/hastened': new Date().toISOString().slice(0, 19) };
  await api.patch(systemPodRef(pod.metadata.name), { metadata: { annotations } }).catch(() => undefined);
}
