// Modules and sysctls, both now and after a reboot. What the host already sets by itself is left to it.
import { familiesOf, type HostBaseline } from '../../cluster/preparation.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { type LazyResource, runCommand } from './mend.ts';
import { ownsRuntime } from './record.ts';

const MODULES_FILE = '/etc/modules-load.d/slipway.conf';
/** It sorts after 99-sysctl.conf, where hardening guides turn forwarding off. */
const SYSCTL_FILE = '/etc/sysctl.d/zz-slipway.conf';

const written = (path: string, lines: string[]) => ({
  path,
  content: ['# Written by Slipway.', ...lines, ''].join('\n'),
  mode: 0o644,
});

const usesIptables = ({ network, kubeProxy, kubeadm }: Settings) =>
  network === 'builtin' || (!kubeadm.proxy.disabled && kubeProxy.mode !== 'nftables');

// In a network namespace of its own, so that no rule of the host's is touched.
const TRY_NAT = `! command -v iptables >/dev/null ||
  unshare --net iptables -w -t nat -A POSTROUTING -m conntrack --ctstate NEW -m comment --comment trial -j MASQUERADE`;

export function modulesFor(settings: Settings): string[] {
  const { network, kubeProxy, kubeadm } = settings;
  return [
    'overlay',
    'nf_conntrack',
    ...(usesIptables(settings) ? ['xt_comment', 'xt_conntrack'] : []),
    // The builtin network has no bridge, but many others do.
    ...(network === 'none' ? ['br_netfilter'] : []),
    ...(kubeProxy.mode === 'ipvs' && !kubeadm.proxy.disabled ? ['ip_vs', 'ip_vs_rr', 'ip_vs_wrr', 'ip_vs_sh'] : []),
  ];
}

export function modules(at: Attempt, { settings }: Site, node: Node): LazyResource {
  return (found) => {
    const own = ownsRuntime(settings, node, found);
    if (own && !found.overlay && !found.modules.some(({ name }) => name === 'overlay')) {
      throw refusal(
        'KernelModules',
        'The running kernel has no overlay file system, which containerd needs, and no module for it.',
        "Install the kernel's modules. If the kernel was upgraded since the last boot, reboot.",
      );
    }
    // Another's runtime loads what it needs.
    const wanted = found.modules.filter(({ name }) => own || name !== 'overlay');
    const due = wanted.filter(({ loaded, atBoot }) => !loaded || !atBoot);
    const names = wanted.map(({ name }) => name);
    return {
      check: () =>
        Promise.resolve(
          due.map(({ name, loaded }) => ({
            what: `module ${name}`,
            reason: loaded ? 'not loaded at boot' : 'not loaded',
          })),
        ),
      async apply() {
        const remedy = 'Check that /etc/modprobe.d does not forbid it, and that kernel.modules_disabled is 0.';
        await runCommand(at, {
          script: 'modprobe -a $MODULES',
          env: { MODULES: names.join(' ') },
          failure: { name: 'KernelModules', reason: `${names.join(', ')} could not all be loaded.`, remedy },
        });
        const failure = {
          name: 'KernelModules',
          reason: 'The kernel cannot masquerade with iptables, which pods and Services need.',
          remedy: "Install the rest of the running kernel's modules. If it was upgraded since the last boot, reboot.",
        };
        if (usesIptables(settings)) await runCommand(at, { script: TRY_NAT, failure, kind: 'refused' });
        // Last, so that a retry comes here again until NAT works.
        await at.change.write([written(MODULES_FILE, names)]);
      },
    };
  };
}

function sysctlsFor({ settings, endpoint }: Site, node: Node, { advertised }: HostBaseline): [string, string][] {
  const { ipv4, ipv6 } = familiesOf(settings, node, endpoint);
  const four: [string, string][] = [['net/ipv4/ip_forward', '1']];
  // A host that forwards ignores advertisements unless this is 2, and would lose its default route. So it goes first.
  const six: [string, string][] = [
    ...advertised.map((device): [string, string] => [`net/ipv6/conf/${device}/accept_ra`, '2']),
    ['net/ipv6/conf/all/forwarding', '1'],
    ['net/ipv6/conf/default/forwarding', '1'],
  ];
  return [...(ipv4 ? four : []), ...(ipv6 ? six : [])];
}

export function sysctls(at: Attempt, site: Site, node: Node): LazyResource {
  return (found) => {
    const { now, atBoot } = found.sysctls;
    const wanted = sysctlsFor(site, node, found);
    if (wanted.some(([name]) => now[name] === undefined)) {
      const remedy = "Take ipv6.disable=1 off the kernel's command line, and reboot.";
      throw refusal('Sysctl', 'The cluster uses IPv6, which this kernel lacks.', remedy);
    }
    const differences = wanted.flatMap(([name, value]) => {
      const what = `sysctl ${name.replaceAll('/', '.')}`;
      if (now[name] !== value) return [{ what, reason: `${now[name]}, wanted ${value}` }];
      // Writing `all` sets `default` too.
      const later = atBoot[name] ?? atBoot[name.replace('/default/', '/all/')];
      return later === value ? [] : [{ what, reason: `not set to ${value} at boot` }];
    });
    return {
      check: () => Promise.resolve(differences),
      async apply() {
        await at.change.write([
          written(
            SYSCTL_FILE,
            wanted.map(([name, value]) => `${name} = ${value}`),
          ),
        ]);
        const due = wanted.filter(([name, value]) => now[name] !== value);
        if (due.length === 0) return;
        await runCommand(at, {
          script: 'for each in $SETTINGS; do echo "${each#*=}" >"/proc/sys/${each%=*}"; done',
          env: { SETTINGS: due.map((pair) => pair.join('=')).join(' ') },
          failure: {
            name: 'Sysctl',
            reason: 'Forwarding could not be turned on.',
            remedy: 'Make /proc/sys/net writable.',
          },
        });
      },
    };
  };
}
