// Whether a host can provide the managed endpoint. Each check only reads, and throws its refusal.
import type { Host } from '../../access/host.ts';
import type { Facts } from '../../cluster/facts.ts';
import { addressesOf, contains, familyOf, prefixOf } from '../../cluster/net.ts';
import { refusal } from '../../cluster/problem.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { bindLine, HAPROXY } from '../../render/endpoint.ts';
import type { Endpoint } from '../../render/output.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';

export type ProbeResult = Awaited<ReturnType<Host['probe']>>;

const PROGRAMS = ['haproxy', 'keepalived'];
/** Where systemd looks for a unit's program. */
const FOLDERS = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin'];

export async function assertPrograms(at: Attempt): Promise<void> {
  const pathsOf = (program: string) => FOLDERS.map((folder) => `${folder}/${program}`);
  const found = await at.host.digests(PROGRAMS.flatMap(pathsOf));
  const missing = PROGRAMS.filter((program) => !pathsOf(program).some((path) => found.has(path)));
  if (missing.length === 0) return;
  throw refusal(
    'EndpointPrograms',
    `It lacks ${missing.join(' and ')}, which virtualIp needs on each control-plane host.`,
    `Install the distribution's ${missing.join(' and ')}, or let Slipway prepare the host.`,
  );
}

/** The interface on the virtual IP's network. The holder may have a route to that address alone, which is no network. */
export function deviceOf({ network }: Facts, address: string): string {
  const links = network?.links ?? [];
  const [link] = links
    .filter(({ cidr }) => contains(cidr, address) && !cidr.endsWith(address.includes(':') ? '/128' : '/32'))
    .sort((a, b) => prefixOf(b.cidr) - prefixOf(a.cidr));
  if (link) return link.device;
  const known = links.map(({ cidr, device }) => `${cidr} on ${device}`).join(', ');
  throw refusal(
    'VirtualIpLink',
    `The virtual IP ${address} is on none of its networks (${known || 'none was found'}).`,
    'Choose a free address in a subnet that all control-plane hosts are on, or use a load balancer.',
  );
}

/** haproxy would start all the same beside another haproxy, and the two would split the connections. */
export async function assertPortFree(at: Attempt, { ports }: Facts, listener: Endpoint): Promise<void> {
  const { port } = listener;
  if (!ports.includes(port)) return;
  const [config = '', { active }] = await Promise.all([readFile(at, HAPROXY.config), at.host.service(HAPROXY.unit)]);
  if (active && ['0.0.0.0', '::'].some((host) => config.includes(bindLine({ host, port })))) return;
  throw refusal(
    'EndpointPort',
    `It already has a program listening on port ${port}, which the endpoint's haproxy needs.`,
    `Give controlPlaneEndpoint another port, or stop that program; ss -ltnp 'sport = :${port}' names it.`,
  );
}

/** A machine that drops or rejects every packet still answers for its address. One of ours may have just taken it. */
async function isStrangers(at: Attempt, address: string, peers: string[], port: number): Promise<boolean> {
  const holder = await at.host.neighbour(address);
  if (holder === undefined) return false;
  const ours = peers.map((peer) => at.host.probe(peer, port).then(() => at.host.neighbour(peer)));
  return !(await Promise.all(ours)).includes(holder);
}

/** One of the cluster's hosts holds the address only while its haproxy listens, and that listens on its own too. */
export async function assertAddressFree(
  at: Attempt,
  { host, port }: Endpoint,
  answer: ProbeResult,
  controlPlane: HostSpec[],
): Promise<void> {
  const peers = controlPlane.flatMap(addressesOf).filter((address) => familyOf(address) === familyOf(host));
  if (answer === 'unreachable' && !(await isStrangers(at, host, peers, port))) return;
  if (answer === 'open' && (await Promise.all(peers.map((peer) => at.host.probe(peer, port)))).includes('open')) return;
  throw refusal(
    'VirtualIpInUse',
    `Something that is not this cluster's endpoint already answers at the virtual IP ${host}.`,
    'Choose an address that no machine has and no DHCP server hands out, or take it off that machine.',
  );
}
