// The Cluster document's hosts and pools, and what must hold among them.
import { hostQueue } from '../cluster/calls.ts';
import { hostPort } from '../cluster/net.ts';
import type { Cluster, HostSpec, Role, Settings } from '../cluster/spec.ts';
import { checkKubeletArguments, placeOfArgument } from './arguments.ts';
import type { ClusterDocument, HostEntry, Traits } from './cluster-document.ts';
import type { FileContext } from './context.ts';
import { type Located, type Place, quoted } from './diagnostic.ts';
import { applyFieldRules } from './documents.ts';
import { hostSpec } from './host.ts';
import { checkPatch } from './patches.ts';
import { forWorkers, IDENTITY_FLAGS, lowerCaseName, matchOf, type Registration } from './registration.ts';
import { DEFAULT_ROLLOUT, mergeRollout } from './rollout.ts';
import { readSsh } from './ssh.ts';
import { oneOf } from './suggest.ts';

export type Registrations = Partial<Record<'init' | 'controlPlaneJoin' | 'workerJoin', Registration>>;

export function readHosts(
  { value: document, place }: Located<ClusterDocument>,
  { init, controlPlaneJoin, workerJoin }: Registrations,
  settings: Settings,
  context: FileContext,
): Located<HostSpec>[] {
  const pools = new Map(Object.entries(document.pools ?? {}));
  const match = (registration: Registration | undefined, role: Role) =>
    registration &&
    matchedHost(
      registration,
      document.hosts.filter((host) => host.role === role),
      role,
    );
  const founder = match(init, 'control-plane');
  const matches = new Map([
    [init, founder],
    [controlPlaneJoin, match(controlPlaneJoin, 'control-plane')],
    [workerJoin, match(workerJoin, 'worker')],
  ]);
  const first =
    founder ?? document.hosts.find((host) => host.role === 'control-plane' && host !== matches.get(controlPlaneJoin));

  const hosts = document.hosts.map((entry, index) => {
    const at = place.at('hosts', index);
    checkEntry(entry, document.pools && [...pools.keys()], at);
    checkTraits(entry, entry.role, settings.version, at);
    const forControlPlane = entry === first ? (init ?? controlPlaneJoin) : (controlPlaneJoin ?? init);
    const registration = entry.role === 'worker' ? (workerJoin ?? (init && forWorkers(init))) : forControlPlane;
    const ssh = readSsh(
      entry.address,
      { shared: document.ssh, sharedAt: place.at('ssh'), own: entry.ssh },
      at,
      context,
    );
    const inherited = { registration, matched: matches.get(registration) === entry, pool: pools.get(entry.pool ?? '') };
    const value = { ...hostSpec(entry, inherited, settings), ssh };
    if (entry.via === 'worker') value.queue = hostQueue(document.name, entry.address, entry.keyGeneration ?? 1);
    return { value, place: at };
  });
  refuseTwins(hosts);
  return hosts;
}

function matchedHost(registration: Registration, hosts: HostEntry[], role: Role): HostEntry | undefined {
  const { identity, place } = registration;
  const host = matchOf(registration, hosts);
  const claims = [
    ...new Set([identity.name ?? [], identity.addresses, identity.kubeletArgs.map(({ name }) => `--${name}`)].flat()),
  ];
  if (!host && claims.length > 0) {
    const fix = 'Give a host that name or address, or remove them. The rest of the document still applies.';
    place.warn(`No ${role} host matches this document, so these are not used: ${claims.join(', ')}.`, fix);
  } else if (host?.name !== undefined && identity.name !== undefined && host.name.toLowerCase() !== identity.name) {
    place
      .at('nodeRegistration', 'name')
      .error(`The host ${host.address} is named ${identity.name} here and ${host.name} in hosts.`, 'Keep one name.');
  } else if (host && identity.addresses.length > 0 && !identity.addresses.includes(host.address)) {
    place.error(
      `The host ${identity.name ?? ''} has the address ${identity.addresses.join(', ')} here and ${host.address} in hosts.`,
      'Keep one address.',
    );
  }
  return host;
}

function checkEntry(entry: HostEntry, pools: string[] | undefined, place: Place): void {
  const { address, name, pool, role, via, keyGeneration } = entry;
  if (name !== undefined) lowerCaseName(name, place.at('name'));
  if (/^(0\.|::$|2(2[4-9]|[3-5]\d)\.|ff..:|fe80:)/.test(address)) {
    place
      .at('address')
      .error(`${address} cannot be a node's address.`, 'Give the address at which the other hosts reach it.');
  }
  if (keyGeneration !== undefined && via !== 'worker')
    place.at('keyGeneration').error('Only a host worker has a key.', 'Add via: worker, or remove the field.');
  if (pool !== undefined && role === 'control-plane') {
    place
      .at('pool')
      .error(
        'Only workers can be in a pool: control-plane hosts always change one at a time.',
        'Put its labels and taints on the host itself.',
      );
  } else if (pool !== undefined && pools?.length && !pools.includes(pool)) {
    place.at('pool').error(`There is no pool ${quoted(pool)} under pools.`, `${oneOf(pool, pools)} Or add it there.`);
  }
}

function checkTraits(
  { kubeletArgs = [], patches = [] }: Traits,
  owner: Role | 'pool',
  version: string,
  place: Place,
): void {
  const kubelet = place.at('kubelet');
  applyFieldRules(
    { kind: 'KubeletConfiguration', apiVersion: '', place: kubelet },
    owner === 'pool' ? [] : ['providerID'],
  );
  if (kubelet.at('cgroupDriver').value !== undefined)
    kubelet
      .at('cgroupDriver')
      .error('The runtime follows this setting, on all hosts alike.', 'Set it in KubeletConfiguration.');
  checkKubeletArguments(kubeletArgs, version, place.at('kubeletArgs'));
  for (const [index, argument] of kubeletArgs.entries()) {
    const at = placeOfArgument(place.at('kubeletArgs'), argument, index);
    if (argument.name === 'hostname-override') {
      at.error("A node's name is also in its certificates, so this flag cannot set it.", "Use the host's name field.");
    } else if (owner === 'pool' && IDENTITY_FLAGS.includes(argument.name)) {
      at.error(`--${argument.name} identifies one node.`, "Move it to a host's kubeletArgs.");
    }
  }
  for (const [index, patch] of patches.entries()) {
    checkPatch(patch, place.at('patches', index, 'patch'));
    if (owner === 'control-plane' || patch.target === 'kubeletconfiguration') continue;
    place
      .at('patches', index, 'target')
      .error(`A worker has no ${patch.target} to patch.`, 'Move the patch to a control-plane host.');
  }
}

const UNIQUE: { what: string; field: string; of: (host: HostSpec) => string | undefined }[] = [
  { what: 'address', field: 'address', of: (host) => host.address },
  { what: 'name', field: 'name', of: (host) => host.name },
  { what: 'SSH destination', field: 'ssh', of: ({ ssh }) => hostPort(ssh.host.toLowerCase(), ssh.port) },
];

function refuseTwins(hosts: Located<HostSpec>[]): void {
  const label = ({ value, place }: Located<HostSpec>) => `${value.address} (line ${place.position.line})`;
  const reported = new Set<Located<HostSpec>>();
  for (const { what, field, of } of UNIQUE) {
    const seen = new Map<string | undefined, Located<HostSpec>>();
    for (const host of hosts) {
      const key = of(host.value);
      const twin = seen.get(key);
      if (!twin) seen.set(key, host);
      if (key === undefined || !twin || reported.has(host) || host.place.at(field).spoiled) continue;
      reported.add(host);
      host.place
        .at(field)
        .error(
          `The hosts ${label(twin)} and ${label(host)} have the same ${what}, ${key}.`,
          `Give each its own ${what}, or remove one.`,
        );
    }
  }
}

/** A pool that only hosts name has the cluster's rollout. */
export function readPools(
  { value: document, place }: Located<ClusterDocument>,
  version: string,
): Pick<Cluster, 'rollout' | 'pools'> {
  const rollout = mergeRollout(DEFAULT_ROLLOUT, document.rollout);
  checkWindows(document.rollout?.windows, place);
  const declared = Object.entries(document.pools ?? {}).sort(([, a], [, b]) => a.order - b.order);
  const pools = new Map(declared.map(([name, pool]) => [name, mergeRollout(rollout, pool.rollout)]));
  for (const [name, pool] of declared) {
    checkTraits(pool, 'pool', version, place.at('pools', name));
    checkWindows(pool.rollout?.windows, place.at('pools', name));
  }
  for (const { pool } of document.hosts) if (pool !== undefined && !pools.has(pool)) pools.set(pool, rollout);
  return { rollout, pools: [...pools].map(([name, rollout]) => ({ name, rollout })) };
}

function checkWindows(windows: { days: number[] }[] | undefined, owner: Place): void {
  for (const [index, { days }] of (windows ?? []).entries()) {
    if (days.length > 0) continue;
    owner
      .at('rollout', 'windows', index, 'days')
      .error('With no days, this window never opens.', 'List its days, or remove the field for every day.');
  }
}
