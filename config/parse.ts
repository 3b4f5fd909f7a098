// From the text of a cluster file, or of a plain kubeadm file, to a spec.
import { deflateRawSync } from 'node:zlib';
import type { Cluster, HostSpec, Settings } from '../cluster/spec.ts';
import { readAddons } from './addons.ts';
import type { ClusterDocument } from './cluster-document.ts';
import type { FileContext } from './context.ts';
import { type Diagnostic, InvalidFile, type Located, Place, quoted, Report } from './diagnostic.ts';
import { type Documents, isFleet, readDocuments } from './documents.ts';
import { encryptionDefault } from './encryption.ts';
import { ip, nodeName } from './formats.ts';
import { hostSpec } from './host.ts';
import { readHosts, readPools, type Registrations } from './hosts.ts';
import { withLayers } from './layers.ts';
import { LIMITS } from './limits.ts';
import { checkFileHosts } from './managed-files.ts';
import { printDocuments } from './print.ts';
import { matchOf, readRegistration } from './registration.ts';
import { readSettings } from './settings.ts';
import { checkHostsAgainstSubnets } from './subnets.ts';
import { warnOfUnused } from './unused.ts';
import { readUpkeep } from './upkeep.ts';
import { readYaml } from './yaml.ts';

export interface ParseOptions {
  allowNewerKubernetes?: boolean;
}

export interface ParsedFile {
  /** Absent for a plain kubeadm file. */
  cluster?: Cluster;
  settings: Settings;
  warnings: Diagnostic[];
  /** The absolute paths of the files that it extends, the lowest first. */
  layers: string[];
  /** The text of one file that means the same. With `sources`, each value has its file and line beside it. */
  merged: (options?: { sources?: boolean }) => string;
  /** The control-plane host with this name and address: the file's own if one matches. Throws `InvalidFile`. */
  hostFor: (name: string, address: string) => HostSpec & { name: string };
}

/** Throws `InvalidFile` with every error. */
export function parseFile(
  text: string,
  context: FileContext,
  options: ParseOptions & { needsCluster?: boolean } = {},
): ParsedFile {
  const report = new Report();
  const file = new Place(report, context.file);
  const trees = readYaml(text, file);
  if (trees?.length === 0) file.error('The file is empty.', 'Write one with `slipway init`.');
  if (trees?.some(isFleet)) {
    file.error('This is a fleet, and the command takes one cluster.', "Give that cluster's own file with -f.");
    report.settle();
  }
  const layered = trees?.length ? withLayers(trees, file, context) : undefined;
  if (!layered) throw new InvalidFile(report.errors);

  const documents = readDocuments(layered.documents, file);
  if (options.needsCluster && !documents.hasCluster) {
    documents.absent.error(
      'The file has no Cluster document, so it lists no hosts.',
      'Add one (apiVersion: slipway/v1, kind: Cluster) above a --- line. `slipway init` writes an example.',
    );
  }
  const settings = readSettings(documents, context, options.allowNewerKubernetes ?? false);
  const registrations: Registrations = {};
  for (const key of ['init', 'controlPlaneJoin', 'workerJoin'] as const) {
    const document = documents[key];
    if (document) registrations[key] = readRegistration(document, settings.version, context);
  }
  const cluster = documents.cluster && readCluster(documents.cluster, documents, registrations, settings, context);
  if (cluster) warnOfUnused(documents, cluster);
  report.settle();
  return {
    ...(cluster && { cluster }),
    settings,
    warnings: report.warnings,
    layers: layered.layers,
    merged: ({ sources = false } = {}) =>
      printDocuments(
        layered.documents.filter((each) => each !== undefined),
        context.file,
        report,
        sources,
      ),
    hostFor: (name, address) => controlPlaneHost(name, address, cluster?.hosts ?? [], registrations, settings),
  };
}

function readCluster(
  document: Located<ClusterDocument>,
  { configuration }: Documents,
  registrations: Registrations,
  settings: Settings,
  context: FileContext,
): Cluster {
  const { value, place } = document;
  const hosts = readHosts(document, registrations, settings, context);
  checkHostsAgainstSubnets(hosts, settings, configuration.place);

  const controlPlane = hosts.filter((host) => host.value.role === 'control-plane').length;
  if (controlPlane === 0) {
    place.at('hosts').error('No host has the role control-plane.', 'List one, or three for high availability.');
  } else if (controlPlane % 2 === 0) {
    place
      .at('hosts')
      .warn(
        `${settings.kubeadm.etcd.external ? "Slipway's record needs a majority, so it" : 'etcd'} survives no more failures on ${controlPlane} control-plane hosts than on ${controlPlane - 1}.`,
        'Use an odd number.',
      );
  }
  if (controlPlane > 1 && settings.kubeadm.controlPlaneEndpoint === undefined) {
    configuration.place
      .at('controlPlaneEndpoint')
      .error(
        'Several control-plane hosts need one endpoint in front of them.',
        "Set controlPlaneEndpoint in ClusterConfiguration to a load balancer's address and port.",
      );
  }

  const { name, upgradePath } = value;
  const cluster = {
    name,
    settings,
    hosts: hosts.map((host) => host.value),
    ...readPools(document, settings.version),
    upgradePath,
    ...(value.adopt !== undefined && { adopt: value.adopt }),
    ...(value.check?.image !== undefined && { checkImage: value.check.image }),
    ...readAddons(document, context),
    ...readUpkeep(document, context),
    ...encryptionDefault(
      document.value.encryptSecrets,
      settings,
      hosts.map(({ value }) => value),
    ),
  };
  checkFileHosts(cluster, place.at('files'));
  if (isTooLarge(cluster)) {
    place.error(
      `With defaults and patches copied to each host, the cluster takes more than ${LIMITS.specBytes / 2 ** 20} MiB, or ${LIMITS.deflatedSpecBytes / 1024} KiB deflated.`,
      'Move settings that all hosts share from patches to KubeletConfiguration.',
    );
  }
  return cluster;
}

/** Host by host at first, so that a large patch is never copied for all of them. */
function isTooLarge(cluster: Cluster): boolean {
  const { hosts, pools, ...rest } = cluster;
  let bytes = 0;
  return (
    [rest, ...pools, ...hosts].some((part) => (bytes += Buffer.byteLength(JSON.stringify(part))) > LIMITS.specBytes) ||
    deflateRawSync(JSON.stringify(cluster), { level: 1 }).length > LIMITS.deflatedSpecBytes
  );
}

function controlPlaneHost(
  givenName: string,
  givenAddress: string,
  hosts: HostSpec[],
  registrations: Registrations,
  settings: Settings,
) {
  const report = new Report();
  const [namePlace, addressPlace] = [new Place(report, '--node-name'), new Place(report, '--address')];
  const name = nodeName.safeParse(givenName).data?.toLowerCase() ?? '';
  const address = ip.safeParse(givenAddress).data ?? '';
  if (name === '') namePlace.error(`${quoted(givenName)} is not a node name.`, 'Use letters, digits, "-" and ".".');
  if (address === '')
    addressPlace.error(`${quoted(givenAddress)} is not an IP address.`, 'Write one such as 10.0.0.11.');
  const own = hosts.find((host) => host.address === address) ?? hosts.find((host) => host.name === name);
  if (own?.role === 'worker')
    addressPlace.error(`The host ${own.address} is a worker in the file.`, 'Name a control-plane host.');
  report.settle();
  if (own) return { ...own, name, address };

  const registration = registrations.init ?? registrations.controlPlaneJoin;
  const matched = registration !== undefined && matchOf(registration, [{ name, address }]) !== undefined;
  return { ...hostSpec({ address, role: 'control-plane' }, { registration, matched }, settings), name };
}
