// `slipway init`: a cluster file from flags.
import { Document, isSeq, visit } from 'yaml';
import { ENCRYPTION_FLAG } from '../cluster/encryption.ts';
import { subnetsOf as commaSeparated } from '../cluster/net.ts';
import { InvalidFile, Place, quoted, Report } from './diagnostic.ts';
import { splitExtraArgs } from './extra-args.ts';
import { ip } from './formats.ts';
import { INIT_FLAGS, type InitFlags } from './init-flags.ts';
import { parseFile } from './parse.ts';
import { booleanOf, decimalOf } from './scalars.ts';

export { INIT_FLAGS, type InitFlags };

/** By the key that each goes above. */
const COMMENTS: Record<string, string> = {
  name: 'Unique among the clusters that you run.',
  ssh: 'Root, or a user with sudo. Without keyFile the SSH agent is used. A host may have its own ssh block.',
  network: 'builtin routes pods between hosts on one link. With none, you install a pod network yourself.',
  encryptSecrets: 'Secrets are encrypted in etcd. Once on, it cannot be turned off.',
  hosts: 'A host also takes name, pool, labels, taints, kubeletArgs, patches and hold.',
  kubernetesVersion: 'To upgrade, raise this and apply again.',
  controlPlaneEndpoint: 'Must lead to the API servers: your load balancer, or the virtualIp of the Cluster document.',
  networking: 'These cannot change once the cluster exists.',
  patches: 'Read on this machine. A relative path starts at this file.',
};

/** Throws `InvalidFile`, whose diagnostics name flags, unless the result is a valid cluster file. */
export function clusterFileFromFlags(flags: InitFlags): string {
  const report = new Report();
  const at = (flag: string) => new Place(report, `--${flag}`);
  const { controlPlane, workers } = hostsOf(flags, at);
  const missing = (flag: string, fix: string) => at(flag).error('This flag is required.', fix);
  if (controlPlane.length === 0)
    missing('control-plane', "Give it a host's IP address, once for each control-plane host.");
  if (flags.kubernetesVersion === undefined) missing('kubernetes-version', 'Give an exact version, such as v1.34.3.');
  if (controlPlane.length > 1 && flags.controlPlaneEndpoint === undefined) {
    missing('control-plane-endpoint', "Several control-plane hosts need a load balancer's address and port.");
  }
  const documents = documentsOf(flags, controlPlane, workers, at);
  report.settle();

  const text = `# Check this file with \`slipway validate\`, preview with \`slipway plan\`, then \`slipway apply\`.\n${documents.join('---\n')}`;
  try {
    // The patches lie beside a file that does not exist yet, so they are not read.
    parseFile(text, { file: '', home: '/', listFiles: () => [], readText: () => undefined });
  } catch (error) {
    if (!(error instanceof InvalidFile)) throw error;
    throw new InvalidFile(
      error.diagnostics.map((fault) => ({
        ...fault,
        file: flagsBehind(fault.field, flags),
        line: 0,
        column: 0,
        field: '',
      })),
    );
  }
  return text;
}

function flagsBehind(field: string, flags: InitFlags): string {
  const path = `${field.replace(/\[\d+]/g, '')}.`;
  const all = INIT_FLAGS.filter((row) => path.startsWith(`${row.field}.`));
  const exact = all.filter((row) => path === `${row.field}.`);
  const rows = exact.length > 0 ? exact : all;
  const given = rows.filter(({ key }) => flags[key]?.length);
  return (given.length > 0 ? given : rows).map(({ flag }) => `--${flag}`).join(' or ') || field;
}

const listOf = (items: string[] = []) => items.flatMap((item) => commaSeparated(item));

function hostsOf(flags: InitFlags, at: (flag: string) => Place) {
  const canonical = (address: string) => ip.safeParse(address).data ?? address;
  const listed = listOf(flags.controlPlane).map(canonical);
  const first = flags.apiserverAdvertiseAddress === undefined ? undefined : canonical(flags.apiserverAdvertiseAddress);
  if (first !== undefined && listed.length > 0 && !listed.includes(first)) {
    at('apiserver-advertise-address').error(
      `${quoted(first)} is not a control-plane host.`,
      `Use one of: ${listed.join(', ')}.`,
    );
  }
  const controlPlane = first === undefined ? listed : [first, ...listed.filter((address) => address !== first)];
  return { controlPlane, workers: listOf(flags.worker).map(canonical) };
}

function featureGatesOf(flags: InitFlags, place: Place): Record<string, boolean | undefined> {
  const gates = listOf(flags.featureGates).map((gate) => {
    const [, name = gate, value = ''] = /^(.*?)\s*=\s*(.*)$/.exec(gate) ?? [];
    if (booleanOf(value) === undefined)
      place.error(`${quoted(gate)} is not a gate with a value.`, 'Write Name=true or Name=false.');
    return [name, booleanOf(value)] as const;
  });
  return Object.fromEntries(gates);
}

function documentsOf(
  flags: InitFlags,
  controlPlane: string[],
  workers: string[],
  at: (flag: string) => Place,
): string[] {
  const args = (flag: string, given: string[] = []) => some(given.flatMap((text) => splitExtraArgs(text, at(flag))));
  const network = flags.network?.toLowerCase() ?? 'builtin';
  const ipv6 = controlPlane[0]?.includes(':') ?? false;
  const { apiserverBindPort: port } = flags;
  const kubeadm = (kind: string) => ({ apiVersion: 'kubeadm.k8s.io/v1beta4', kind });
  const hosts = [
    ...controlPlane.map((address, index) => ({
      address,
      role: 'control-plane',
      name: index === 0 ? flags.nodeName?.trim().toLowerCase() : undefined,
    })),
    ...workers.map((address) => ({ address, role: 'worker' })),
  ];
  const patches = some({ directory: flags.patches });
  const nodeRegistration = some({
    criSocket: flags.criSocket,
    ignorePreflightErrors: some(listOf(flags.ignorePreflightErrors)),
  });
  const init = some({
    localAPIEndpoint: some({ bindPort: port === undefined ? undefined : (decimalOf(port) ?? port) }),
    nodeRegistration,
    skipPhases: some(listOf(flags.skipPhases)),
    patches,
  });
  const cluster = {
    name: flags.name ?? 'kubernetes',
    ssh: { user: flags.sshUser ?? 'root', keyFile: flags.sshKey, hostKeys: flags.sshHostKeys?.trim().toLowerCase() },
    network,
    encryptSecrets: !flags.apiserverExtraArgs?.some((text) => text.includes(ENCRYPTION_FLAG)),
    hosts,
  };
  const configuration = {
    kubernetesVersion: flags.kubernetesVersion,
    controlPlaneEndpoint: flags.controlPlaneEndpoint,
    imageRepository: flags.imageRepository,
    certificatesDir: flags.certDir,
    featureGates: some(featureGatesOf(flags, at('feature-gates'))),
    networking: {
      podSubnet: flags.podNetworkCidr ?? (ipv6 ? 'fd00:10:244::/56' : '10.244.0.0/16'),
      serviceSubnet: flags.serviceCidr ?? (ipv6 ? 'fd00:10:96::/112' : '10.96.0.0/12'),
      dnsDomain: flags.serviceDnsDomain ?? 'cluster.local',
    },
    apiServer: some({
      certSANs: some(listOf(flags.apiserverCertExtraSans)),
      extraArgs: args('apiserver-extra-args', flags.apiserverExtraArgs),
    }),
    controllerManager: some({ extraArgs: args('controller-manager-extra-args', flags.controllerManagerExtraArgs) }),
    scheduler: some({ extraArgs: args('scheduler-extra-args', flags.schedulerExtraArgs) }),
  };
  const tainted = '# Control-plane hosts run no ordinary pods. To allow them, give those hosts `taints: []`.\n';
  return [
    write({ apiVersion: 'slipway/v1', kind: 'Cluster', ...cluster }) + (workers.length === 0 ? tainted : ''),
    `# From here on, the documents are kubeadm's own.\n${write({ ...kubeadm('ClusterConfiguration'), ...configuration })}`,
    ...(init ? [write({ ...kubeadm('InitConfiguration'), ...init })] : []),
    ...(patches && workers.length > 0 ? [write({ ...kubeadm('JoinConfiguration'), nodeRegistration, patches })] : []),
  ];
}

/** Undefined for a list or map with nothing in it, which is then left out of the file. */
function some<T extends object>(value: T): T | undefined {
  return Object.values(value).some((item) => item !== undefined) ? value : undefined;
}

function write(fields: Record<string, unknown>): string {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  const parts = entries.map(([key, value]) => {
    // YAML 1.1 quotes words such as no and on, which kubeadm would read as booleans.
    const document = new Document({ [key]: value }, { version: '1.1' });
    visit(document, {
      Map(_key, map, path) {
        map.flow = isSeq(path.at(-1));
      },
    });
    const comment = COMMENTS[key] === undefined ? '' : `# ${COMMENTS[key]}\n`;
    return comment + document.toString({ lineWidth: 0, flowCollectionPadding: false });
  });
  return parts.join('');
}
