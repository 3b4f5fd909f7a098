// What a host's firewall must let through for a cluster, whichever firewall it is.
import { portsOf } from '../cluster/gates/preflight-network.ts';
import { clusterRanges } from '../cluster/preparation.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import { flagValue } from './flags.ts';

const NODE_PORTS = '30000-32767';
const KUBE_PROXY_HEALTH_PORT = '10256';
const LOOPBACK_ONLY = ['the controller manager', 'the scheduler'];
const PUBLIC = 'the API server';

/** `ports` are open to all, and `inner` to the cluster's hosts. `pods` may send anything. With `balances`, VRRP passes. */
export function openingsOf({ settings, endpoint }: Site, node: Node) {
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
  return { ports, inner, pods, balances };
}
