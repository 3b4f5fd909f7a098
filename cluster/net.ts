// Addresses, subnets and endpoints, read as strictly as Kubernetes reads them.
import ipaddr from 'ipaddr.js';
import type { HostSpec, Settings } from './spec.ts';

/** Refuses what ipaddr.js would guess at: `10.1`, octal or hex parts, and zone ids. */
export function isIp(text: string): boolean {
  return ipaddr.IPv4.isValidFourPartDecimal(text) || isIpv6(text);
}

export function isIpv6(text: string): boolean {
  if (!/^[\da-f:.]+$/i.test(text) || !ipaddr.IPv6.isValid(text)) return false;
  return !text.includes('.') || ipaddr.IPv4.isValidFourPartDecimal(text.slice(text.lastIndexOf(':') + 1));
}

/** The one spelling of an address: IPv6 in lower case and compressed, an IPv4-mapped address as IPv4. */
export function canonicalIp(ip: string): string {
  return ipaddr.process(ip).toString();
}

/** Of an address or a subnet. */
export function familyOf(ipOrCidr: string): 4 | 6 {
  return ipOrCidr.includes(':') ? 6 : 4;
}

export function bytesOf(ip: string): number[] {
  return ipaddr.parse(ip).toByteArray();
}

/** Whether one machine can have this address, and others reach it there. */
export function isUnicast(ip: string): boolean {
  return !['unspecified', 'broadcast', 'multicast', 'linkLocal', 'loopback'].includes(ipaddr.parse(ip).range());
}

export function addressesOf({ address, secondAddress }: Pick<HostSpec, 'address' | 'secondAddress'>): string[] {
  return secondAddress === undefined ? [address] : [address, secondAddress];
}

export function prefixOf(cidr: string): number {
  return Number(cidr.split('/')[1]);
}

export function isCidr(text: string): boolean {
  const match = /^([^/]+)\/(0|[1-9]\d*)$/.exec(text);
  return match?.[1] !== undefined && isIp(match[1]) && Number(match[2]) <= (isIpv6(match[1]) ? 128 : 32);
}

/** For a URL: an IPv6 address gets its brackets. */
export function hostPort(host: string, port: number): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Reads `host`, `host:port`, `[v6]:port`, `[v6]` or a bare IPv6 address. The host comes back without brackets. */
export function splitHostPort(text: string): { host: string; port?: number } {
  const match = /^\[(.*)\](?::(\d+))?$/.exec(text) ?? /^([^:]*):(\d+)$/.exec(text);
  const host = match?.[1] ?? text;
  return match?.[2] === undefined ? { host } : { host, port: Number(match[2]) };
}

export function subnetsOf(commaList: string | undefined): string[] {
  return (commaList ?? '')
    .split(',')
    .map((subnet) => subnet.trim())
    .filter((subnet) => subnet !== '');
}

/** False when the two are of different families. */
export function contains(cidr: string, ip: string): boolean {
  const [network, prefix] = ipaddr.parseCIDR(cidr);
  const address = ipaddr.parse(ip);
  return address.kind() === network.kind() && address.match(network, prefix);
}

/** The fewest CIDRs that hold exactly these addresses. IPv6 hosts are seldom neighbours, and stay apart. */
export function rangesOf(addresses: string[]): string[] {
  const distinct = [...new Set(addresses.filter(isIp).map(canonicalIp))];
  const numbers = distinct.filter((ip) => !isIpv6(ip)).map((ip) => bytesOf(ip).reduce((sum, byte) => sum * 256 + byte));
  const blocks: { start: number; size: number }[] = [];
  for (const start of numbers.sort((a, b) => a - b)) {
    let block = { start, size: 1 };
    for (let last = blocks.at(-1); last?.size === block.size; last = blocks.at(-1)) {
      if (last.start + last.size !== block.start || last.start % (2 * last.size) !== 0) break;
      blocks.pop();
      block = { start: last.start, size: 2 * last.size };
    }
    blocks.push(block);
  }
  const dotted = (number: number) => [24, 16, 8, 0].map((shift) => (number >>> shift) % 256).join('.');
  return [
    ...blocks.map(({ start, size }) => `${dotted(start)}/${32 - Math.log2(size)}`),
    ...distinct
      .filter(isIpv6)
      .sort()
      .map((ip) => `${ip}/128`),
  ];
}

export function overlaps(a: string, b: string): boolean {
  return contains(a, nthAddress(b, 0)) || contains(b, nthAddress(a, 0));
}

/** Counts from the subnet's network address, which is number 0. Throws if the subnet is too small. */
export function nthAddress(cidr: string, n: number): string {
  const [address, prefix] = ipaddr.parseCIDR(cidr);
  const bytes = address.toByteArray();
  const hostBits = BigInt(bytes.length * 8 - prefix);
  if (n < 0 || BigInt(n) >> hostBits > 0n) throw new Error(`${cidr} is too small to have an address number ${n}`);
  const given = bytes.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  const value = ((given >> hostBits) << hostBits) + BigInt(n);
  return ipaddr
    .fromByteArray(bytes.map((_, i) => Number((value >> BigInt(8 * (bytes.length - 1 - i))) & 255n)))
    .toString();
}

/** Where clients reach the API. As in kubeadm, an endpoint without a port takes the API server's own. */
export function endpointOf(
  settings: Settings,
  firstControlPlane: { address: string; bindPort: number },
): { host: string; port: number } {
  const { host, port } = splitHostPort(settings.kubeadm.controlPlaneEndpoint ?? firstControlPlane.address);
  return { host, port: port ?? firstControlPlane.bindPort };
}

export const [SSH_PORT, KUBELET_PORT] = [22, 10250];
