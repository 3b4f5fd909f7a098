// Reading the state of systemd and the kernel.
import { z } from 'zod';
import type { Host } from '../host.ts';
import type { Shell } from '../transport.ts';
import { readBaseline } from './baseline.ts';
import { readContainerdSetup } from './containerd.ts';

const Routes = z.array(z.object({ dst: z.string(), gateway: z.string().default('') }));

const ROUTES = `
ip -j -4 route show table all proto "$1" || exit
if [ -e /proc/net/if_inet6 ]; then ip -j -6 route show table all proto "$1"; fi`;

const MASQUERADE = `
jumps=$("$1" -w -t nat -S POSTROUTING) || exit
case $jumps in *'-j SLIPWAY-POSTROUTING'*) "$1" -w -t nat -S SLIPWAY-POSTROUTING ;; esac`;

// The kernel takes up to 8 s to confirm or drop an entry that it had from before.
const NEIGHBOUR = `
command -v ip >/dev/null || exit 0
for _ in 1 2 3 4 5 6 7 8 9 10; do
  entry=$(ip neigh show to "$1") || exit
  case $entry in *DELAY* | *PROBE*) sleep 1 ;; *) break ;; esac
done
echo "$entry"`;

export function systemOver(
  shell: Shell,
): Pick<Host, 'service' | 'journal' | 'routes' | 'masquerades' | 'neighbour' | 'baseline' | 'containerdSetup'> {
  const lines = async (script: string, ...args: string[]) =>
    (await shell.run(script, args)).toString().split('\n').filter(Boolean);

  return {
    containerdSetup: () => readContainerdSetup(shell),
    baseline: (wanted, modules) => readBaseline(shell, wanted, modules),
    async service(unit) {
      const state = await lines(
        'systemctl show -p LoadState -p ActiveState -p UnitFileState -p NRestarts -- "$1"',
        unit,
      );
      return {
        exists: !state.includes('LoadState=not-found'),
        active: state.includes('ActiveState=active') || state.includes('ActiveState=reloading'),
        enabled: state.includes('UnitFileState=enabled'),
        restarts: Number(state.find((line) => line.startsWith('NRestarts='))?.split('=')[1] ?? 0),
      };
    },
    journal: (unit, count) => lines('journalctl -q --no-pager -o cat --unit="$1" --lines="$2"', unit, String(count)),
    masquerades: async (family) =>
      (await lines(MASQUERADE, family === 4 ? 'iptables' : 'ip6tables')).some((rule) => rule.includes('-j MASQUERADE')),
    neighbour: async (address) => / lladdr (\S+) .*REACHABLE/.exec((await lines(NEIGHBOUR, address)).join('\n'))?.[1],
    async routes(protocol) {
      const families = await lines(ROUTES, String(protocol));
      return families
        .flatMap((family) => Routes.parse(JSON.parse(family)))
        .map(({ dst, gateway }) => ({ to: withPrefix(dst, gateway), via: gateway }));
    },
  };
}

/** `ip` abbreviates the shortest and the longest prefix. */
function withPrefix(to: string, via: string): string {
  if (to === 'default') return via.includes(':') ? '::/0' : '0.0.0.0/0';
  return to.includes('/') ? to : `${to}/${to.includes(':') ? 128 : 32}`;
}
