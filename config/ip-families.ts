// The IP families of the subnets, against each other and against the hosts' addresses.
import { addressesOf, familyOf, isIp, isUnicast, subnetsOf } from '../cluster/net.ts';
import type { ClusterConfiguration, HostSpec, Settings } from '../cluster/spec.ts';
import type { Located, Place } from './diagnostic.ts';

export function checkMaskFlag({ networking, controllerManager }: ClusterConfiguration, place: Place): void {
  if (subnetsOf(networking.podSubnet).length < 2) return;
  if (!controllerManager.extraArgs.some(({ name }) => name === 'node-cidr-mask-size')) return;
  place
    .at('controllerManager', 'extraArgs')
    .error(
      'With two pod subnets, the controller manager refuses node-cidr-mask-size.',
      'Use node-cidr-mask-size-ipv4 and node-cidr-mask-size-ipv6.',
    );
}

export function checkSecondAddresses(hosts: Located<HostSpec>[]): void {
  const owners = new Map(hosts.map(({ value }) => [value.address, value.address]));
  for (const { value, place } of hosts) {
    const { address, secondAddress } = value;
    if (secondAddress === undefined) continue;
    const at = place.at('secondAddress');
    const owner = owners.get(secondAddress);
    if (familyOf(secondAddress) === familyOf(address)) {
      const fix = `Give the host's IPv${familyOf(address) === 4 ? 6 : 4} address, or remove the field.`;
      at.error(`${secondAddress} is of the same IP family as ${address}.`, fix);
    } else if (!isUnicast(secondAddress)) {
      at.error(`${secondAddress} cannot be a node's address.`, 'Give the address at which the other hosts reach it.');
    } else if (owner !== undefined) {
      at.error(`${secondAddress} is also an address of the host ${owner}.`, 'Give each host its own.');
    }
    owners.set(secondAddress, owner ?? address);
  }
}

/** What its Node will report. */
function nodeAddresses(host: HostSpec): string[] {
  const given = host.kubeletArgs.findLast(({ name }) => name === 'node-ip');
  return given ? subnetsOf(given.value).filter(isIp) : addressesOf(host);
}

/** The builtin network gives pods an address in each pod subnet, and routes each through a host's address of that family. */
export function checkBuiltinFamilies(hosts: Located<HostSpec>[], { kubeadm }: Settings, place: Place): void {
  const pods = subnetsOf(kubeadm.networking.podSubnet);
  const services = place.at('networking', 'serviceSubnet');
  if (pods.length === 0) return;
  for (const [index, subnet] of subnetsOf(kubeadm.networking.serviceSubnet).entries()) {
    if (pods.map(familyOf).includes(familyOf(subnet))) continue;
    // The DNS Service is in the first.
    services[index === 0 ? 'error' : 'warn'](
      `Pods have no IPv${familyOf(subnet)} address, so Services in ${subnet} could not reach them.`,
      'Give podSubnet and serviceSubnet the same IP families.',
    );
  }

  if (hosts.length === 1) return;
  for (const { value, place: host } of hosts) {
    const unroutable = pods.find((subnet) => !nodeAddresses(value).map(familyOf).includes(familyOf(subnet)));
    if (unroutable === undefined) continue;
    host
      .at('secondAddress')
      .error(
        `The builtin network cannot route ${unroutable} to ${value.address}, which has no IPv${familyOf(unroutable)} address.`,
        "Give that address as the host's secondAddress. If its kubelet has a node-ip, list it there too.",
      );
  }
}
