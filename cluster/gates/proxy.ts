// NO_PROXY as Go reads it, and so as every Kubernetes component does.
import ipaddr from 'ipaddr.js';
import { canonicalIp, contains, isCidr, isIp, isIpv6, nthAddress, splitHostPort, subnetsOf } from '../net.ts';
import type { ClusterConfiguration } from '../spec.ts';

const PRIVATE_BLOCKS = ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', '100.64.0.0/10', 'fc00::/7'];

/** The private block of an address, else its /24 or /64. */
function blockOf(address: string): string {
  const bits = isIpv6(address) ? 64 : 24;
  return PRIVATE_BLOCKS.find((block) => contains(block, address)) ?? `${nthAddress(`${address}/${bits}`, 0)}/${bits}`;
}

/**
 * A NO_PROXY that keeps the cluster's own traffic off the proxy. Hosts count by block, not by address: a new value
 * restarts every component, and adding a worker must not.
 */
export function noProxyFor(kubeadm: ClusterConfiguration, addresses: string[], given: string[]): string {
  const { networking, controlPlaneEndpoint, etcd } = kubeadm;
  const ranges = [...subnetsOf(networking.podSubnet), ...subnetsOf(networking.serviceSubnet)];
  const own = ['localhost', '127.0.0.1', '::1', '.svc', `.${networking.dnsDomain}`, ...ranges, ...given];
  const servers = [controlPlaneEndpoint ?? [], etcd.external?.endpoints ?? []]
    .flat()
    .map((server) => splitHostPort(server.replace(/^\w+:\/\/|\/$/g, '')).host.toLowerCase());
  // No entry names port 0, so one that is limited to a port does not count.
  const uncovered = (host: string) => !bypassesProxy(own.join(), { host, port: 0 });
  const blocks = addresses.filter(uncovered).map(blockOf).sort();
  return [...new Set([...own, ...servers, ...blocks])].join();
}

const entriesOf = (noProxy: string) =>
  noProxy
    .split(',')
    .map((entry) => entry.trim().toLowerCase())
    .filter((entry) => entry !== '');

/** Whether a connection to this name or address goes around the proxy. */
export function bypassesProxy(noProxy: string, target: { host: string; port: number }): boolean {
  const host = isIp(target.host) ? canonicalIp(target.host) : target.host.toLowerCase();
  if (host === 'localhost' || host === '::1' || (isIp(host) && contains('127.0.0.0/8', host))) return true;
  return entriesOf(noProxy).some((entry) => {
    if (entry === '*') return true;
    if (isCidr(entry)) return isIp(host) && contains(entry, host);
    const { host: pattern, port = target.port } = splitHostPort(entry);
    if (port !== target.port) return false;
    if (isIp(pattern) || isIp(host)) return isIp(pattern) && canonicalIp(pattern) === host;
    // `.example.com` and `*.example.com` match only what is below it; `example.com` matches itself too.
    const suffix = pattern.replace(/^\*\./, '.');
    return suffix.startsWith('.') ? host.endsWith(suffix) : host === suffix || host.endsWith(`.${suffix}`);
  });
}

/** Whether every address of the subnet goes around the proxy, on any port. Several entries may cover it together. */
export function subnetBypassesProxy(noProxy: string, subnet: string): boolean {
  const entries = entriesOf(noProxy);
  if (entries.includes('*')) return true;
  const wanted = spanOf(subnet);
  const spans = entries
    .map((entry) => (isIp(entry) ? `${entry}/${isIpv6(entry) ? 128 : 32}` : entry))
    .filter((entry) => isCidr(entry) && entry.includes(':') === subnet.includes(':'))
    .map(spanOf)
    .sort((a, b) => Number(a.start - b.start));
  let covered = wanted.start;
  for (const { start, end } of spans) if (start <= covered && end > covered) covered = end;
  return covered >= wanted.end;
}

/** `end` is one past the last address. */
function spanOf(cidr: string): { start: bigint; end: bigint } {
  const bytes = ipaddr.parse(nthAddress(cidr, 0)).toByteArray();
  const start = bytes.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return { start, end: start + (1n << BigInt(bytes.length * 8 - ipaddr.parseCIDR(cidr)[1])) };
}
