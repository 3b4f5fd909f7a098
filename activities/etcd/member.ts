// The etcd member on one host: its pod and its data.
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import type { Site } from '../../cluster/site.ts';
import type { Component, Node, Settings } from '../../cluster/spec.ts';
import { atLeast } from '../../cluster/versions.ts';
import { manifestPath, peerUrl, staticPod } from '../../render/static-pods.ts';
import { converge, type Resource } from '../resources/converge.ts';
import { flagIn, type Manifest, readManifest } from '../resources/manifest.ts';
import { previousPaths } from '../resources/previous-manifest.ts';
import { runningPods, type WantedPod } from '../resources/static-pod.ts';
import { halt, sandboxesOf } from '../resources/swap.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { etcdOf } from '../runtime/clients.ts';

export type Peers = { name: string; peerUrl: string }[];

interface FirstStart {
  peers?: Peers;
  state?: 'new' | 'existing';
}

function peersIn(manifest: Manifest | undefined): Peers | undefined {
  return flagIn(manifest, 'initial-cluster')
    ?.split(',')
    .map((entry) => {
      const [name = '', url = ''] = entry.split('=');
      return { name, peerUrl: url };
    });
}

/**
 * `--initial-cluster` matters only at the first start, so it is kept as it is on the host and never causes a restart.
 * With `existing`, a member that has lost its disk fails to start rather than founding an empty cluster.
 */
export function wantedEtcd(site: Site, node: Node, first?: FirstStart): WantedPod {
  return {
    component: 'etcd',
    unused: first !== undefined,
    podFor: (found) =>
      staticPod('etcd', site.settings, node, {
        initialCluster: first?.peers ?? peersIn(found) ?? [{ name: node.name, peerUrl: peerUrl(node.address) }],
        state: first?.state ?? 'existing',
      }),
  };
}

export function etcdPod(at: Attempt, site: Site, node: Node, first?: FirstStart): Resource {
  return runningPods(at, site, node, [wantedEtcd(site, node, first)]);
}

/** etcd makes this folder in one rename, so it is there whole or not at all. */
export async function hasEtcdData(at: Attempt, settings: Settings): Promise<boolean> {
  if (settings.kubeadm.etcd.external) return false;
  return (await at.host.list(`${settings.kubeadm.etcd.local.dataDir}/member`)).includes('wal');
}

/**
 * Starts the cluster's first member, which `etcd` must then start again. Only the runbook's seed gets here, and only
 * before the cluster is founded.
 */
export async function foundEtcd(at: Attempt, site: Site, node: Node): Promise<void> {
  const founding = flagIn(await readManifest(at, 'etcd'), 'initial-cluster-state') === 'new';
  if (founding || !(await hasEtcdData(at, site.settings)))
    await converge(at, etcdPod(at, site, node, { state: 'new' }));
}

export function etcd(at: Attempt, site: Site, node: Node, first?: FirstStart): Promise<void> {
  return converge(at, etcdPod(at, site, node, first));
}

/** Starts a member that has been added to the cluster, or waits for it if an earlier attempt did. */
export async function startMember(at: Attempt, site: Site, node: Node, peers: Peers): Promise<void> {
  await converge(at, etcdPod(at, site, node, (await hasEtcdData(at, site.settings)) ? undefined : { peers }));
}

export function holdsEtcdData(at: Attempt, site: Site): Promise<boolean> {
  return hasEtcdData(at, site.settings);
}

/** Takes static pods off the host. When this returns, their containers have stopped. */
async function stopPods(at: Attempt, node: Node, components: Component[]): Promise<void> {
  const manifests = components.map(manifestPath);
  const sandboxes = await Promise.all(components.map((component) => sandboxesOf(at, node, component)));
  await at.uninterrupted(`stopping ${components.join(', ')} on ${node.name}`, async () => {
    if (sandboxes.flat().length > 0 || (await at.host.read(manifests)).size > 0) await halt(at, node, components);
    await at.change.remove([...manifests, ...components.flatMap(previousPaths)]);
    const kubelet = await at.host.service(KUBELET_UNIT);
    if (kubelet.exists && !kubelet.active) await at.change.service(KUBELET_UNIT, 'restart');
  });
}

/** For a host that is no member: its data would stop it from joining. The data is kept, under another name. */
export async function retireMember(at: Attempt, site: Site, node: Node): Promise<void> {
  await stopPods(at, node, ['etcd']);
  await setDataAside(at, site);
}

/** etcd must have stopped. */
export async function setDataAside(at: Attempt, site: Site): Promise<void> {
  const { dataDir } = site.settings.kubeadm.etcd.local;
  if (!(await at.host.list(dataDir)).includes('member')) return;
  const aside = `${dataDir}/former-member-${Date.now()}`;
  await at.change.move(`${dataDir}/member`, aside);
  at.did(`moved former etcd data to ${aside}`);
}

/** Those whose members run an older release than this. */
export async function etcdMembersBefore(at: Attempt, site: Site, nodes: Node[], release: string): Promise<Node[]> {
  const etcd = await etcdOf(at, site);
  const states = await Promise.all(nodes.map(({ address }) => etcd(address).status(true)));
  return nodes.filter((_, index) => !atLeast(states[index]?.version ?? release, release));
}
