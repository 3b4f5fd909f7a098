// Rolling the file's settings out to the hosts in service. An upgrade does the same, at a new version.
import { canonical } from '../../cluster/json.ts';
import { ALL_PHASES, type Phase, phasesIn } from '../../cluster/phases.ts';
import { controlPlaneGroup, type Group, workerGroups } from '../../cluster/rollout.ts';
import { isControlPlane, movesEndpoint, type Site } from '../../cluster/site.ts';
import type { HostSpec, Rollout } from '../../cluster/spec.ts';
import { imagesOf } from '../../cluster/versions.ts';
import { spread } from '../runtime/batching.ts';
import { saveRecord } from '../runtime/claim.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import { mayDisrupt } from '../runtime/turns.ts';
import { changeControlPlane, changeNode, identify } from './change-host.ts';
import { passEtcdStopover } from './etcd-stopover.ts';
import { rolling } from './rolling.ts';
import { applyObjects, certs, kubeconfig, kubeletCertificate } from './shared.ts';
import type { Applying, Work } from './work.ts';

/** What is already down on the control plane is mended first, at once, and outside any window. */
export function repair(op: Applying, work: Work): Promise<void> {
  const { basis, skip } = op.input;
  const unhealthy = op.nodes.filter(({ address }) => basis.unhealthy.includes(address));
  return op.everywhere(unhealthy, async (node) => {
    const site = op.site();
    if (work.allows('certs')) await certs(op, site, node);
    if (work.allows('kubeconfig')) await kubeconfig(op, site, node);
    if (work.allows('kubelet-start')) await kubeletCertificate(op, site, node);
    await op.on(node, 'repair').repair(site, node, { skip, upgrading: op.record.upgrade !== undefined });
  });
}

const stageImages = defineHostTask('images', async (op, host, site: Site) => {
  const node = await identify(op, host);
  await op.on(node, 'stage').stageImages(site, node);
});

/** etcd's version can change without that of Kubernetes, by `imageTag` or a patch. An upgrade has its own snapshot. */
export async function snapshotBeforeEtcdChange(op: Applying, work: Work): Promise<void> {
  const site = op.site();
  const nodes = op.nodes.filter((node) => isControlPlane(node) && work.planOf(node)?.phases.includes('etcd/local'));
  if (site.settings.kubeadm.etcd.external || op.input.upgrades.length > 0 || nodes.length === 0) return;
  await op.anywhere(undefined, 'etcd/snapshot').snapshotBeforeEtcd(site, op.record, nodes);
}

/** A worker whose endpoint was Slipway's own has just lost it, so it moves at once and under no policy. */
const proveEndpoint = defineHostTask('endpoint', async (op, host, site: Site) => {
  const node = await identify(op, host);
  await op.on(node, 'endpoint/prove').proveEndpoint(site);
  const { applied } = op.record;
  if (!applied.virtualIp || isControlPlane(node)) return;
  const running = { ...site, settings: applied };
  await op.on(node, 'restart/kubelet', 'committed').reconnectKubelet(running, node);
});

export async function reconfigure(op: Applying, work: Work): Promise<void> {
  const site = op.site();
  // Nothing is stopped for an image that its host cannot get.
  if (canonical(imagesOf(site.settings)) !== canonical(imagesOf(op.record.applied)))
    await spread(op, work.members, stageImages(site));
  await passEtcdStopover(op, work, site, work.members);
  await snapshotBeforeEtcdChange(op, work);
  await rollControlPlane(op, work, site, work.members);
  await rollClusterWide(op, work, site, work.members);
  await rollWorkers(op, work, site, work.members);
}

export async function rollControlPlane(op: Applying, work: Work, site: Site, hosts: HostSpec[]): Promise<void> {
  const due = hosts.filter((host) => isControlPlane(host) && work.needs(host, ...phasesIn('control-plane')));
  await rolling(op, controlPlaneGroup(op.input.cluster, due, op.input.cluster.rollout.canary), async (host) => {
    await changeControlPlane(op, work, site, host);
    if (!work.needs(host, ...phasesIn('node'))) work.done.add(host.address);
  });
}

/** The configuration in the API, the control plane's kubelets, and the addons. */
export async function rollClusterWide(op: Applying, work: Work, site: Site, hosts: HostSpec[]): Promise<void> {
  const { cluster, objects, upgrades, whole } = op.input;
  const due = (phase: (typeof objects)[number]) =>
    work.allows(phase) && (upgrades.length > 0 || objects.includes(phase));
  const controlPlane = hosts.filter(isControlPlane);
  const hadCanary = controlPlane.some((host) => work.needs(host, ...phasesIn('control-plane')));

  // Before cluster-info, any kubelet or kube-proxy is pointed there.
  if (movesEndpoint(op.input.cluster, op.record.applied)) await spread(op, hosts, proveEndpoint(site));
  await applyObjects(op, site, phasesIn('config').filter(due));
  await rollNodes(
    op,
    work,
    site,
    controlPlaneGroup(op.input.cluster, controlPlane, hadCanary ? 0 : cluster.rollout.canary),
  );
  if (phasesIn('addon').some(due)) await mayDisrupt(op, cluster.rollout.windows);
  await applyObjects(op, site, phasesIn('addon').filter(due), op.site(op.record.applied));
  if (whole || upgrades.length > 0)
    await saveRecord(op, () => ({ applied: site.settings, upgrade: undefined, formerEndpoint: site.formerEndpoint }));
}

export async function rollWorkers(op: Applying, work: Work, site: Site, hosts: HostSpec[]): Promise<void> {
  for (const group of workerGroups(op.input.cluster, hosts)) await rollNodes(op, work, site, group);
}

const change = defineHostTask(
  'change',
  (op, host, { site, due, rollout }: { site: Site; due: Phase[]; rollout: Rollout }) =>
    changeNode(op, { needs: (_, ...phases) => phases.some((phase) => due.includes(phase)) }, site, host, rollout),
);

function rollNodes(op: Applying, work: Work, site: Site, group: Group): Promise<void> {
  const hosts = group.hosts.filter((host) => work.needs(host, ...phasesIn('node')));
  const hostTask = change(
    (host) => ({ site, due: ALL_PHASES.filter((phase) => work.needs(host, phase)), rollout: group.rollout }),
    ({ address }) => {
      if (site.settings.version === op.input.cluster.settings.version) work.done.add(address);
    },
  );
  return rolling(op, { ...group, hosts }, hostTask);
}
