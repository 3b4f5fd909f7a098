// Whether the machine can run a kubelet.
import type { Facts, Program } from '../facts.ts';
import { kubeletSwitch } from '../kubelet-setting.ts';
import { disablesSwap, mayGetRuntime } from '../preparation.ts';
import type { HostSpec, Node } from '../spec.ts';
import { atLeast } from '../versions.ts';
import { type Candidate, type Check, when } from './preflight-check.ts';

const CONTROL_PLANE_CPUS = 2;
const CONTROL_PLANE_MEMORY_MIB = 1700;
/** Well inside the minutes by which certificates are backdated. */
const CLOCK_SKEW_MS = { error: 60_000, warning: 5_000 };

const CONTROLLERS = {
  1: ['cpu', 'cpuacct', 'cpuset', 'devices', 'freezer', 'memory', 'pids'],
  2: ['cpu', 'cpuset', 'memory', 'pids'],
};

/** No change can be made without these, so preparation cannot install them. */
const INDISPENSABLE: Program[] = ['flock', 'sha256sum'];

const NEEDED_PROGRAMS: { program: Program; from: string; if?: (candidate: Candidate) => boolean }[] = [
  { program: 'flock', from: 'util-linux' },
  { program: 'ip', from: 'iproute2 (iproute on RHEL)' },
  { program: 'iptables', from: 'iptables', if: ({ settings }) => settings.network === 'builtin' },
  { program: 'losetup', from: 'mount (util-linux on RHEL)' },
  { program: 'mount', from: 'mount (util-linux on RHEL)' },
  {
    program: 'nft',
    from: 'nftables',
    if: ({ settings }) => !settings.kubeadm.proxy.disabled && settings.kubeProxy.mode === 'nftables',
  },
  { program: 'sha256sum', from: 'coreutils' },
  { program: 'umount', from: 'mount (util-linux on RHEL)' },
];

export const isSupported = (arch: string): arch is Node['arch'] => arch === 'amd64' || arch === 'arm64';

export const PRIVILEGES: Check = {
  name: 'IsPrivilegedUser',
  neverWaived: true,
  faults: ({ facts, spec }) =>
    when(!facts.root, {
      found: `does not run the commands of user ${spec.ssh.user} as root`,
      remedy: 'Log in as root, or as a user who may use sudo.',
    }),
};

export const ARCHITECTURE: Check<{ facts: Facts }> = {
  name: 'Architecture',
  neverWaived: true,
  faults: ({ facts }) =>
    when(!isSupported(facts.arch), {
      found: `has the architecture ${facts.arch}`,
      remedy: 'Use an amd64 or arm64 host.',
    }),
};

export const RUNTIME: Check<{ spec: HostSpec; facts: Facts }> = {
  name: 'ContainerRuntime',
  neverWaived: true,
  faults: ({ spec, facts: { criSockets } }) =>
    spec.criSocket !== undefined
      ? []
      : [
          ...when(criSockets.length === 0 && !mayGetRuntime(spec), {
            found: 'has no socket of containerd, CRI-O or cri-dockerd',
            remedy:
              "Let Slipway prepare the host, or install and start containerd or CRI-O. If the socket is elsewhere, set the host's criSocket.",
          }),
          ...when(criSockets.length > 1, {
            found: `has several container runtimes: ${criSockets.join(', ')}`,
            remedy: "Set the host's criSocket to the one that Kubernetes should use.",
          }),
        ],
};

export const CGROUPS: Check<Pick<Candidate, 'settings' | 'spec' | 'facts'>> = {
  name: 'SystemVerification',
  faults: (candidate) => {
    const { version, controllers } = candidate.facts.cgroups;
    const missing = CONTROLLERS[version].filter((name) => !controllers.includes(name));
    const refusesV1 =
      kubeletSwitch(candidate, 'failCgroupV1', 'fail-cgroupv1') ?? atLeast(candidate.settings.version, '1.35');
    return [
      ...when(missing.length > 0, {
        found: `lacks these cgroup v${version} controllers: ${missing.join(', ')}`,
        remedy: "Enable them on the kernel's command line, as in cgroup_enable=memory, and reboot.",
      }),
      ...when(version === 1 && refusesV1, {
        found: `uses cgroup v1, on which the kubelet of ${candidate.settings.version} would refuse to start`,
        remedy: 'Boot with systemd.unified_cgroup_hierarchy=1, or set failCgroupV1: false in the KubeletConfiguration.',
      }),
    ];
  },
};

export const SYSTEM_CHECKS: Check[] = [
  PRIVILEGES,
  ARCHITECTURE,
  RUNTIME,
  {
    name: 'Systemd',
    faults: ({ facts }) =>
      when(!facts.systemd, {
        found: 'was not booted with systemd',
        remedy: 'Use a host with systemd: the kubelet runs as one of its units.',
      }),
  },
  {
    name: 'NumCPU',
    faults: ({ spec, facts }) =>
      when(spec.role === 'control-plane' && facts.cpus < CONTROL_PLANE_CPUS, {
        found: `has ${facts.cpus} CPU`,
        remedy: `Give a control-plane host at least ${CONTROL_PLANE_CPUS} CPUs.`,
      }),
  },
  {
    name: 'Mem',
    faults: ({ spec, facts }) =>
      when(spec.role === 'control-plane' && facts.memoryMiB < CONTROL_PLANE_MEMORY_MIB, {
        found: `has ${facts.memoryMiB} MiB of memory`,
        remedy: `Give a control-plane host at least ${CONTROL_PLANE_MEMORY_MIB} MiB.`,
      }),
  },
  {
    name: 'Swap',
    faults: (candidate) =>
      when(
        candidate.facts.swap.length > 0 &&
          !disablesSwap(candidate.settings, candidate.spec) &&
          kubeletSwitch(candidate, 'failSwapOn', 'fail-swap-on') !== false,
        {
          found: `swaps to ${candidate.facts.swap.join(', ')}, so the kubelet would refuse to start`,
          remedy:
            'Run swapoff -a and take swap out of /etc/fstab, or set failSwapOn: false in the KubeletConfiguration.',
        },
      ),
  },
  CGROUPS,
  {
    name: 'FileExisting-',
    faults: (candidate) =>
      NEEDED_PROGRAMS.flatMap(({ program, from, if: needed = () => true }) =>
        when(
          needed(candidate) &&
            !(candidate.spec.prepare && !INDISPENSABLE.includes(program)) &&
            !candidate.facts.programs.includes(program),
          {
            item: program,
            found: `lacks the program ${program}`,
            remedy: `Install the package ${from}.`,
          },
        ),
      ),
  },
  {
    name: 'ClockSkew',
    faults: ({ facts }) => {
      const { offsetMs, errorMs } = facts.clock;
      // A slow connection widens the error, and must not pass for skew.
      const certain = Math.abs(offsetMs) - errorMs;
      const seconds = Math.round(Math.abs(offsetMs) / 1000);
      return when(certain > CLOCK_SKEW_MS.warning, {
        found: `has a clock that is ${seconds} s ${offsetMs > 0 ? 'ahead of' : 'behind'} this machine's`,
        remedy: 'Synchronise both clocks, for example with timedatectl set-ntp true. Certificates depend on them.',
        warning: certain <= CLOCK_SKEW_MS.error,
      });
    },
  },
];
