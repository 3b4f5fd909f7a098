// What firewalld must let through for a cluster. Policies apply whichever zone an interface is in.
import { portsOf } from '../cluster/gates/preflight-network.ts';
import { clusterRanges } from '../cluster/preparation.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import { flagValue } from './flags.ts';
import type { File } from './output.ts';

const NODE_PORTS = '30000-32767';
const KUBE_PROXY_HEALTH_PORT = '10256';
const LOOPBACK_ONLY = ['the controller manager', 'the scheduler'];

function file(path: string, tag: string, target: string, lines: string[]): File {
  const body = ['<description>Written by Slipway.</description>', ...lines].map((line) => `  ${line}\n`).join('');
  const content = `<?xml version="1.0" encoding="utf-8"?>\n<${tag} target="${target}">\n${body}</${tag}>\n`;
  return { path: `/etc/firewalld/${path}.xml`, content, mode: 0o644 };
}

/** `openings` are the words in which firewalld reports these rules once it has loaded them. */
export function firewallRules({ settings, endpoint }: Site, node: Node): { files: File[]; openings: string[] } {
  const balances = isControlPlane(node) && settings.virtualIp !== undefined;
  const nodePorts = flagValue(settings.kubeadm.apiServer.extraArgs, 'service-node-port-range') ?? '';
  const range = /^\d+-\d+$/.test(nodePorts) ? nodePorts : NODE_PORTS;
  const listening = portsOf({ settings, spec: node }).flatMap(([user, port]) =>
    LOOPBACK_ONLY.includes(user) ? [] : port,
  );
  const tcp = new Set([...listening, ...(balances ? [endpoint.port] : []), KUBE_PROXY_HEALTH_PORT, range]);
  const ports = [...[...tcp].map((port) => ({ port, protocol: 'tcp' })), { port: range, protocol: 'udp' }];
  const protocols = balances ? ['vrrp'] : [];
  const sources = clusterRanges(settings);
  const towards = (zone: string) => ['<ingress-zone name="ANY"/>', `<egress-zone name="${zone}"/>`];
  return {
    files: [
      file(
        'zones/slipway-pods',
        'zone',
        'ACCEPT',
        sources.map((cidr) => `<source address="${cidr}"/>`),
      ),
      file('policies/slipway-to-pods', 'policy', 'ACCEPT', towards('slipway-pods')),
      file('policies/slipway-host', 'policy', 'CONTINUE', [
        ...towards('HOST'),
        ...ports.map(({ port, protocol }) => `<port port="${port}" protocol="${protocol}"/>`),
        ...protocols.map((protocol) => `<protocol value="${protocol}"/>`),
      ]),
    ],
    openings: [...ports.map(({ port, protocol }) => `${port}/${protocol}`), ...protocols, ...sources],
  };
}
