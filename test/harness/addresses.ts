// IPv6 in the lab, and who has which address.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Lab, LabHost } from '../lab/index.ts';
import { stdoutOf } from '../lab/process.ts';

export const HUB = { 4: '10.77.0.1', 6: 'fd00:77::1' };

export const ipv6Of = ({ address }: LabHost) => address.replace('10.77.0.', 'fd00:77::');

/** Until a host reboots. Like IPv4, it has a default route that ends at the hub. */
export async function addIpv6(lab: Lab): Promise<void> {
  const forward = 'for conf in all default; do echo 1 >/proc/sys/net/ipv6/conf/$conf/forwarding; done';
  const hub = `${forward}; ip address replace ${HUB[6]}/64 dev br0 nodad`;
  stdoutOf('Giving the hub IPv6', await lab.run('sh', ['-ec', hub]));
  for (const host of lab.hosts) {
    await host.sh(`set -e; ${forward}
      ip address replace ${ipv6Of(host)}/64 dev eth0 nodad; ip -6 route replace default via ${HUB[6]}`);
  }
}

/** The names of the hosts that have this address. */
export async function holdersOf(address: string, hosts: LabHost[]): Promise<string[]> {
  const found = await Promise.all(hosts.map((host) => host.sh(`ip -o address show to ${address}`)));
  return hosts.filter((_, index) => found[index] !== '').map(({ name }) => name);
}

/** Every set of holders that is seen while `work` runs, such as `n1` or `n1,n3`. */
export async function holdersDuring(address: string, hosts: LabHost[], work: Promise<unknown>): Promise<string[]> {
  const seen = new Set<string>();
  const ended = work.then(() => true);
  do seen.add((await holdersOf(address, hosts)).join());
  while (!(await Promise.race([ended, sleep(500, false)])));
  return [...seen];
}
