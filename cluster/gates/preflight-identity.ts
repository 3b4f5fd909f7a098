// Whether the host is free to become this node.
import type { Facts } from '../facts.ts';
import { MANIFESTS } from '../paths.ts';
import { COMPONENTS, type HostSpec } from '../spec.ts';
import { type Check, type Finding, findingsOf, when } from './preflight-check.ts';

/** The name is also the value of the label kubernetes.io/hostname, which is shorter than a DNS name may be. */
const MAX_NAME_LENGTH = 63;
const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;

export const nodeNameOf = (spec: HostSpec, facts: Facts) => (spec.name ?? facts.hostname).trim().toLowerCase();

const isControlPlaneManifest = (file: string) => COMPONENTS.some((component) => file === `${component}.yaml`);

/** The names that people, editors and package tools give to copies: `.yaml.bak`, `.yaml~`, `#etcd.yaml#`. */
const copyOf = (component: string) => new RegExp(`^#?${component}\\.yaml.`);

export const STRAY_MANIFEST: Check<{ facts: Facts }> = {
  name: 'StrayManifest',
  neverWaived: true,
  faults: ({ facts }) =>
    facts.manifests.flatMap(({ file, pod }) => {
      const component = COMPONENTS.find((name) => pod === `kube-system/${name}` || copyOf(name).test(file));
      return when(component !== undefined && !isControlPlaneManifest(file), {
        found: `has ${MANIFESTS}/${file}, which the kubelet could run in place of ${component ?? ''}.yaml`,
        remedy: `Move it out of ${MANIFESTS}: the kubelet reads every file there, whatever its name ends in.`,
      });
    }),
};

const FOREIGN_INSTALL: Check<{ facts: Facts; ours: boolean; etcdData?: string }> = {
  name: 'ForeignInstall',
  neverWaived: true,
  faults: ({ facts, ours, etcdData }) => {
    const signs = [
      ...facts.kubeletKubeconfigs,
      ...facts.manifests.flatMap(({ file }) => (isControlPlaneManifest(file) ? [`${MANIFESTS}/${file}`] : [])),
      ...(etcdData === undefined ? [] : [`data in ${etcdData}`]),
      ...(facts.kubeletRunning ? ['a running kubelet'] : []),
    ];
    return when(!ours && signs.length > 0, {
      found: `holds an installation that is not of this cluster: ${signs.join(', ')}`,
      remedy:
        'Check the address. If the host is really free, clear it with the tool that set it up, such as kubeadm reset.',
    });
  },
};

export const IDENTITY_CHECKS: Check[] = [
  FOREIGN_INSTALL,
  STRAY_MANIFEST,
  {
    name: 'NodeName',
    neverWaived: true,
    faults: ({ spec, facts }) => {
      const name = nodeNameOf(spec, facts);
      return when(name.length > MAX_NAME_LENGTH || !name.split('.').every((label) => DNS_LABEL.test(label)), {
        found: `would be the node ${JSON.stringify(name)}, which is not a valid name`,
        remedy: `Give the host a name of at most ${MAX_NAME_LENGTH} letters, digits, "-" and ".", in the cluster file or with hostnamectl.`,
      });
    },
  },
  {
    name: 'Hostname',
    faults: ({ spec, facts, ours }) =>
      when(!ours && nodeNameOf(spec, facts) !== facts.hostname.trim(), {
        found: `has the host name ${JSON.stringify(facts.hostname.trim())} and will be the node "${nodeNameOf(spec, facts)}"`,
        remedy: "A cloud provider may choose its own name for the node. If you use one, make the host's name match it.",
        warning: true,
      }),
  },
];

export interface Identity {
  address: string;
  name: string;
  machineId: string;
  productUuid?: string;
}

const CLONED = 'If it is one machine at a new address, list it at that address only. Otherwise it is probably a clone.';
const IDENTIFIERS = [
  { name: 'DuplicateName', field: 'name', called: 'node name', remedy: 'Give one of them another name.' },
  {
    name: 'DuplicateMachineID',
    field: 'machineId',
    called: 'machine id',
    remedy: `${CLONED} On it, remove /etc/machine-id and /var/lib/dbus/machine-id, run systemd-machine-id-setup and reboot.`,
  },
  {
    name: 'DuplicateProductUUID',
    field: 'productUuid',
    called: 'product UUID',
    remedy: `${CLONED} Give it a new UUID in its hypervisor or firmware.`,
  },
] as const;

export const DUPLICATE_CHECK_NAMES = IDENTIFIERS.map(({ name }) => name);

/** Each later host that shares an identifier is paired with the first that has it. */
export function duplicateIdentities(hosts: Identity[]): Finding[] {
  return IDENTIFIERS.flatMap(({ name, field, called, remedy }) => {
    const owners = new Map<string, string>();
    const faults = (host: Identity) => {
      const value = (host[field] ?? '').trim().toLowerCase();
      const owner = owners.get(value);
      if (owner !== undefined) return [{ found: `has the same ${called} as ${owner}: ${value}`, remedy }];
      if (value !== '') owners.set(value, host.address);
      return [];
    };
    return hosts.flatMap((host) => findingsOf({ name, neverWaived: true, faults }, host.address, host));
  });
}
