import type { Attempt } from '../runtime/attempt.ts';

/** Those of the ports on which something listens at an address, seen from this host. */
export async function openPorts(at: Attempt, address: string, ports: number[]): Promise<number[]> {
  const met = await Promise.all(ports.map((port) => at.host.probe(address, port)));
  return ports.filter((_, index) => met[index] === 'open');
}
