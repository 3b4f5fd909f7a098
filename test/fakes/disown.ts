import { hashOfCa } from '../../render/pki/x509.ts';
import { STATE } from '../../cluster/paths.ts';
import type { World } from './world.ts';

/** Takes Slipway's records off these hosts, as if kubeadm had joined them. Gives the file's `adopt`. */
export function disown(world: World, hosts: string[]): string {
  const disks = hosts.map((host) => world.machine(host).disk);
  for (const disk of disks)
    for (const name of ['host.json', 'cluster.json', 'claim.json']) disk.remove(`${STATE}/${name}`);
  return hashOfCa(disks[0].text('/etc/kubernetes/pki/ca.crt'));
}
