// What kubelets, the controller manager and the scheduler do to the API's objects.
import type { ApiObject } from '../../access/host.ts';
import { STAND_IN } from '../../access/kubernetes/drain.ts';
import { nodeRef, refOf } from '../../access/kubernetes/objects.ts';
import { canonical } from '../../cluster/json.ts';
import type { Disk } from './disk.ts';
import { type Machine, sha256 } from './machine.ts';
import type { Store } from './store.ts';
import type { World } from './world.ts';

const ready = (status: string, message?: string) => [{ type: 'Ready', status, ...(message && { message }) }];
const isReady = (object?: ApiObject) => object?.status?.conditions?.[0]?.status === 'True';

/** The controllers act on the store alone, so they rest once a pass has left it as it was. */
const lastSeen = new WeakMap<Store, string>();

/** It runs before most requests, so what is already as it should be costs a comparison and no patch. */
export function reconcile(world: World, store: Store): void {
  reportNodes(world, store);
  const manager = [...world.machines.values()].find(({ pods }) => pods.serving('kube-controller-manager'));
  const state = `${store.revision} ${store.objects.size} ${world.podRefusal}`;
  if (!manager || lastSeen.get(store) === state) return;
  lastSeen.set(store, state);
  allocateRanges(store, manager.pods.serving('kube-controller-manager')?.flag('cluster-cidr'));
  for (const set of store.list('DaemonSet')) runDaemonSet(world, store, set);
  for (const deployment of store.list('Deployment')) runDeployment(world, store, deployment);
  const nodes = new Map(store.list('Node').map((node) => [node.metadata.name, node]));
  for (const pod of store.list('Pod')) {
    const node = nodes.get(pod.spec.nodeName);
    if (!node) store.delete(refOf(pod));
    else if (!pod.status?.containerStatuses && isReady(node) !== isReady(pod))
      store.patch(refOf(pod), { status: { phase: 'Running', conditions: ready(isReady(node) ? 'True' : 'False') } });
  }
}

const networks = new WeakMap<Disk, { entries: number; present: boolean }>();

function isNetworked({ disk }: Machine): boolean {
  const entries = disk.entries.size;
  if (networks.get(disk)?.entries !== entries)
    networks.set(disk, { entries, present: disk.list('/etc/cni/net.d').length > 0 });
  return networks.get(disk)?.present ?? false;
}

function reportNodes(world: World, store: Store): void {
  const machines = new Map<string, Machine>();
  for (const machine of world.machines.values()) {
    const { kubelet } = machine;
    if (!kubelet?.trusted) continue;
    if (!machines.has(kubelet.name)) machines.set(kubelet.name, machine);
    if (kubelet.registered) continue;
    kubelet.registered = true;
    store.patch(nodeRef(kubelet.name), { metadata: { labels: { 'kubernetes.io/hostname': kubelet.name } } });
  }
  for (const node of store.list('Node')) {
    const machine = machines.get(node.metadata.name);
    if (!machine) {
      if (world.staleReady) continue;
      store.patch(refOf(node), { status: { conditions: ready('Unknown', 'Kubelet stopped posting node status.') } });
      continue;
    }
    const [address, bootID] = [machine.kubelet?.address, machine.bootId];
    const [networked, kubeletVersion] = [isNetworked(machine), `v${machine.kubelet?.version}`];
    const { addresses, nodeInfo, conditions } = node.status ?? {};
    const same =
      addresses?.[0].address === address && nodeInfo.kubeletVersion === kubeletVersion && nodeInfo.bootID === bootID;
    if (same && conditions[0].status === (networked ? 'True' : 'False')) continue;
    const status = {
      addresses: [{ type: 'InternalIP', address }],
      nodeInfo: { kubeletVersion, bootID },
      conditions: networked ? ready('True') : ready('False', 'reason:NetworkPluginNotReady'),
    };
    store.patch(refOf(node), { status });
  }
}

/** A /24 each, out of an IPv4 subnet of /16 or more. */
function allocateRanges(store: Store, subnet: string | undefined): void {
  const nodes = store.list('Node');
  const lacking = nodes.filter(({ spec }) => !spec?.podCIDRs);
  if (!subnet || lacking.length === 0) return;
  const taken = new Set(nodes.flatMap(({ spec }) => spec?.podCIDRs ?? []));
  const [first, second = 0, , , prefix = 16] = subnet.split(/[./]/).map(Number);
  const rangeAt = (index: number) => `${first}.${second + (index >> 8)}.${index % 256}.0/24`;
  let index = 0;
  for (const node of lacking) {
    while (taken.has(rangeAt(index))) index++;
    store.patch(refOf(node), { spec: { podCIDRs: index < 2 ** (24 - prefix) ? [rangeAt(index++)] : [] } });
  }
}

const hashOf = (owner: ApiObject) => sha256(canonical(owner.spec.template)).slice(0, 8);

/** Those of an earlier template are deleted first, unless they are replaced `OnDelete`. */
function currentPods(store: Store, owner: ApiObject): ApiObject[] {
  const prefix = `${owner.metadata.name}-${hashOf(owner)}-`;
  const owned = store
    .list('Pod')
    .filter(
      ({ metadata }) =>
        metadata.ownerReferences?.[0]?.name === owner.metadata.name && !metadata.annotations?.[STAND_IN],
    );
  if (owner.spec.updateStrategy?.type === 'OnDelete') return owned;
  for (const pod of owned) if (!pod.metadata.name.startsWith(prefix)) store.delete(refOf(pod));
  return owned.filter((pod) => pod.metadata.name.startsWith(prefix));
}

const TOKEN = { name: 'kube-api-access', projected: { sources: [{ serviceAccountToken: { path: 'token' } }] } };

function createPod(world: World, store: Store, owner: ApiObject, nodeName: string): void {
  if (world.podRefusal) return;
  const { apiVersion, kind, metadata, spec } = owner;
  const name = `${metadata.name}-${hashOf(owner)}-${store.revision}`;
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, controller: true }];
  const ref = { apiVersion: 'v1', kind: 'Pod', namespace: metadata.namespace, name };
  const given = () => JSON.stringify([spec, store.get({ ...ref, kind: 'ConfigMap', name: metadata.name })?.data]);
  const crashes = [...world.crashingPods].some((word) => given().includes(word));
  if (crashes) world.note(nodeName, 'crash', metadata.name);
  const status = {
    phase: 'Running',
    conditions: ready('False'),
    containerStatuses: [{ restartCount: 3, state: { terminated: { reason: 'Error' } } }],
  };
  store.patch(ref, {
    metadata: { ...spec.template.metadata, ownerReferences },
    spec: { nodeName, volumes: [TOKEN], containers: spec.template.spec?.containers?.map(({ image }) => ({ image })) },
    ...(crashes && { status }),
  });
}

function runDaemonSet(world: World, store: Store, set: ApiObject): void {
  const served = new Set(currentPods(store, set).map(({ spec }) => spec.nodeName));
  const names = store.list('Node').map(({ metadata }) => metadata.name);
  for (const name of names) if (!served.has(name)) createPod(world, store, set, name);
  const counts = { desiredNumberScheduled: names.length, updatedNumberScheduled: names.length };
  store.patch(refOf(set), { status: { observedGeneration: set.metadata.generation, ...counts } });
}

/** Spreads the replicas over the nodes that are Ready, uncordoned and tolerated. A replica with no place is not made. */
function runDeployment(world: World, store: Store, deployment: ApiObject): void {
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
    createPod(world, store, deployment, place);
    placed.push(place);
  }
  const status = { observedGeneration: deployment.metadata.generation, updatedReplicas: placed.length };
  store.patch(refOf(deployment), { status });
}
