// The pod and service subnets, against each other and against the hosts.
import {
  addressesOf,
  contains,
  familyOf,
  isIp,
  isIpv6,
  overlaps,
  prefixOf,
  splitHostPort,
  subnetsOf,
} from '../cluster/net.ts';
import type { ClusterConfiguration, HostSpec, Settings } from '../cluster/spec.ts';
import type { Located, Place } from './diagnostic.ts';
import { checkBuiltinFamilies, checkMaskFlag, checkSecondAddresses } from './ip-families.ts';
import { checkVirtualIp } from './virtual-ip.ts';

const isV6 = (subnet: string) => familyOf(subnet) === 6;
const hostBitsOf = (subnet: string) => (isV6(subnet) ? 128 : 32) - prefixOf(subnet);

/** The size of the range that the controller manager gives each node. */
function nodeMask(subnet: string, { controllerManager }: ClusterConfiguration): number {
  const names = [`node-cidr-mask-size-ipv${isV6(subnet) ? 6 : 4}`, 'node-cidr-mask-size'];
  const given = controllerManager.extraArgs.findLast(({ name }) => names.includes(name));
  return given ? Number(given.value) : isV6(subnet) ? 64 : 24;
}

export function checkSubnets(kubeadm: ClusterConfiguration, place: Place): void {
  const [pods, services] = [place.at('networking', 'podSubnet'), place.at('networking', 'serviceSubnet')];
  const serviceSubnets = services.spoiled ? [] : subnetsOf(kubeadm.networking.serviceSubnet);
  checkMaskFlag(kubeadm, place);
  for (const subnet of serviceSubnets) {
    // The DNS service takes the tenth address, and kubeadm allows 20 bits at most.
    if (hostBitsOf(subnet) >= 4 && hostBitsOf(subnet) <= 20) continue;
    const fix = `Use a prefix from ${isV6(subnet) ? '/108 to /124' : '/12 to /28'}.`;
    services.error(`${subnet} is too ${hostBitsOf(subnet) < 4 ? 'small' : 'large'} for a service subnet.`, fix);
  }
  for (const subnet of subnetsOf(kubeadm.networking.podSubnet)) {
    const clash = serviceSubnets.find((other) => overlaps(subnet, other));
    if (clash !== undefined) pods.error(`${subnet} overlaps the service subnet, ${clash}.`, 'Move one of the two.');
    const mask = nodeMask(subnet, kubeadm);
    if (prefixOf(subnet) <= mask && mask - prefixOf(subnet) <= 16) continue;
    pods.error(
      `${subnet} cannot be divided into the /${mask} ranges that nodes get.`,
      "Use a prefix up to 16 bits shorter than that, or change the controller manager's node-cidr-mask-size.",
    );
  }
}

export function checkHostsAgainstSubnets(hosts: Located<HostSpec>[], settings: Settings, place: Place): void {
  const { kubeadm, network, virtualIp } = settings;
  checkSecondAddresses(hosts);
  checkVirtualIp(hosts, settings, place);
  const [pods, services] = [place.at('networking', 'podSubnet'), place.at('networking', 'serviceSubnet')];
  const podSubnets = subnetsOf(kubeadm.networking.podSubnet);
  const serviceSubnets = services.spoiled ? [] : subnetsOf(kubeadm.networking.serviceSubnet);
  const endpoint = splitHostPort(kubeadm.controlPlaneEndpoint ?? '').host;
  const addresses = [...hosts.flatMap(({ value }) => addressesOf(value)), virtualIp?.address ?? endpoint].filter(isIp);
  // Some pod networks do share the hosts' range; the builtin one cannot.
  const podSeverity = network === 'builtin' ? 'error' : 'warn';
  for (const [subnets, at, severity] of [
    [podSubnets, pods, podSeverity],
    [serviceSubnets, services, 'error'],
  ] as const) {
    for (const subnet of subnets) {
      const inside = addresses.find((address) => contains(subnet, address));
      if (inside !== undefined)
        at[severity](
          `${subnet} overlaps the hosts' network: it holds ${inside}.`,
          'Choose a subnet that nothing else uses.',
        );
    }
  }

  const [primary] = serviceSubnets;
  const stranger = hosts.find(
    ({ value }) => value.role === 'control-plane' && isIpv6(value.address) !== isV6(primary ?? value.address),
  );
  if (primary !== undefined && stranger) {
    services.error(
      `The first service subnet, ${primary}, is of another IP family than the control-plane host ${stranger.value.address}.`,
      "The API server refuses that. Put a subnet of the hosts' family first.",
    );
  }

  if (network !== 'builtin') return;
  if (!stranger) checkBuiltinFamilies(hosts, settings, place);
  if (podSubnets.length === 0) {
    pods.error(
      'The builtin network needs a pod subnet.',
      'Set networking.podSubnet in ClusterConfiguration, such as 10.244.0.0/16, or set network: none.',
    );
  }
  for (const subnet of podSubnets) {
    const room = 2 ** (nodeMask(subnet, kubeadm) - prefixOf(subnet));
    if (room >= 1 && room < hosts.length)
      pods.error(`${subnet} has room for ${room} of the ${hosts.length} hosts.`, 'Use a shorter prefix.');
  }
}
