// The managed endpoint, against controlPlaneEndpoint and against the hosts.
import { addressesOf, canonicalIp, hostPort, isIp, isUnicast, splitHostPort } from '../cluster/net.ts';
import type { ClusterConfiguration, HostSpec, Settings } from '../cluster/spec.ts';
import type { Located, Place } from './diagnostic.ts';
import type { Documents } from './documents.ts';

const SUGGESTED_PORT = 8443;

/** What listens on a control-plane host besides the API server. */
const TAKEN_PORTS: Record<string, number[]> = {
  etcd: [2379, 2380, 2381],
  'the kubelet': [10248, 10250],
  'kube-proxy': [10249, 10256],
  'the controller manager': [10257],
  'the scheduler': [10259],
};

const example = (address: string, port = SUGGESTED_PORT) => `controlPlaneEndpoint: "${hostPort(address, port)}"`;

export function readVirtualIp(
  { cluster, configuration }: Documents,
  { controlPlaneEndpoint }: ClusterConfiguration,
): Pick<Settings, 'virtualIp'> {
  const address = cluster?.value.virtualIp;
  if (!cluster || address === undefined) return {};
  if (!isUnicast(address)) {
    cluster.place
      .at('virtualIp')
      .error(`${address} cannot be a virtual IP.`, "Give a free address on the control-plane hosts' network.");
    return {};
  }
  const place = configuration.place.at('controlPlaneEndpoint');
  const { host } = splitHostPort(controlPlaneEndpoint ?? '');
  const fix = `Set ${example(address)} in ClusterConfiguration, or use a DNS name for that address.`;
  if (controlPlaneEndpoint === undefined) place.error(`Nothing would use the virtual IP ${address}.`, fix);
  else if (isIp(host) && canonicalIp(host) !== address)
    place.error(`The endpoint is at ${host}, but the virtual IP is ${address}.`, fix);
  return { virtualIp: { address } };
}

/** `configuration` is the place of ClusterConfiguration. */
export function checkVirtualIp(
  hosts: Located<HostSpec>[],
  { virtualIp, kubeadm }: Settings,
  configuration: Place,
): void {
  if (!virtualIp) return;
  hosts
    .find(({ value }) => addressesOf(value).includes(virtualIp.address))
    ?.place.error(
      `${virtualIp.address} is this host's own address, so it cannot be the virtual IP.`,
      'Give virtualIp an address that no machine has.',
    );

  if (kubeadm.controlPlaneEndpoint === undefined) return;
  const { host, port } = splitHostPort(kubeadm.controlPlaneEndpoint);
  const apiPorts = [
    ...hosts.filter(({ value }) => value.role === 'control-plane').map(({ value }) => value.bindPort),
    ...kubeadm.apiServer.extraArgs.filter(({ name }) => name === 'secure-port').map(({ value }) => Number(value)),
  ];
  // An endpoint without a port takes the API server's.
  const wanted = port ?? apiPorts[0];
  const taken = Object.entries({ 'the API server': apiPorts, ...TAKEN_PORTS });
  const [user] = taken.find(([, ports]) => ports.some((each) => each === wanted)) ?? [];
  if (wanted === undefined || user === undefined) return;
  configuration
    .at('controlPlaneEndpoint')
    .error(
      `With virtualIp, haproxy runs on the control-plane hosts, and cannot share port ${wanted} with ${user}.`,
      `Give the endpoint a port of its own, as in ${example(host, apiPorts.includes(SUGGESTED_PORT) ? 9443 : SUGGESTED_PORT)}.`,
    );
}
