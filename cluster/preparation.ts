// What preparation finds on a host, and what follows from it.
import { kubeletSwitch } from './kubelet-setting.ts';
import { isIpv6, subnetsOf } from './net.ts';
import { STATE } from './paths.ts';
import type { HostSpec, Settings } from './spec.ts';

/** Says what Slipway has installed. Like the runtime itself, it outlives `reset`. */
export const PREPARED_RECORD = `${STATE}/prepared.json`;

export const CONTAINERD_SOCKET = 'unix:///var/run/containerd/containerd.sock';

/** One read-only look at what lies beneath Kubernetes. */
export interface HostBaseline {
  /** Of those asked about, the programs on the PATH and the absolute paths that exist. */
  present: string[];
  /** The content of PREPARED_RECORD. */
  record?: string;
  /** A socket, program or unit of some container runtime is there, whether or not it runs. */
  hasRuntime: boolean;
  /** The release of the containerd in /usr/local/bin, if that runs, and the formats that its drop-ins state. */
  containerd?: { version?: string; dropInFormats: number[] };
  /** Those asked about that the kernel has as modules; not those that are built in, or that it lacks. */
  modules: { name: string; loaded: boolean; atBoot: boolean }[];
  /** `lacks` has those asked about that are neither built in nor on the disk. */
  kernel: { release: string; lacks: string[] };
  overlay: boolean;
  /** By path under /proc/sys. */
  sysctls: { now: Record<string, string>; atBoot: Record<string, string> };
  /** The interfaces on which the kernel has learned an IPv6 route from a router's advertisement. */
  advertised: string[];
  swap: { now: string[]; atBoot: string[] };
  selinuxEnforcing: { now: boolean; atBoot: boolean };
  /** While firewalld runs: the words with which it describes Slipway's zone and policies. */
  firewalld?: string[];
  /** While ufw is on: its rules, each as the arguments that would add it. */
  ufw?: string[];
  /** Asked only of another's runtime, on a host that has no CNI plugins in the usual folder. */
  runtimePlugins?: { folders: string[]; complete: boolean };
  /** False inside a container, where the runtime cannot protect pods from the OOM killer. */
  mayLowerOomScore: boolean;
}

/** How a containerd that Slipway did not install is set up. Its texts may hold passwords. */
export interface ContainerdSetup {
  version?: string;
  /** What its unit passes to the program. */
  arguments: string[];
  /** A drop-in of the unit replaces the command, and would do so for Slipway's unit too. */
  commandFrom?: string;
  /** TOML: the program's own defaults, and config.toml. */
  defaults: string;
  config: string;
  dropIns: string[];
}

/** Whether the host may get Slipway's containerd, as far as the file is concerned. */
export function mayGetRuntime({ prepare, criSocket }: HostSpec): boolean {
  return (
    !!prepare && (criSocket === undefined || /^unix:\/\/(\/var)?\/run\/containerd\/containerd\.sock$/.test(criSocket))
  );
}

export function disablesSwap(settings: Settings, spec: HostSpec): boolean {
  const tolerated = kubeletSwitch({ settings, spec }, 'failSwapOn', 'fail-swap-on') === false;
  return !!spec.prepare && (settings.preparation?.swap ?? (tolerated ? 'keep' : 'disable')) === 'disable';
}

export function clusterRanges({ kubeadm: { networking } }: Settings): string[] {
  return [...subnetsOf(networking.podSubnet), ...subnetsOf(networking.serviceSubnet)];
}

export function familiesOf(settings: Settings, spec: HostSpec, endpoint: { host: string }) {
  const ranges = [spec.address, spec.secondAddress ?? [], clusterRanges(settings)].flat();
  return {
    ipv4: ranges.some((range) => !range.includes(':')),
    ipv6: ranges.some((range) => range.includes(':')) || isIpv6(endpoint.host),
  };
}

/** The fields of the file that reach only a runtime of Slipway's own. */
export function runtimeSettingsIn({ registries, proxy, artifacts }: Settings): string[] {
  const given = {
    registries: registries?.length,
    proxy,
    'artifacts.containerd': artifacts?.containerd,
    'artifacts.runc': artifacts?.runc,
  };
  return Object.entries(given).flatMap(([field, value]) => (value ? field : []));
}
