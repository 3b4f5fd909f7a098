// The stacked etcd member of one control-plane host.
import { posix } from 'node:path';
import { hostPort, splitHostPort } from '../cluster/net.ts';
import type { Node, Settings } from '../cluster/spec.ts';
import { atLeast, etcdVersionOf } from '../cluster/versions.ts';
import { type ComponentPod, folderMount, loopbackOf } from './component.ts';
import { type Flags, flagValue } from './flags.ts';

/** What a member is told at its first start. It ignores this once it has data. */
export interface EtcdStart {
  initialCluster: { name: string; peerUrl: string }[];
  state: 'new' | 'existing';
}

const METRICS_PORT = 2381;

export function peerUrl(address: string): string {
  return `https://${hostPort(address, 2380)}`;
}

export function clientUrl(address: string): string {
  return `https://${hostPort(address, 2379)}`;
}

export function etcdFileFlags({ kubeadm }: Settings): Record<string, string> {
  const pki = (name: string) => posix.join(kubeadm.certificatesDir, 'etcd', name);
  return {
    'cert-file': pki('server.crt'),
    'key-file': pki('server.key'),
    'trusted-ca-file': pki('ca.crt'),
    'peer-cert-file': pki('peer.crt'),
    'peer-key-file': pki('peer.key'),
    'peer-trusted-ca-file': pki('ca.crt'),
  };
}

/** These follow etcd's version, not that of Kubernetes: 3.5 lacks the new names, and 3.7 refuses the old. */
function versionedFlags(settings: Settings): Flags {
  return atLeast(etcdVersionOf(settings), '3.6')
    ? { 'feature-gates': 'InitialCorruptCheck=true', 'watch-progress-notify-interval': '5s' }
    : { 'experimental-initial-corrupt-check': 'true', 'experimental-watch-progress-notify-interval': '5s' };
}

/** The kubelet probes the first of the metrics URLs. */
function probeOf(metricsUrls: string, loopback: string): ComponentPod['probe'] {
  const [, scheme, authority = ''] = /^(\w+):\/\/([^,/]*)/.exec(metricsUrls) ?? [];
  const { host, port = METRICS_PORT } = splitHostPort(authority);
  return { host: host || loopback, port, scheme: scheme === 'https' ? 'HTTPS' : 'HTTP' };
}

export function etcd(settings: Settings, node: Node, start?: EtcdStart): ComponentPod {
  const { dataDir, extraArgs, extraEnvs } = settings.kubeadm.etcd.local;
  const loopback = loopbackOf(node.address);
  const metricsUrl = `http://${hostPort(loopback, METRICS_PORT)}`;
  const members = start?.initialCluster ?? [{ name: node.name, peerUrl: peerUrl(node.address) }];
  return {
    flags: {
      ...etcdFileFlags(settings),
      ...versionedFlags(settings),
      name: node.name,
      'data-dir': dataDir,
      'listen-client-urls': `${clientUrl(loopback)},${clientUrl(node.address)}`,
      'advertise-client-urls': clientUrl(node.address),
      'listen-peer-urls': peerUrl(node.address),
      'initial-advertise-peer-urls': peerUrl(node.address),
      'listen-metrics-urls': metricsUrl,
      'client-cert-auth': 'true',
      'peer-client-cert-auth': 'true',
      'snapshot-count': '10000',
      'initial-cluster': members.map((member) => `${member.name}=${member.peerUrl}`).join(','),
      'initial-cluster-state': start?.state,
    },
    extraArgs,
    extraEnvs,
    mounts: [
      folderMount('etcd-data', dataDir, false),
      folderMount('etcd-certs', `${settings.kubeadm.certificatesDir}/etcd`, false),
    ],
    requests: { cpu: '100m', memory: '100Mi' },
    annotations: { 'kubeadm.kubernetes.io/etcd.advertise-client-urls': clientUrl(node.address) },
    probe: probeOf(flagValue(extraArgs, 'listen-metrics-urls') ?? metricsUrl, loopback),
    paths: { liveness: '/livez', readiness: '/readyz', startup: '/readyz' },
  };
}
