// `slipway adopt`: from a running kubeadm cluster to its cluster file. It only reads.
import { posix } from 'node:path';
import type { Read } from '../activities/runtime/contract.ts';
import type { FoundNode, Installation } from '../cluster/adoption.ts';
import { EVERYTHING } from '../cluster/intent.ts';
import { canonicalIp, isIp, isIpv6 } from '../cluster/net.ts';
import type { Change } from '../cluster/plan.ts';
import { Failure, messageOf, type Problem, refusal } from '../cluster/problem.ts';
import { isControlPlane, siteOf } from '../cluster/site.ts';
import { type Cluster, componentsOf, type HostSpec } from '../cluster/spec.ts';
import { identified } from '../cluster/survey.ts';
import { defaultPatchOf, OLDEST_MINOR } from '../cluster/versions.ts';
import { eachHost } from '../inspect/survey.ts';
import { documentsOf, nameFrom, parseText, textOf } from '../planner/adopt/documents.ts';
import { adoptedFiles, type SourceFile } from '../planner/adopt/files.ts';
import { flagValue } from '../render/flags.ts';
import { hashOfCa } from '../render/pki/x509.ts';
import { kubeletEdits } from '../render/reverse/components.ts';
import { flagsOf, patchesFor } from '../render/reverse/manifest.ts';
import { staticPod } from '../render/static-pods.ts';
import { type ClientOptions, ClusterClient } from './cluster.ts';

export interface AdoptOptions {
  address: string;
  name?: string;
  /** The `ssh` block, as it is to stand in the file. */
  ssh: object;
  /** Where the caller will save `files`, from the cluster file. Without it, the file lists none. */
  filesFolder?: string;
}

const HEAD = { apiVersion: 'slipway/v1', kind: 'Cluster' };
const STAND_IN = { apiVersion: 'kubeadm.k8s.io/v1beta4', kind: 'ClusterConfiguration' };

const note = (reason: string, remedy: string, host?: string): Problem => ({
  name: 'Unrepresented',
  reason,
  remedy,
  host,
});

function clusterIn(text: string): Cluster {
  const { cluster } = parseText(text);
  if (!cluster) throw new Error('The text has no Cluster document.');
  return cluster;
}

/** Enough of a file to reach one host. */
function lone({ address, name = 'kubernetes', ssh }: AdoptOptions): Cluster {
  const cluster = { ...HEAD, name, ssh, network: 'none', hosts: [{ address, role: 'control-plane' }] };
  const networking = { serviceSubnet: isIpv6(address) ? '2001:db8::/112' : '192.0.2.0/24' };
  return clusterIn(
    [cluster, { ...STAND_IN, kubernetesVersion: defaultPatchOf(OLDEST_MINOR), networking }].map(textOf).join('---\n'),
  );
}

async function firstLook(read: Read, cluster: Cluster) {
  const site = siteOf(cluster);
  const [given] = site.controlPlane;
  const installation = given && (await read(given, 'readInstallation'));
  const flags = flagsOf(installation?.manifests['kube-apiserver']);
  if (!given || !installation?.ca || !flags) {
    throw refusal(
      'NotKubeadm',
      'It has no API server manifest as kubeadm writes it.',
      'Give the address of a control-plane host of a kubeadm cluster.',
      given?.address,
    );
  }
  const address = flagValue(flags, 'advertise-address') ?? given.address;
  const host = { ...given, address, bindPort: Number(flagValue(flags, 'secure-port') ?? 6443) };
  const certificatesDir = posix.dirname(flagValue(flags, 'service-account-key-file') ?? '');
  if (flagValue(flagsOf(installation.manifests['kube-controller-manager']) ?? [], 'cluster-signing-key-file') === '') {
    const reason = 'The cluster has an external CA, and Slipway must sign certificates itself.';
    throw refusal('ExternalCA', reason, "Put the CA's key on the control-plane hosts first.");
  }
  const settings = { ...site.settings, kubeadm: { ...site.settings.kubeadm, certificatesDir } };
  const found = await read(host, 'readKubeadmCluster', { ...site, settings });
  return { ...found, host, name: installation.name, ca: installation.ca };
}

function entryOf({ name, addresses, advertised, controlPlane, labels, taints }: FoundNode, contact?: HostSpec) {
  const address = contact?.address ?? advertised ?? addresses[0] ?? '';
  const usual = taints.length === Number(controlPlane) && taints.every(({ key }) => key.endsWith('.io/control-plane'));
  return {
    address,
    secondAddress: addresses.find((other) => isIpv6(other) !== isIpv6(address)),
    role: controlPlane ? 'control-plane' : 'worker',
    name,
    ssh: contact && contact.ssh.host !== address ? { host: contact.ssh.host } : undefined,
    labels: Object.keys(labels).length > 0 ? labels : undefined,
    taints: usual ? undefined : taints,
  };
}

async function editsOn(read: Read, cluster: Cluster, spec: HostSpec, left: Problem[]) {
  const { settings } = cluster;
  const [seen, found] = await Promise.all([read(spec, 'observe', siteOf(cluster)), read(spec, 'readInstallation')]);
  const criSocket = seen.facts.criSockets.length > 1 ? found.kubelet?.criSocket : undefined;
  const { node } = identified({ ...spec, criSocket }, seen, undefined);
  const kubelet = found.kubelet && kubeletEdits(settings, node, found.kubelet);
  const patches = (isControlPlane(node) ? componentsOf(settings) : [])
    .flatMap((component) => {
      const manifest = found.manifests[component];
      return manifest ? patchesFor(component, staticPod(component, settings, node), manifest) : [];
    })
    .concat(kubelet?.patches ?? []);
  left.push(...remarks(found).map((problem) => ({ ...problem, host: spec.address })));
  return { criSocket, kubeletArgs: kubelet?.kubeletArgs, patches: patches.length > 0 ? patches : undefined };
}

function remarks({ dropIns, manifests }: Installation): Problem[] {
  const founder = manifests.etcd && flagValue(flagsOf(manifests.etcd) ?? [], 'initial-cluster-state') !== 'existing';
  return [
    ...dropIns.map((name) =>
      note(`The kubelet's drop-in ${name} is not in the file.`, 'It stays in force. Hosts that join do not get it.'),
    ),
    ...(founder
      ? [
          {
            name: 'EtcdFounder',
            reason: 'As kubeadm left it, its etcd would start an empty cluster if it lost its data.',
            remedy:
              "Slipway mends that at etcd's next restart, such as in an upgrade. Until then, remove the host rather than wipe etcd's folder.",
          },
        ]
      : []),
  ];
}

const changeNote = ({ what, reason, diff }: Omit<Change, 'phase'>, when: string, host?: string): Problem => ({
  ...note(`${what}: ${reason}.`, `${when} would change it. To keep it, say so in the file.`, host),
  evidence: diff?.split('\n').slice(2),
});

/** Whatever a plan still finds is what the file does not say. */
async function unsaid(client: ClusterClient, first: HostSpec): Promise<Problem[]> {
  try {
    const [{ plan }, addons] = await Promise.all([
      client.proposeApply(EVERYTHING, { readOnly: true }),
      client.read(first, 'editedAddons', siteOf(client.cluster)),
    ]);
    return [
      ...plan.hosts.flatMap(({ address, changes }) =>
        changes.map((change) => changeNote(change, 'The second `apply`', address)),
      ),
      ...plan.hosts
        .filter(({ action }) => action === 'join')
        .map(({ address, note: why = 'It is not seen as a member.' }) =>
          note(why, '`apply` would join it anew. Mend it with kubeadm first.', address),
        ),
      ...plan.changes.map((change) => changeNote(change, 'The second `apply`')),
      ...addons.map((change) => changeNote(change, 'The next upgrade or change of settings')),
    ];
  } catch (error) {
    if (error instanceof Failure) return error.problems;
    throw error;
  }
}

async function using<T>(cluster: Cluster, options: ClientOptions, work: (client: ClusterClient) => Promise<T>) {
  const client = new ClusterClient({ cluster, warnings: [] }, options);
  return work(client).finally(() => client.close());
}

/** The text of the file, and all that it does not represent. */
export function clusterFileOf(
  given: AdoptOptions,
  options: ClientOptions,
): Promise<{ content: string; files: SourceFile[]; left: Problem[] }> {
  if (!isIp(given.address)) {
    const reason = `${JSON.stringify(given.address)} is not an IP address.`;
    throw refusal('Usage', reason, 'Give that of a control-plane host.');
  }
  return using(lone({ ...given, address: canonicalIp(given.address) }), options, async ({ read, cluster: alone }) => {
    const found = await firstLook(read, alone);
    const documents = documentsOf(found);
    const { left } = documents;
    const kubeadm = documents.text(found.host.bindPort);
    const { clusterName } = parseText(kubeadm).settings.kubeadm;
    const name = given.name ?? nameFrom(clusterName);
    const fileWith = (hosts: object[], files?: object[]) =>
      '# Read from a running kubeadm cluster. The first `slipway apply` only records that it is yours.\n' +
      textOf({
        ...HEAD,
        name,
        adopt: hashOfCa(found.ca),
        ssh: given.ssh,
        network: 'none',
        prepare: false,
        hosts,
        files,
      }) +
      `---\n${kubeadm}`;

    for (const node of found.nodes.filter(({ addresses }) => addresses.length === 0))
      left.push(note(`Node ${node.name} has no internal address, so it is left out.`, 'Add it to hosts yourself.'));
    for (const { name, advertised, addresses } of found.nodes) {
      if (advertised === undefined || addresses.includes(advertised)) continue;
      const reason = `Node ${name} has the address ${addresses.join(', ')}, and would get ${advertised} when its kubelet is taken over.`;
      left.push(note(reason, 'To keep it, give the host a node-ip in kubeletArgs.', advertised));
    }
    const entries = found.nodes
      .filter(({ addresses }) => addresses.length > 0)
      .sort((a, b) => Number(b.controlPlane) - Number(a.controlPlane))
      .map((node) => entryOf(node, node.name === found.name ? found.host : undefined));
    const plain = clusterIn(fileWith(entries));
    const edits = await eachHost(plain.hosts, (spec) =>
      editsOn(read, plain, spec, left).catch((error: unknown) => {
        const reason = `It could not be read, so the file lacks its edits: ${messageOf(error)}`;
        left.push(note(reason, 'Make it reachable with this login, and adopt again.', spec.address));
        return { hold: 'slipway adopt could not read it' };
      }),
    );
    const hosts = entries.map((entry, index) => ({ ...entry, ...edits[index] }));
    const cluster = clusterIn(fileWith(hosts));
    const { entries: files, sources } = await adoptedFiles(read, cluster, given.filesFolder, left);
    return {
      content: fileWith(hosts, files.length > 0 ? files : undefined),
      files: sources,
      left: [...left, ...(await using(cluster, options, (client) => unsaid(client, found.host)))],
    };
  });
}
