// What kubelets, the controller manager and the scheduler do to the API's objects.
import type { ApiObject } from '../../access/host.ts';
import { nodeRef, refOf } from '../../access/objects.ts';
import { canonical } from '../../cluster/json.ts';
import { sha256 } from './machine.ts';
import type { Store } from './store.ts';
import type { World } from './world.ts';

const ready = (status: string, message?: string) => [{ type: 'Ready', status, ...(message && { message }) }];
const isReady = (object?: ApiObject) => object?.status?.conditions?.[0]?.status === 'True';

export function reconcile(world: World, store: Store): void {
  reportNodes(world, store);
  const manager = [...world.machines.values()].map(({ pods }) => pods.serving('kube-controller-manager')).find(Boolean);
  if (!manager) return;
  allocateRanges(store, manager.flag('cluster-cidr'));
  for (const set of store.list('DaemonSet')) runDaemonSet(store, set);
  for (const deployment of store.list('Deployment')) runDeployment(store, deployment);
  for (const pod of store.list('Pod')) {
    const node = store.get(nodeRef(pod.spec.nodeName));
    const status = { phase: 'Running', conditions: ready(isReady(node) ? 'True' : 'False') };
    if (!node) store.delete(refOf(pod));
    else if (isReady(node) !== isReady(pod)) store.patch(refOf(pod), { status });
  }
}

function reportNodes(world: World, store: Store): void {
  for (const { kubelet } of world.machines.values()) {
    if (!kubelet?.trusted || kubelet.registered) continue;
    kubelet.registered = true;
    store.patch(nodeRef(kubelet.name), { metadata: { labels: { 'kubernetes.io/hostname': kubelet.name } } });
  }
  for (const node of store.list('Node')) {
    const machine = world.kubeletOf(node.metadata.name);
    const networked = machine && machine.disk.list('/etc/cni/net.d').length > 0;
    const status = machine
      ? {
          addresses: [{ type: 'InternalIP', address: machine.address }],
          nodeInfo: { kubeletVersion: `v${machine.kubelet?.version}`, bootID: machine.bootId },
          conditions: networked ? ready('True') : ready('False', 'reason:NetworkPluginNotReady'),
        }
      : { conditions: ready('Unknown', 'Kubelet stopped posting node status.') };
    store.patch(refOf(node), { status });
  }
}

/** A /24 each, out of an IPv4 /16. */
function allocateRanges(store: Store, subnet: string | undefined): void {
  for (const node of subnet ? store.list('Node').filter(({ spec }) => !spec?.podCIDRs) : []) {
    const taken = store.list('Node').flatMap(({ spec }) => spec?.podCIDRs ?? []);
    const ranges = Array.from({ length: 256 }, (_, index) => subnet.replace(/\d+\.\d+\/\d+$/, `${index}.0/24`));
    store.patch(refOf(node), { spec: { podCIDRs: ranges.filter((range) => !taken.includes(range)).slice(0, 1) } });
  }
}

const hashOf = (owner: ApiObject) => sha256(canonical(owner.spec.template)).slice(0, 8);

/** Those of an earlier template are deleted first. */
function currentPods(store: Store, owner: ApiObject): ApiObject[] {
  const prefix = `${owner.metadata.name}-${hashOf(owner)}-`;
  const owned = store.list('Pod').filter((pod) => pod.metadata.ownerReferences?.[0]?.name === owner.metadata.name);
  for (const pod of owned) if (!pod.metadata.name.startsWith(prefix)) store.delete(refOf(pod));
  return owned.filter((pod) => pod.metadata.name.startsWith(prefix));
}

function createPod(store: Store, owner: ApiObject, nodeName: string): void {
  const { apiVersion, kind, metadata, spec } = owner;
  const name = `${metadata.name}-${hashOf(owner)}-${store.revision}`;
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, controller: true }];
  store.patch(
    { apiVersion: 'v1', kind: 'Pod', namespace: metadata.namespace, name },
    { metadata: { labels: spec.template.metadata.labels, ownerReferences }, spec: { nodeName } },
  );
}

function runDaemonSet(store: Store, set: ApiObject): void {
  const served = currentPods(store, set).map(({ spec }) => spec.nodeName);
  const names = store.list('Node').map(({ metadata }) => metadata.name);
  for (const name of names) if (!served.includes(name)) createPod(store, set, name);
  const counts = { desiredNumberScheduled: names.length, updatedNumberScheduled: names.length };
  store.patch(refOf(set), { status: { observedGeneration: set.metadata.generation, ...counts } });
}

/** Spreads the replicas over the nodes that are Ready, uncordoned and tolerated. A replica with no place is not made. */
function runDeployment(store: Store, deployment: ApiObject): void {
  const { replicas, template } = deployment.spec;
  const tolerated = ({ key }) => template.spec?.tolerations?.some((toleration) => toleration.key === key);
  const places = store
    .list('Node')
    .filter((node) => isReady(node) && !node.spec?.unschedulable && (node.spec?.taints ?? []).every(tolerated))
    .map(({ metadata }) => metadata.name);
  const placed = currentPods(store, deployment).map(({ spec }) => spec.nodeName);
  const load = (name: string) => placed.filter((each) => each === name).length;
  while (placed.length < replicas && places.length > 0) {
    const [place = ''] = places.sort((a, b) => load(a) - load(b));
    createPod(store, deployment, place);
    placed.push(place);
  }
  const status = { observedGeneration: deployment.metadata.generation, updatedReplicas: placed.length };
  store.patch(refOf(deployment), { status });
}
