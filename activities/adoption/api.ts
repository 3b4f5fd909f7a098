// Reads what kubeadm has left in the API.
import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { internalAddresses, nodeSchema, refOf } from '../../access/kubernetes/objects.ts';
import type { FoundNode, KubeadmCluster } from '../../cluster/adoption.ts';
import { isObject } from '../../cluster/json.ts';
import { splitHostPort } from '../../cluster/net.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { corednsObjects } from '../../render/coredns.ts';
import { kubeProxyObjects } from '../../render/kube-proxy.ts';
import { SYSTEM_NAMESPACE as namespace } from '../../render/output.ts';
import type { Difference } from '../resources/converge.ts';
import { differenceOf, managersOf } from '../resources/objects.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';

const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';
const SYSTEM_LABELS = /^((beta\.)?kubernetes\.io\/|node\.kubernetes\.io\/|node-role\.kubernetes\.io\/control-plane$)/;
/** Controllers set these for a while, and take them away again. */
const PASSING_TAINTS = /^(node\.(cloudprovider\.)?kubernetes\.io\/|node\.cilium\.io\/|.*ClusterAutoscaler$)/;
const OTHER_MANAGERS = /^(helm|argocd|kustomize-controller|flux)/i;

const ADVERTISED = 'kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint';
const serverSchema = z.object({
  metadata: z.object({ annotations: z.object({ [ADVERTISED]: z.string() }) }),
  spec: z.object({ nodeName: z.string() }),
});

function foundNode(object: ApiObject, servers: ApiObject[]): FoundNode {
  const node = nodeSchema.parse(object);
  const { metadata, spec } = node;
  const controllers = managersOf(object).filter(({ manager }) => !/^(kubectl|kubeadm|slipway)/.test(manager));
  const theirs = JSON.stringify(controllers);
  const byHand = ([key]: [string, string]) => !SYSTEM_LABELS.test(key) && !theirs.includes(`"f:${key}"`);
  const server = servers
    .map((pod) => serverSchema.safeParse(pod).data)
    .find((pod) => pod?.spec.nodeName === metadata.name);
  return {
    advertised: server && splitHostPort(server.metadata.annotations[ADVERTISED]).host,
    name: metadata.name,
    addresses: internalAddresses(node),
    controlPlane: CONTROL_PLANE in metadata.labels,
    labels: Object.fromEntries(Object.entries(metadata.labels).filter(byHand)),
    taints: spec.taints.filter(({ key }) => !PASSING_TAINTS.test(key)),
  };
}

async function textIn(api: Kubernetes, name: string, key: string): Promise<string | undefined> {
  const data = (await api.get({ apiVersion: 'v1', kind: 'ConfigMap', namespace, name }))?.data;
  return isObject(data) && typeof data[key] === 'string' ? data[key] : undefined;
}

async function isKubeadms(api: Kubernetes, kind: string, name: string): Promise<boolean> {
  const object = await api.get({ apiVersion: 'apps/v1', kind, namespace, name });
  return object !== undefined && !managersOf(object).some(({ manager }) => OTHER_MANAGERS.test(manager));
}

export async function readKubeadmCluster(at: Attempt, site: Site): Promise<KubeadmCluster> {
  const api = await apiOf(at, site);
  const [cluster, kubelet, proxyConfig, coredns, kubeProxy, nodes, servers] = await Promise.all([
    textIn(api, 'kubeadm-config', 'ClusterConfiguration'),
    textIn(api, 'kubelet-config', 'kubelet'),
    textIn(api, 'kube-proxy', 'config.conf'),
    isKubeadms(api, 'Deployment', 'coredns'),
    isKubeadms(api, 'DaemonSet', 'kube-proxy'),
    api.list({ apiVersion: 'v1', kind: 'Node' }),
    api.list({ apiVersion: 'v1', kind: 'Pod', namespace }, { labels: 'component=kube-apiserver' }),
  ]);
  if (cluster === undefined) {
    throw refusal(
      'NotKubeadm',
      'The cluster has no ConfigMap kube-system/kubeadm-config, so kubeadm did not build it.',
      'If it did, bring the ConfigMap back with `kubeadm init phase upload-config kubeadm --config FILE`.',
    );
  }
  return {
    documents: { cluster, kubelet, kubeProxy: kubeProxy ? proxyConfig : undefined },
    addons: { coredns, kubeProxy },
    nodes: nodes.map((node) => foundNode(node, servers)),
  };
}

/** How the pods of CoreDNS and kube-proxy differ from those that an upgrade would leave. */
export async function editedAddons(at: Attempt, site: Site): Promise<Difference[]> {
  const api = await apiOf(at, site);
  const { settings, endpoint } = site;
  const workloads = [
    ...(settings.kubeadm.dns.disabled ? [] : corednsObjects(settings, [])),
    ...(settings.kubeadm.proxy.disabled ? [] : kubeProxyObjects(settings, endpoint)),
  ];
  const differences = workloads.map(async ({ spec, ...object }) => {
    if (!isObject(spec) || !isObject(spec.template)) return [];
    const wanted = { ...object, spec: { template: { spec: spec.template.spec } } };
    return differenceOf(wanted, await api.get(refOf(wanted))) ?? [];
  });
  return (await Promise.all(differences)).flat();
}
