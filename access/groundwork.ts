// Reads what lies beneath Kubernetes on a host. On one that has all it needs, this is all that preparation costs.
import { basename } from 'node:path/posix';
import { type Groundwork, PREPARED_RECORD } from '../cluster/preparation.ts';
import { PRESENT } from './files.ts';
import type { Shell } from './transport.ts';

const CAP_SYS_RESOURCE = 24n;

/** In rising order of precedence. */
const folders = (name: string) =>
  ['/lib', '/usr/lib', '/usr/local/lib', '/run', '/etc'].map((root) => `${root}/${name}`);
const configs = (name: string) => folders(name).map((folder) => `${folder}/*.conf`);

// Prints NUL, a key, NUL and a value, again and again. Only the shell's builtins read files, as they start no process.
const SCRIPT = String.raw`${PRESENT}
put() { printf '\000%s\000%s' "$1" "$2"; }
text() { while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <"$1" || exit; }
whole() { if [ -e "$2" ]; then put "$1" ''; text "$2"; fi; }
has() { command -v "$1" >/dev/null; }

for name in $1; do
  case $name in /*) [ -e "$name" ] ;; *) has "$name" ;; esac && put present "$name"
done
if present ${PREPARED_RECORD}; then whole record ${PREPARED_RECORD}; fi
for name in containerd crio cri-dockerd; do has $name && put runtime $name; done
for f in /run/containerd/containerd.sock /run/crio/crio.sock /run/cri-dockerd.sock; do [ -S $f ] && put runtime $f; done
for f in /etc/systemd/system/containerd.service /usr/lib/systemd/system/containerd.service; do
  [ -f $f ] && put runtime $f
done

if [ -d "/lib/modules/$(uname -r)" ]; then
  for name in $2; do
    case $(modinfo -n "$name" 2>/dev/null) in /*) put module "$name" ;; esac
    [ -d "/sys/module/$name" ] && put loaded "$name"
  done
  for f in ${configs('modules-load.d').join(' ')}; do [ -e "$f" ] && put moduleFile "$f" && whole moduleText "$f"; done
fi
whole filesystems /proc/filesystems

for f in ${configs('sysctl.d').join(' ')}; do [ -e "$f" ] && put sysctlFile "$f" && whole sysctlText "$f"; done
sysctl() { [ ! -e "/proc/sys/$1" ] || put sysctl "$1=$(cat "/proc/sys/$1")"; }
for name in ipv4/ip_forward ipv6/conf/all/forwarding ipv6/conf/default/forwarding; do sysctl net/$name; done
# The kernel flags the routes that it has learned by itself with RTF_ADDRCONF.
if [ -e /proc/net/ipv6_route ]; then
  routes=$(cat /proc/net/ipv6_route) || exit
  echo "$routes" | while read -r _ _ _ _ _ _ _ _ flags device; do
    [ $((0x0$flags & 0x40002)) = $((0x40002)) ] || continue
    put advertised "$device"; sysctl "net/ipv6/conf/$device/accept_ra"
  done
fi

put swaps "$(cat /proc/swaps 2>/dev/null)"
if [ -e /etc/fstab ]; then
  while read -r device _ type options _ || [ -n "$device" ]; do
    case $device:$type:,$options, in '#'* | *,noauto,*) ;; *:swap:*) put fstabSwap "$device" ;; esac
  done </etc/fstab
fi
if [ -e /sys/fs/selinux/enforce ]; then
  put enforce "$(cat /sys/fs/selinux/enforce)"; whole selinux /etc/selinux/config
fi
if has firewall-cmd && systemctl is-active -q firewalld.service; then
  firewall-cmd -q --state || fail "firewalld is active, but does not answer"
  put firewalld ''
  for what in zone=slipway-pods policy=slipway-host policy=slipway-to-pods; do firewall-cmd --info-$what 2>/dev/null; done
fi
put status "$(cat /proc/1/status)"`;

const linesOf = (text: string) =>
  text
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => /^[^#;]/.test(line));

/** The lines that systemd reads at boot: a file hides those of its name in earlier folders, and names set the order. */
function inEffect(paths: string[], texts: string[]): string[] {
  const byName = new Map(paths.map((path, index) => [basename(path), texts[index] ?? '']));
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

export async function readGroundwork(shell: Shell, wanted: string[], modules: string[]): Promise<Groundwork> {
  const output = (await shell.run(SCRIPT, [wanted.join(' '), modules.join(' ')])).toString();
  const fields = [...output.matchAll(/\0([^\0]*)\0([^\0]*)/g)];
  const all = (key: string) => fields.flatMap(([, name, value = '']) => (name === key ? [value] : []));
  const one = (key: string) => all(key).at(0);
  const modulesAtBoot = inEffect(all('moduleFile'), all('moduleText')).map((name) => name.replaceAll('-', '_'));
  const capabilities = BigInt(`0x${/^CapBnd:\s*([\da-f]+)/m.exec(one('status') ?? '')?.[1] ?? '0'}`);
  return {
    present: all('present'),
    record: one('record'),
    hasRuntime: all('runtime').length > 0,
    modules: all('module').map((name) => ({
      name,
      loaded: all('loaded').includes(name),
      atBoot: modulesAtBoot.includes(name),
    })),
    overlay: /\boverlay\b/.test(one('filesystems') ?? ''),
    sysctls: { now: settingsIn(all('sysctl')), atBoot: settingsIn(inEffect(all('sysctlFile'), all('sysctlText'))) },
    advertised: [...new Set(all('advertised'))].sort(),
    swap: {
      now: linesOf(one('swaps') ?? '').flatMap((line) => /^\/\S+/.exec(line) ?? []),
      atBoot: all('fstabSwap'),
    },
    selinuxEnforcing: {
      now: one('enforce') === '1',
      atBoot: /^\s*SELINUX=["']?enforcing/im.test(one('selinux') ?? ''),
    },
    firewalld: one('firewalld')?.split(/\s+/),
    mayLowerOomScore: ((capabilities >> CAP_SYS_RESOURCE) & 1n) === 1n,
  };
}
