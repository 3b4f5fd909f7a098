// What firewalld must let through for a cluster. Policies apply whichever zone an interface is in.
import { familyOf } from '../cluster/net.ts';
import type { Site } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import { openingsOf } from './openings.ts';
import type { File } from './output.ts';

const ipsetOf = (family: number) => `slipway-hosts-ipv${family}`;

function file(path: string, tag: string, attribute: string, lines: string[]): File {
  const body = ['<description>Written by Slipway.</description>', ...lines].map((line) => `  ${line}\n`).join('');
  const content = `<?xml version="1.0" encoding="utf-8"?>\n<${tag} ${attribute}>\n${body}</${tag}>\n`;
  return { path: `/etc/firewalld/${path}.xml`, content, mode: 0o644 };
}

export interface FirewallRules {
  files: File[];
  /** By the word in which firewalld reports a rule once it has loaded it: what that opens. */
  openings: Map<string, string>;
}

/** The API, NodePorts and kube-proxy's health check are open to all. The rest is for the cluster's hosts and pods. */
export function firewallRules(site: Site, node: Node): FirewallRules {
  const { ports, inner, pods, balances } = openingsOf(site, node);
  const { hostRanges = [] } = site;
  const families = [...new Set(hostRanges.map(familyOf))];
  const towards = (zone: string) => ['<ingress-zone name="ANY"/>', `<egress-zone name="${zone}"/>`];
  const fromHosts = (what: string) =>
    families.map((family) => `<rule family="ipv${family}"><source ipset="${ipsetOf(family)}"/>${what}<accept/></rule>`);

  const ipsets = families.map((family) =>
    file(`ipsets/${ipsetOf(family)}`, 'ipset', 'type="hash:net"', [
      `<option name="family" value="${family === 4 ? 'inet' : 'inet6'}"/>`,
      ...hostRanges.filter((cidr) => familyOf(cidr) === family).map((cidr) => `<entry>${cidr}</entry>`),
    ]),
  );
  return {
    files: [
      ...ipsets,
      file(
        'zones/slipway-pods',
        'zone',
        'target="ACCEPT"',
        pods.map((cidr) => `<source address="${cidr}"/>`),
      ),
      file('policies/slipway-to-pods', 'policy', 'target="CONTINUE"', [...towards('slipway-pods'), ...fromHosts('')]),
      file('policies/slipway-host', 'policy', 'target="CONTINUE"', [
        ...towards('HOST'),
        ...ports.map(({ port, protocol }) => `<port port="${port}" protocol="${protocol}"/>`),
        ...inner.flatMap((port) => fromHosts(`<port port="${port}" protocol="tcp"/>`)),
        // Adverts come from an interface's first or link-local address, which need not be the host's.
        ...(balances ? ['<protocol value="vrrp"/>'] : []),
      ]),
    ],
    openings: new Map([
      ...ports.map(({ port, protocol }) => [`${port}/${protocol}`, `${port}/${protocol}`] as const),
      ...inner.map((port) => [`port="${port}"`, `${port}/tcp to the cluster's hosts`] as const),
      ...(balances ? [['vrrp', 'vrrp'] as const] : []),
      ...[...pods, ...hostRanges].map((cidr) => [cidr, `to ${cidr}`] as const),
    ]),
  };
}
