// Hosts that kubeadm joined, seen as the members that they are about to become.
import type { Read } from '../../activities/runtime/contract.ts';
import { hostRecordOf } from '../../activities/state/records.ts';
import type { Installation } from '../../cluster/adoption.ts';
import type { JsonObject } from '../../cluster/json.ts';
import { refusal } from '../../cluster/problem.ts';
import type { ClusterRecord } from '../../cluster/records.ts';
import { isOwnCa } from '../../cluster/rotation.ts';
import { isControlPlane, siteOf } from '../../cluster/site.ts';
import type { Cluster, HostSpec, Node, Settings } from '../../cluster/spec.ts';
import { type HostObservation, identified, type Survey } from '../../cluster/survey.ts';
import { eachHost, runningSite } from '../../inspect/survey.ts';
import { hashOfCa } from '../../render/pki/x509.ts';
import { etcdIdentity, mainContainer } from '../../render/reverse/manifest.ts';
import { staticPod } from '../../render/static-pods.ts';
import { documentsOf, parseText } from './documents.ts';

function versionOn({ manifests }: Installation): string | undefined {
  const image = mainContainer(manifests['kube-apiserver'] ?? {})?.image;
  return typeof image === 'string' ? /:v(\d+\.\d+\.\d+)/.exec(image)?.[1] : undefined;
}

/** Otherwise Slipway would look for the member, and for its data, in the wrong place. */
function assertSameMember(manifest: JsonObject, settings: Settings, node: Node): void {
  const expected = etcdIdentity(staticPod('etcd', settings, { ...node, patches: [] }));
  const odd = etcdIdentity(manifest).filter((fact) => !expected.includes(fact));
  if (odd.length === 0) return;
  throw refusal(
    'Adoption',
    `Its etcd runs with ${odd.join(', ')}, which does not follow from kubeadm-config and the node's name and address.`,
    'Make them agree, such as by setting etcd.local.dataDir in kubeadm-config to the folder in use, and adopt again.',
    node.address,
  );
}

/** The settings are the cluster's own and never the file's, so an edit before the first `apply` is a change like any other. */
async function firstRecord(read: Read, cluster: Cluster, found: Map<HostSpec, Installation>): Promise<ClusterRecord> {
  const servers = cluster.hosts.filter(isControlPlane).map((spec) => {
    const installation = found.get(spec);
    if (installation?.ca && hashOfCa(installation.ca) === cluster.adopt)
      return { spec, ca: installation.ca, installation };
    throw refusal(
      'Adoption',
      'It does not answer, or is no control-plane host of the cluster that `adopt` in the file names.',
      'Adopt with the hosts that run the control plane now, and add others afterwards. For a new cluster, remove the `adopt` line.',
      spec.address,
    );
  });
  const [first] = servers;
  if (!first) throw new Error('A cluster has at least one control-plane host.');
  const kubeadm = await read(first.spec, 'readKubeadmCluster', { ...siteOf(cluster), ca: first.ca });
  const missing = kubeadm.nodes.find(
    ({ name, controlPlane }) => controlPlane && !servers.some(({ installation }) => installation.name === name),
  );
  if (missing)
    throw refusal(
      'Adoption',
      `The control-plane node ${missing.name} is not in the file.`,
      'List it, or remove it with kubeadm.',
    );
  const { settings } = parseText(documentsOf(kubeadm).text());
  const astray = servers.find(({ installation }) => versionOn(installation) !== settings.version);
  if (astray) {
    const reason = `Its API server is ${versionOn(astray.installation) ?? 'of no known release'}, but kubeadm-config says ${settings.version}.`;
    throw refusal('Adoption', reason, 'Finish the upgrade with kubeadm first.', astray.spec.address);
  }
  const { kubeletArtifact, timeouts, skipPhases, files } = cluster.settings;
  return {
    format: 1,
    // Each attempt at the adoption arrives at the same one.
    id: hashOfCa(first.ca).replace(/^sha256:(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5'),
    name: cluster.name,
    revision: [0, 0],
    stage: 'running',
    seed: first.spec.address,
    ca: first.ca,
    applied: { ...settings, kubeletArtifact, timeouts, skipPhases, files },
    started: settings.version,
    members: [],
  };
}

/**
 * A host without a record is adopted if its kubelet trusts this cluster's CA, and the API has its Node. A cluster
 * without a record is adopted only by a file that names its CA.
 */
export async function withAdoptees(
  read: Read,
  cluster: Cluster,
  survey: Survey,
): Promise<{ survey: Survey; adoptees: string[] }> {
  const strangers = survey.hosts.filter(
    ({ spec, seen }) => seen && !seen.record && seen.facts.kubeletKubeconfigs.length > 0 && spec.hold === undefined,
  );
  const wanted = survey.record
    ? survey.record.stage === 'running' && strangers.length > 0
    : cluster.adopt !== undefined;
  if (!wanted) return { survey, adoptees: [] };

  const found = new Map(
    await eachHost(strangers, async ({ spec }) => [spec, await read(spec, 'readInstallation')] as const),
  );
  const record = survey.record ?? (await firstRecord(read, cluster, found));
  const site = runningSite(cluster, { record });
  const server = cluster.hosts.find((spec) => isControlPlane(spec) && found.get(spec)?.ca === record.ca);
  const live = { ...survey, record };
  if (!survey.nodes && server) {
    [live.etcd, live.nodes] = await Promise.all([read(server, 'observeEtcd', site), read(server, 'listNodes', site)]);
    live.server = server.address;
  }
  const names = new Set(live.nodes?.map(({ name }) => name));
  const adoptees: string[] = [];
  const hosts = survey.hosts.map((observed): HostObservation => {
    const { spec, seen } = observed;
    const { ca, name, kubelet, manifests } = found.get(spec) ?? {};
    if (!seen || !isOwnCa(ca, record) || name === undefined || !names.has(name)) return observed;
    adoptees.push(spec.address);
    const role = manifests?.['kube-apiserver'] ? 'control-plane' : 'worker';
    const criSocket = spec.criSocket ?? (seen.facts.criSockets.length > 1 ? kubelet?.criSocket : undefined);
    const { node } = identified({ ...spec, name, role, criSocket }, seen, undefined);
    if (manifests?.etcd) assertSameMember(manifests.etcd, record.applied, node);
    const owner = { id: record.id, name: record.name };
    return { ...observed, seen: { ...seen, record: hostRecordOf(record.applied, node, owner, true) } };
  });
  return { survey: { ...live, hosts }, adoptees };
}
