// Whether the host's network can carry the cluster.
import { CNI_CONFIG_DIR, CNI_PLUGIN_DIR, CNI_PLUGINS } from '../facts.ts';
import { kubeletSetting } from '../kubelet-setting.ts';
import { addressesOf, contains, hostPort, overlaps, subnetsOf } from '../net.ts';
import { familiesOf } from '../preparation.ts';
import type { ComponentSettings, Settings } from '../spec.ts';
import { type Candidate, type Check, when } from './preflight-check.ts';
import { type Probes } from './preflight-probes.ts';
import { bypassesProxy, subnetBypassesProxy } from './proxy.ts';

export const BUILTIN_CNI_CONFIG = '10-slipway.conflist';

const ETCD_PORTS: [user: string, port: number][] = [
  ['etcd', 2379],
  ['etcd', 2380],
];

function subnets({ kubeadm: { networking } }: Settings): { cidr: string; field: string }[] {
  return (['podSubnet', 'serviceSubnet'] as const).flatMap((field) =>
    subnetsOf(networking[field]).map((cidr) => ({ cidr, field })),
  );
}

function lacksForwarding(family: 'ipv4' | 'ipv6', { spec, endpoint, settings, facts }: Candidate): boolean {
  return !spec.prepare && familiesOf(settings, spec, endpoint)[family] && !facts.forwarding[family];
}

/** The TCP ports that Kubernetes listens on at this host. */
export function portsOf(candidate: Pick<Candidate, 'settings' | 'spec'>): [user: string, port: number][] {
  const { spec, settings } = candidate;
  const kubelet: [string, number] = ['the kubelet', Number(kubeletSetting(candidate, 'port', 'port') ?? 10250)];
  if (spec.role === 'worker') return [kubelet];
  const securePort = ({ extraArgs }: ComponentSettings, usual: number) =>
    Number(extraArgs.findLast(({ name }) => name === 'secure-port')?.value ?? usual);
  return [
    ['the API server', securePort(settings.kubeadm.apiServer, spec.bindPort)],
    ...(settings.kubeadm.etcd.external ? [] : ETCD_PORTS),
    kubelet,
    ['the controller manager', securePort(settings.kubeadm.controllerManager, 10257)],
    ['the scheduler', securePort(settings.kubeadm.scheduler, 10259)],
  ];
}

const sysctlRemedy = (setting: string) => `Put "${setting} = 1" in a file in /etc/sysctl.d and run sysctl --system.`;

export const NETWORK_CHECKS: Check<Candidate & Pick<Probes, 'pluginsElsewhere'>>[] = [
  {
    name: 'Port-',
    faults: (candidate) =>
      portsOf(candidate).flatMap(([user, port]) =>
        when(!candidate.ours && candidate.facts.ports.includes(port), {
          item: port,
          found: `already has a program listening on port ${port}, which ${user} needs`,
          remedy: `Stop that program; ss -ltnp 'sport = :${port}' names it.`,
        }),
      ),
  },
  {
    name: 'FileContent--proc-sys-net-ipv4-ip_forward',
    faults: (candidate) =>
      when(lacksForwarding('ipv4', candidate), {
        found: 'does not forward IPv4 packets',
        remedy: sysctlRemedy('net.ipv4.ip_forward'),
      }),
  },
  {
    name: 'FileContent--proc-sys-net-ipv6-conf-default-forwarding',
    faults: (candidate) =>
      when(lacksForwarding('ipv6', candidate), {
        found: 'does not forward IPv6 packets',
        remedy: sysctlRemedy('net.ipv6.conf.all.forwarding'),
      }),
  },
  {
    name: 'NodeAddress',
    faults: ({ spec, facts: { network } }) =>
      addressesOf(spec).flatMap((address) =>
        when(network !== undefined && !network.addresses.includes(address), {
          found: `${address === spec.address ? 'is' : `has the secondAddress ${address}, which is`} not an address of the host that answered, which has ${network?.addresses.join(', ') ?? ''}`,
          remedy: "Make the host's address one of these. To log in through another address, set its ssh.host.",
        }),
      ),
  },
  {
    name: 'SubnetOverlap',
    faults: ({ settings, spec, facts, ours }) =>
      subnets(settings).flatMap(({ cidr, field }) => {
        // Once a host has begun, its other links may have been made by the pod network.
        const links = (facts.network?.links ?? []).filter((link) => !ours || contains(link.cidr, spec.address));
        const taken = links.filter((link) => overlaps(link.cidr, cidr)).map((link) => `${link.cidr} on ${link.device}`);
        if (taken.length === 0 && contains(cidr, spec.address)) taken.push('its own address');
        return when(taken.length > 0, {
          found: `uses part of the ${field} ${cidr}: ${taken.join(', ')}`,
          remedy: `Set networking.${field} to a range that no host uses.`,
        });
      }),
  },
  {
    name: 'OneLink',
    faults: ({ settings, spec, peers, facts: { network } }) => {
      if (settings.network !== 'builtin' || !network) return [];
      const routed = peers
        .filter(({ address }) => address !== spec.address)
        .flatMap(addressesOf)
        .filter((address) => !network.links.some(({ cidr }) => contains(cidr, address)));
      return when(routed.length > 0, {
        found: `is not on one link with ${routed.join(', ')}, so the builtin network cannot route between their pods`,
        remedy: 'Put all hosts on one subnet, or set network: none and install an overlay such as Cilium or Calico.',
      });
    },
  },
  {
    name: 'CNIPlugins',
    faults: ({ settings, spec, facts, pluginsElsewhere }) => {
      const missing = CNI_PLUGINS.filter((plugin) => !facts.cniPlugins.includes(plugin));
      return when(settings.network === 'builtin' && !spec.prepare && !pluginsElsewhere && missing.length > 0, {
        found: `lacks CNI plugins that the builtin network needs in ${CNI_PLUGIN_DIR}: ${missing.join(', ')}`,
        remedy:
          'Put the CNI reference plugins where the runtime looks for them. The package is containernetworking-plugins.',
      });
    },
  },
  {
    name: 'CNIConfig',
    // A runtime uses the file that sorts first, so a later one matters only until the builtin network's is written.
    faults: ({ settings, facts }) =>
      facts.cniConfigs.flatMap((file) => {
        const later = file > BUILTIN_CNI_CONFIG;
        const overruled = later && facts.cniConfigs.includes(BUILTIN_CNI_CONFIG);
        return when(settings.network === 'builtin' && file !== BUILTIN_CNI_CONFIG && !overruled, {
          found: `has ${CNI_CONFIG_DIR}/${file}, which pods ${later ? 'may at first' : 'would'} use instead of the builtin network`,
          remedy: `Move it out of ${CNI_CONFIG_DIR}, or set network: none to keep that network.`,
          warning: later,
        });
      }),
  },
  {
    name: 'HTTPProxy',
    faults: ({ facts, endpoint }) =>
      facts.proxies.flatMap(({ source, url, noProxy }) =>
        when(!bypassesProxy(noProxy, endpoint), {
          found: `would reach the endpoint ${hostPort(endpoint.host, endpoint.port)} through the proxy ${url}`,
          remedy: `Unless that is meant, add ${endpoint.host} to NO_PROXY in ${source}.`,
          warning: true,
        }),
      ),
  },
  {
    name: 'HTTPProxyCIDR',
    faults: ({ facts, settings }) =>
      facts.proxies.flatMap(({ source, url, noProxy }) =>
        subnets(settings).flatMap(({ cidr, field }) =>
          when(!subnetBypassesProxy(noProxy, cidr), {
            found: `would reach addresses of the ${field} ${cidr} through the proxy ${url}`,
            remedy: `Add ${cidr} to NO_PROXY in ${source}.`,
            warning: true,
          }),
        ),
      ),
  },
];
