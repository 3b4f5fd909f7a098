// Reads what lies beneath Kubernetes on a host, in one command.
import { basename, dirname } from 'node:path/posix';
import { type HostBaseline, PREPARED_RECORD } from '../../cluster/preparation.ts';
import type { Shell } from '../transport.ts';
import { DROP_INS, releaseIn } from './containerd.ts';
import { UFW_IS_ON } from './facts-script.ts';
import { PRESENT } from './files.ts';

const CAP_SYS_RESOURCE = 24n;

const FILESYSTEMS = '/proc/filesystems';
const SWAPS = '/proc/swaps';
const INIT_STATUS = '/proc/1/status';
const SYSCTLS = '/proc/sys/';
const FORWARDING = ['net/ipv4/ip_forward', 'net/ipv6/conf/all/forwarding', 'net/ipv6/conf/default/forwarding'];
const SELINUX = { mode: '/sys/fs/selinux/enforce', config: '/etc/selinux/config' };

/** In rising order of precedence. */
const configs = (name: string) =>
  ['/lib', '/usr/lib', '/usr/local/lib', '/run', '/etc'].map((root) => `${root}/${name}/*.conf`);

/** Those that do not exist are left out. */
const FILES = [
  ...configs('modules-load.d'),
  ...configs('sysctl.d'),
  ...FORWARDING.map((name) => SYSCTLS + name),
  ...[FILESYSTEMS, SWAPS, INIT_STATUS, SELINUX.mode, SELINUX.config],
];

/** The end of a line of ipv6_route: flags with RTF_ADDRCONF (0x40000) and RTF_GATEWAY (0x2), and then the device. */
const LEARNED_ROUTE = ' [0-9a-f]{3}[4-7c-f][0-9a-f]{3}[2367abef] +[^ ]+$';
const TEXTS = 'the texts';

// Prints NUL, a key, NUL and a value, again and again. After TEXTS, each line of the files follows its path and a NUL.
// A plan runs this on every host, so it starts few processes: one grep reads all the files.
const SCRIPT = String.raw`${PRESENT}
put() { printf '\000%s\000%s' "$1" "$2"; }
has() { command -v "$1" >/dev/null; }
wanted=$1 modules=$2

for name in $wanted; do
  case $name in /*) [ -e "$name" ] ;; *) has "$name" ;; esac && put present "$name"
done
for name in containerd crio cri-dockerd; do has $name && put runtime $name; done
for f in /run/containerd/containerd.sock /run/crio/crio.sock /run/cri-dockerd.sock; do [ -S $f ] && put runtime $f; done
for f in /etc/systemd/system/containerd.service /usr/lib/systemd/system/containerd.service; do
  [ -f $f ] && put runtime $f
done

[ ! -x /usr/local/bin/containerd ] || put containerd "$(/usr/local/bin/containerd --version 2>/dev/null)"
for f in ${DROP_INS}; do [ ! -f "$f" ] || put dropInFormat "$(grep -m1 -E '^[[:space:]]*version[[:space:]]*=' "$f")"; done
read -r release </proc/sys/kernel/osrelease || exit
put release "$release"
if [ -n "$modules" ] && [ -d "/lib/modules/$release" ]; then
  put moduleFiles ''; modinfo -n $modules 2>/dev/null
  for name in $modules; do
    if [ -d "/sys/module/$name" ]; then put loaded "$name"
    else modinfo -n "$name" >/dev/null 2>&1 || [ $? != 1 ] || put lacking "$name"; fi
  done
fi

# It may hold passwords, so it stays on the host.
if [ -e /etc/fstab ]; then
  while read -r device _ type options _ || [ -n "$device" ]; do
    case $device:$type:,$options, in '#'* | *,noauto,*) ;; *:swap:*) put fstabSwap "$device" ;; esac
  done </etc/fstab
fi
if has firewall-cmd && systemctl is-active -q firewalld.service; then
  firewall-cmd -q --state || fail "firewalld is active, but does not answer"
  put firewalld ''
  for what in zone=slipway-pods policy=slipway-host policy=slipway-to-pods ipset=slipway-hosts-ipv4 ipset=slipway-hosts-ipv6; do firewall-cmd --info-$what 2>/dev/null; done
fi
if has ufw && ${UFW_IS_ON}; then put ufw ''; ufw show added || exit; fi

set --
for f in ${FILES.join(' ')}; do [ -e "$f" ] && set -- "$@" "$f"; done
if present ${PREPARED_RECORD}; then set -- "$@" ${PREPARED_RECORD}; fi
if [ -e /proc/net/ipv6_route ]; then
  routes=$(grep -oE '${LEARNED_ROUTE}' /proc/net/ipv6_route) || [ $? = 1 ] || exit
  set -f; IFS='
'
  for route in $routes; do
    device=${'${route##* }'}
    put advertised "$device"
    f=${SYSCTLS}net/ipv6/conf/$device/accept_ra; [ -e "$f" ] && set -- "$@" "$f"
  done
fi
for f; do put file "$f"; done
put '${TEXTS}' ''; grep -aHZ -d skip '^' "$@"`;

const linesOf = (text: string) =>
  text
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => /^[^#;]/.test(line));

/** The lines that systemd reads at boot: a file hides those of its name in earlier folders, and names set the order. */
function inEffect(texts: Map<string, string>, folder: string): string[] {
  const inFolder = [...texts].filter(([path]) => basename(dirname(path)) === folder);
  const byName = new Map(inFolder.map(([path, text]) => [basename(path), text]));
  return [...byName.keys()].sort().flatMap((name) => linesOf(byName.get(name) ?? ''));
}

/** By path under /proc/sys. In a name whose first separator is a dot, dots and slashes have changed places. */
function settingsIn(lines: string[]): Record<string, string> {
  const settings = lines.flatMap((line): [string, string][] => {
    const [, name, value = ''] = /^-?([^=\s]+)\s*=\s*(.*)$/.exec(line) ?? [];
    if (name === undefined) return [];
    return [[/^[^./]*\//.test(name) ? name : name.replace(/[./]/g, (mark) => (mark === '.' ? '/' : '.')), value]];
  });
  return Object.fromEntries(settings);
}

/** In the order of `paths`. An empty file has no line, and is there all the same. */
function textsIn(lines: string, paths: string[]): Map<string, string> {
  const texts = new Map(paths.map((path) => [path, '']));
  for (const [, path = '', line = ''] of lines.matchAll(/([^\0]*)\0([^\n]*\n)/g))
    texts.set(path, (texts.get(path) ?? '') + line);
  return texts;
}

const moduleName = (name: string) => name.replaceAll('-', '_');

export async function readBaseline(shell: Shell, wanted: string[], modules: string[]): Promise<HostBaseline> {
  const output = (await shell.run(SCRIPT, [wanted.join(' '), modules.join(' ')])).toString();
  const [head = '', lines = ''] = output.split(`\0${TEXTS}\0`);
  const fields = [...head.matchAll(/\0([^\0]*)\0([^\0]*)/g)];
  const all = (key: string) => fields.flatMap(([, name, value = '']) => (name === key ? [value] : []));
  const texts = textsIn(lines, all('file'));
  const text = (path: string) => texts.get(path) ?? '';

  const loadable = [
    ...all('moduleFiles')
      .join()
      .matchAll(/^\/.*\/(.+)\.ko(?:\.\w+)?$/gm),
  ];
  const modulesAtBoot = inEffect(texts, 'modules-load.d').map(moduleName);
  const sysctls = [...texts].filter(([path]) => path.startsWith(SYSCTLS));
  const capabilities = BigInt(`0x${/^CapBnd:\s*([\da-f]+)/m.exec(text(INIT_STATUS))?.[1] ?? '0'}`);
  return {
    present: all('present'),
    record: texts.get(PREPARED_RECORD),
    hasRuntime: all('runtime').length > 0,
    containerd: {
      version: releaseIn(all('containerd')[0]),
      dropInFormats: all('dropInFormat').flatMap((line) => /\d+/.exec(line)?.map(Number) ?? []),
    },
    modules: modules
      .filter((name) => loadable.some(([, file = '']) => moduleName(file) === name))
      .map((name) => ({ name, loaded: all('loaded').includes(name), atBoot: modulesAtBoot.includes(name) })),
    kernel: { release: all('release').join(), lacks: all('lacking') },
    overlay: /\boverlay\b/.test(text(FILESYSTEMS)),
    sysctls: {
      // grep prints a file as often as it is named, and a device is named for each of its routes.
      now: Object.fromEntries(sysctls.map(([path, value]) => [path.slice(SYSCTLS.length), value.split('\n')[0] ?? ''])),
      atBoot: settingsIn(inEffect(texts, 'sysctl.d')),
    },
    advertised: [...new Set(all('advertised'))].sort(),
    swap: { now: linesOf(text(SWAPS)).flatMap((line) => /^\/\S+/.exec(line) ?? []), atBoot: all('fstabSwap') },
    selinuxEnforcing: {
      now: text(SELINUX.mode).trim() === '1',
      atBoot: texts.has(SELINUX.mode) && /^\s*SELINUX=["']?enforcing/im.test(text(SELINUX.config)),
    },
    firewalld: all('firewalld').at(0)?.split(/\s+/),
    ufw: all('ufw').map((added) => added.match(/(?<=^ufw ).*/gm) ?? [])[0],
    mayLowerOomScore: ((capabilities >> CAP_SYS_RESOURCE) & 1n) === 1n,
  };
}
