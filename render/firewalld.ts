// What firewalld must let through for a cluster. Policies apply whichever zone an interface is in.
import { portsOf } from '../cluster/gates/preflight-network.ts';
import { familyOf } from '../cluster/net.ts';
import { clusterRanges } from '../cluster/preparation.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import { flagValue } from './flags.ts';
import type { File } from './output.ts';

const NODE_PORTS = '30000-32767';
const KUBE_PROXY_HEALTH_PORT = '10256';
const LOOPBACK_ONLY = ['the controller manager', 'the scheduler'];
const PUBLIC = 'the API server';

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
export function firewallRules({ settings, endpoint, hostRanges = [] }: Site, node: Node): FirewallRules {
  const balances = isControlPlane(node) && settings.virtualIp !== undefined;
  const nodePorts = flagValue(settings.kubeadm.apiServer.extraArgs, 'service-node-port-range') ?? '';
  const range = /^\d+-\d+$/.test(nodePorts) ? nodePorts : NODE_PORTS;
  const listening = portsOf({ settings, spec: node }).filter(([user]) => !LOOPBACK_ONLY.includes(user));
  const [api = [], inner = []] = [true, false].map((open) =>
    listening.flatMap(([user, port]) => ((user === PUBLIC) === open ? port : [])),
  );
  const tcp = new Set([...api, ...(balances ? [endpoint.port] : []), KUBE_PROXY_HEALTH_PORT, range]);
  const ports = [...[...tcp].map((port) => ({ port, protocol: 'tcp' })), { port: range, protocol: 'udp' }];
  const pods = clusterRanges(settings);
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
