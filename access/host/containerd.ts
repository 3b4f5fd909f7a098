// What a host's containerd says of itself, whether or not it runs.
import type { ContainerdSetup } from '../../cluster/preparation.ts';
import type { Shell } from '../transport.ts';

export const DROP_INS = '/etc/containerd/conf.d/*.toml';

/** From the output of `containerd --version`. */
export const releaseIn = (text = '') => /\sv?(\d+\.\d+\.\d+)/.exec(text)?.[1];

// Prints its parts with a NUL after each, the drop-ins last.
const SCRIPT = String.raw`end() { printf '\000'; }
systemctl show containerd.service --property=ExecStart --value || exit; end
for f in $(systemctl show containerd.service --property=DropInPaths --value); do
  if grep -q '^[[:space:]]*ExecStart[[:space:]]*=' "$f"; then printf %s "$f"; break; fi
done; end
containerd --version; end
containerd config default; end
[ ! -e /etc/containerd/config.toml ] || cat /etc/containerd/config.toml || exit; end
for f in ${DROP_INS}; do [ ! -f "$f" ] || { cat "$f" || exit; end; }; done`;

export async function readContainerdSetup(shell: Shell): Promise<ContainerdSetup> {
  const parts = (await shell.run(SCRIPT, [])).toString().split('\0').slice(0, -1);
  const [command = '', commandFrom, version, defaults = '', config = '', ...dropIns] = parts;
  const words = /argv\[\]=(.*?) ;/.exec(command)?.[1]?.split(' ') ?? [];
  return {
    version: releaseIn(version),
    arguments: words.slice(1),
    ...(commandFrom && { commandFrom }),
    defaults,
    config,
    dropIns,
  };
}
