// Judges what was learned by asking the host to try something.
import { kubeletSetting } from '../kubelet-setting.ts';
import { hostPort } from '../net.ts';
import { atLeast } from '../versions.ts';
import { when, type Candidate, type Check } from './preflight-check.ts';

export interface Probes {
  /** Why the runtime did not answer over CRI, if it did not. */
  runtimeFailure?: { socket: string; error: string };
  /** Of a runtime that answers. */
  runtime?: { name: string; version: string };
  /** The setting of runc in a containerd 1 that is not Slipway's. Later ones tell the kubelet which driver to use. */
  systemdCgroup?: boolean;
  /** The runtime looks for CNI plugins in a folder of its own, and has them there. */
  pluginsElsewhere?: boolean;
  /** The other control-plane hosts' API ports from which no answer came, not even a refusal. */
  unreachablePeers: { host: string; port: number }[];
  /** This host's join has begun, or another's API port is open: there is a cluster, and it may have lost a host. */
  clusterExists?: boolean;
  unreachableEndpoint?: { host: string; port: number };
  /** etcd's data folder, if something is in it. */
  etcdData?: string;
  /** The file's settings for a runtime, if this host's is not Slipway's to configure. */
  unappliedSettings?: string[];
}

export const REACHABILITY: Check<Pick<Probes, 'unreachablePeers' | 'clusterExists'>> = {
  name: 'Reachability',
  faults: ({ unreachablePeers, clusterExists }) =>
    when(unreachablePeers.length > 0, {
      found: `cannot reach the control plane at ${unreachablePeers.map(({ host, port }) => hostPort(host, port)).join(', ')}`,
      remedy: 'Check that those hosts are up, and that routes and firewalls let this host through to that port.',
      warning: clusterExists,
    }),
};

export const RUNTIME_SETTINGS: Check<Pick<Probes, 'unappliedSettings'>> = {
  name: 'RuntimeSettings',
  faults: ({ unappliedSettings = [] }) =>
    when(unappliedSettings.length > 0, {
      found: `has a container runtime that keeps its own settings, so it does not get the file's ${unappliedSettings.join(' and ')}`,
      remedy:
        'Give the runtime the same settings yourself. If it is containerd, `prepare: {runtime: adopt}` has Slipway take it over.',
      warning: true,
    }),
};

export const isContainerd1 = (runtime: Probes['runtime']) =>
  runtime?.name === 'containerd' && /^v?1\./.test(runtime.version);

export const RUNTIME_VERSION: Check<Pick<Candidate, 'settings'> & Pick<Probes, 'runtime'>> = {
  name: 'ContainerRuntimeVersion',
  faults: ({ settings, runtime }) =>
    when(isContainerd1(runtime) && atLeast(settings.version, '1.38'), {
      found: `has containerd ${runtime?.version ?? ''}, with which the kubelet of ${settings.version} would refuse to start`,
      remedy: 'Upgrade to containerd 2 first. Where Slipway has installed it, apply artifacts.containerd.',
    }),
};

export const PROBE_CHECKS: Check<Candidate & Probes>[] = [
  RUNTIME_SETTINGS,
  RUNTIME_VERSION,
  {
    name: 'CgroupDriver',
    faults: (seen) => {
      const systemd = !kubeletSetting(seen, 'cgroupDriver', 'cgroup-driver')?.includes('cgroupfs');
      return when(seen.systemdCgroup === !systemd, {
        found: `has containerd with SystemdCgroup = ${!systemd}, but the kubelet's cgroupDriver is ${systemd ? 'systemd' : 'cgroupfs'}, so pods may restart for ever`,
        remedy: `Set SystemdCgroup = ${systemd} among runc's options in /etc/containerd/config.toml, and restart containerd.`,
        warning: seen.facts.cgroups.version === 1,
      });
    },
  },
  {
    name: 'CRI',
    neverWaived: true,
    faults: ({ runtimeFailure }) =>
      runtimeFailure
        ? [
            {
              found: `has no runtime that answers over CRI at ${runtimeFailure.socket}: ${runtimeFailure.error.replace(/\.$/, '')}`,
              remedy:
                'Start the runtime. For containerd, take "cri" out of disabled_plugins in ' +
                '/etc/containerd/config.toml and restart it.',
            },
          ]
        : [],
  },
  REACHABILITY,
  {
    name: 'ControlPlaneEndpoint',
    faults: ({ unreachableEndpoint: endpoint }) =>
      endpoint
        ? [
            {
              found: `cannot reach the endpoint ${hostPort(endpoint.host, endpoint.port)}`,
              remedy:
                'That is expected of a virtual IP that comes up with the cluster. Otherwise check DNS and the load balancer.',
              warning: true,
            },
          ]
        : [],
  },
];
