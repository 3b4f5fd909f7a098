// What ufw must let through for a cluster.
import type { Site } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import { familyOf } from '../cluster/net.ts';
import { openingsOf } from './openings.ts';

const VRRP_GROUPS = { 4: '224.0.0.18', 6: 'ff02::12' };

/** Each is ufw's arguments, in the very words with which `ufw show added` gives it back. */
export function ufwRules(site: Site, node: Node): string[] {
  const { ports, inner, pods, balances } = openingsOf(site, node);
  const { hostRanges = [], endpoint } = site;
  const bare = (cidr: string) => cidr.replace(familyOf(cidr) === 4 ? /\/32$/ : /\/128$/, '');
  return [
    ...ports.map(({ port, protocol }) => `allow ${String(port).replace('-', ':')}/${protocol}`),
    ...hostRanges.flatMap((hosts) => [
      ...inner.map((port) => `allow from ${bare(hosts)} to any port ${port} proto tcp`),
      ...pods
        .filter((cidr) => familyOf(cidr) === familyOf(hosts))
        .map((cidr) => `route allow from ${bare(hosts)} to ${cidr}`),
    ]),
    ...pods.flatMap((cidr) => [`allow from ${cidr}`, `route allow from ${cidr}`]),
    // Before 0.36.2, ufw does not know the protocol by name.
    ...(balances ? [`allow to ${VRRP_GROUPS[familyOf(endpoint.host)]}`] : []),
  ];
}
