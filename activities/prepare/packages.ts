// The distribution's packages. Only what is missing is installed, and nothing is upgraded.
import type { HostBaseline } from '../../cluster/preparation.ts';
import { refusal } from '../../cluster/problem.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import { atLeast } from '../../cluster/versions.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { type LazyResource, runCommand } from './mend.ts';
import { programsFor } from './programs.ts';
import { proxyVariables } from './proxy.ts';
import { ownsRuntime } from './record.ts';

interface Package {
  /** Programs or files, any of which shows that it is there. */
  gives: string[];
  apt: string;
  dnf: string;
  needed: (settings: Settings, node: Node, found: HostBaseline) => boolean;
  /** Its own unit, which must never start: Slipway runs the program under another. */
  unit?: string;
}

const always = () => true;
const named = (name: string) => ({ gives: [name], apt: name, dnf: name });
const unpacks: Package['needed'] = (settings, node, found) => programsFor(settings, node, found).length > 0;
const balances: Package['needed'] = ({ virtualIp }, node) => virtualIp !== undefined && isControlPlane(node);

const PACKAGES: Package[] = [
  { gives: ['ip'], apt: 'iproute2', dnf: 'iproute', needed: always },
  { gives: ['mount'], apt: 'mount', dnf: 'util-linux', needed: always },
  { gives: ['umount'], apt: 'mount', dnf: 'util-linux', needed: always },
  { gives: ['losetup'], apt: 'mount', dnf: 'util-linux', needed: always },
  {
    ...named('iptables'),
    needed: (settings, node, found) => settings.network === 'builtin' || ownsRuntime(settings, node, found),
  },
  {
    ...named('nftables'),
    gives: ['nft'],
    needed: ({ kubeadm, kubeProxy }) => !kubeadm.proxy.disabled && kubeProxy.mode === 'nftables',
  },
  // kubeadm asks for it up to 1.31.
  {
    ...named('conntrack'),
    dnf: 'conntrack-tools',
    needed: (settings, node, found) => !atLeast(settings.version, '1.32') && ownsRuntime(settings, node, found),
  },
  { ...named('tar'), needed: unpacks },
  { ...named('gzip'), needed: unpacks },
  {
    ...named('ca-certificates'),
    gives: ['/etc/ssl/certs/ca-certificates.crt', '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem'],
    needed: (settings, node, found) => settings.artifacts?.bundle === undefined && ownsRuntime(settings, node, found),
  },
  { ...named('haproxy'), needed: balances, unit: 'haproxy.service' },
  { ...named('keepalived'), needed: balances, unit: 'keepalived.service' },
];

/** Cloud images leave out modules that Kubernetes needs. The package must be that of the running kernel. */
function extraModules({ kernel: { release, lacks } }: HostBaseline): Package {
  const needed = () => lacks.some((name) => name !== 'overlay');
  return { gives: [], apt: `linux-modules-extra-${release}`, dnf: `kernel-modules-extra-${release}`, needed };
}

// One repository that is out of reach does not matter if another has the packages, so only the install may fail.
const MANAGERS = [
  {
    program: 'apt-get',
    names: 'apt',
    script: `export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
options='-q -o DPkg::Lock::Timeout=300 -o Acquire::Retries=1 -o Acquire::http::Timeout=20 -o Acquire::https::Timeout=20'
dpkg --force-confold --configure --pending || true
apt-get $options update || true
apt-get $options -o Dpkg::Options::=--force-confold install -y --no-install-recommends --no-remove --no-upgrade $PACKAGES`,
  },
  {
    program: 'dnf',
    names: 'dnf',
    script: `dnf -q -y --setopt=install_weak_deps=False --setopt=timeout=20 --setopt=retries=2 \\
  '--setopt=*.skip_if_unavailable=True' install $PACKAGES`,
  },
] as const;

export const PACKAGE_SIGNS = [...PACKAGES.flatMap(({ gives }) => gives), ...MANAGERS.map(({ program }) => program)];

export function packages(at: Attempt, { settings }: Site, node: Node): LazyResource {
  return (found) => {
    const has = (name: string) => found.present.includes(name);
    const missing = [...PACKAGES, extraModules(found)].filter(
      ({ gives, needed }) => !gives.some(has) && needed(settings, node, found),
    );
    if (missing.length === 0) return undefined;
    const manager = MANAGERS.find(({ program }) => has(program));
    const names = [...new Set(missing.map((each) => each[manager?.names ?? 'apt']))];
    if (!manager) {
      const reason = `The host lacks ${names.join(', ')}, and has neither apt-get nor dnf to install that.`;
      throw refusal('Packages', reason, 'Install it yourself, and apply again.');
    }
    const reason = `missing; ${manager.program} installs it from the host's repositories`;
    return {
      check: () => Promise.resolve(names.map((name) => ({ what: `package ${name}`, reason }))),
      async apply() {
        at.waiting(`Installing ${names.join(', ')}.`);
        const proxy = Object.entries(await proxyVariables(at, settings));
        await runCommand(at, {
          script: `for unit in $UNITS; do systemctl mask -q "$unit"; done\n${manager.script}`,
          env: {
            ...Object.fromEntries(proxy.map(([name, value]) => [name.toLowerCase(), value])),
            PACKAGES: names.join(' '),
            UNITS: missing.flatMap(({ unit }) => unit ?? []).join(' '),
          },
          kind: 'refused',
          failure: {
            name: 'Packages',
            reason: `${manager.program} could not install ${names.join(', ')}.`,
            remedy:
              "A bundle holds no distribution packages. On a closed network, put them in the host's image, give the " +
              'host a package mirror, or set proxy in the cluster file. Then retry.',
          },
        });
        at.waiting(undefined);
      },
    };
  };
}
