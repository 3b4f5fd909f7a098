import type { FileToWrite } from '../../access/host.ts';
import { KUBELET_BINARY, KUBELET_UNIT, MANIFESTS } from '../../cluster/paths.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import { COMPONENTS, componentsOf, type Node } from '../../cluster/spec.ts';
import { kubeletFiles } from '../../render/kubelet.ts';
import { pairPaths } from '../../render/pki/certificates.ts';
import { kubeletKubeconfig } from '../../render/pki/kubeconfigs.ts';
import { stampDropIn, stampPath } from '../../render/stamp.ts';
import { takeover } from '../adoption/kubelet.ts';
import { mayRestart } from '../etcd/membership.ts';
import { converge, type Difference, type Resource } from '../resources/converge.ts';
import { files } from '../resources/files.ts';
import { awaitInstance } from '../resources/instance.ts';
import { clearInbox, keptBy, managedFiles } from '../resources/managed-files.ts';
import { readManifest } from '../resources/manifest.ts';
import { restartReason, runningService, type Service } from '../resources/service.ts';
import { halt } from '../resources/swap.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { staleCheckpoints } from './kubelet-checkpoints.ts';
import { awaitKubelet } from './kubelet-health.ts';
import { kubeletArtifact, RELEASES, stagedPath, stageKubelet } from './stage.ts';

export function kubeletTrust({ settings, endpoint, ca = '' }: Site, node: Node): FileToWrite[] {
  return [
    { path: pairPaths(settings, 'ca').cert, content: ca, mode: 0o644 },
    kubeletKubeconfig(settings, node, endpoint, ca),
  ];
}

function binary(at: Attempt, site: Site, node: Node): Resource {
  const { version } = site.settings;
  return {
    async check() {
      const [artifact, digests] = await Promise.all([
        kubeletArtifact(at, site, node),
        at.host.digests([KUBELET_BINARY]),
      ]);
      if (digests.get(KUBELET_BINARY) !== artifact.sha256) {
        return [{ what: KUBELET_BINARY, reason: digests.size === 0 ? 'missing' : `becomes ${version}` }];
      }
      const leftover = (await at.host.list(RELEASES)).includes(version);
      return leftover ? [{ what: RELEASES, reason: 'left by an interrupted change' }] : [];
    },
    async apply(differences) {
      if (differences.some(({ what }) => what === KUBELET_BINARY)) {
        await stageKubelet(at, site, node);
        if (isControlPlane(node)) await haltStaticPods(at, site, node);
        await at.change.copy(stagedPath(version), KUBELET_BINARY, 0o755);
      }
      await at.change.remove([RELEASES]);
    },
  };
}

export async function runsControlPlane(at: Attempt, { settings }: Site): Promise<boolean> {
  return (await readManifest(at, settings.kubeadm.etcd.external ? 'kube-apiserver' : 'etcd')) !== undefined;
}

/**
 * Another kubelet version may give the static pods new identities and restart them, some seconds after it reports
 * healthy. Stopping them together with the old kubelet makes that restart certain, single and possible to wait for.
 */
async function haltStaticPods(at: Attempt, site: Site, node: Node): Promise<void> {
  if (await runsControlPlane(at, site)) await halt(at, node, COMPONENTS);
}

/** The wait is part of the restart, so that a kubelet that exits at once is reported with its log. */
function running(at: Attempt, site: Site, node: Node, service: Service, started?: () => Promise<void>): Resource {
  return runningService(at, service, async () => {
    await at.change.folder(MANIFESTS, 0o755);
    await at.change.service(KUBELET_UNIT, 'restart');
    await started?.();
    await awaitKubelet(at, site, node);
  });
}

function checkpoints(at: Attempt, site: Site, node: Node): Resource {
  return {
    check: () => staleCheckpoints(at, site, node),
    async apply(differences) {
      // A running kubelet would write them again.
      await halt(at, node, []);
      await at.change.remove(differences.map(({ what }) => what));
    },
  };
}

/** `started` is called as soon as a new instance has taken the former's place. */
export function kubeletResources(at: Attempt, site: Site, node: Node, started?: () => Promise<void>): Resource[] {
  const inputs = [...kubeletTrust(site, node), ...kubeletFiles(site.settings, node)];
  const service = {
    unit: KUBELET_UNIT,
    inputs: [KUBELET_BINARY, ...[...inputs, ...keptBy('kubelet', site, node)].map(({ path }) => path)],
  };
  const rendered = [...inputs, stampDropIn(service.unit, service.inputs)];
  return [
    takeover(at),
    binary(at, site, node),
    checkpoints(at, site, node),
    managedFiles(at, site, node, 'kubelet'),
    files(at, rendered),
    running(at, site, node, service, started),
  ];
}

/** Restarting a control-plane kubelet counts as taking its etcd member down. */
export async function passGate(at: Attempt, site: Site, node: Node, differs: () => Promise<boolean>): Promise<void> {
  if (!isControlPlane(node) || !(await runsControlPlane(at, site)) || !(await differs())) return;
  await mayRestart(at, site, node, { etcd: true });
}

export async function kubeletDifferences(at: Attempt, site: Site, node: Node): Promise<Difference[]> {
  return (await Promise.all(kubeletResources(at, site, node).map((resource) => resource.check(new Set())))).flat();
}

/** For a host that joins or is down. One that is in service gets `changeKubelet`. */
export async function kubeletStart(at: Attempt, site: Site, node: Node): Promise<void> {
  await passGate(at, site, node, async () => (await kubeletDifferences(at, site, node)).length > 0);
  await converge(at, ...kubeletResources(at, site, node));
  await awaitKubelet(at, site, node);
  await clearInbox(at, keptBy('kubelet', site, node));
}

/** Restarts the kubelet if it has not loaded its present certificate, and changes none of its files. */
export async function reloadKubelet(at: Attempt, site: Site, node: Node): Promise<void> {
  const service: Service = { unit: KUBELET_UNIT, inputs: [], partial: true };
  await passGate(at, site, node, async () => (await restartReason(at, service, new Set())) !== undefined);
  // An adopted host's kubelet has yet to record its starts.
  const stamp = stampDropIn(KUBELET_UNIT, []);
  if ((await readFile(at, stamp.path)) === undefined) await at.change.write([stamp]);
  await converge(at, running(at, site, node, service));
  await awaitKubelet(at, site, node);
}

/** A kubelet registers its Node only when it starts, so a host whose Node is gone must restart it. */
export async function oweKubeletRestart(at: Attempt): Promise<void> {
  const path = stampPath(KUBELET_UNIT);
  if ((await readFile(at, path)) !== undefined) await at.change.remove([path]);
}

export async function awaitStaticPods(at: Attempt, site: Site, node: Node): Promise<void> {
  for (const component of componentsOf(site.settings)) await awaitInstance(at, site, node, component);
}
