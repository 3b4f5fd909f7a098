// Takes what Kubernetes put into the kernel's routing table and packet filter out again, and nothing else.
import { Failure } from '../../cluster/problem.ts';
import type { Shell } from '../transport.ts';

const OUR_CHAIN = /^(KUBE-|CNI-HOSTPORT-|CNI-DN-|SLIPWAY)/;

/** kube-proxy brings its own iptables, which may have chosen another back end than the host's default. */
const IPTABLES = ['iptables', 'ip6tables'].flatMap((name) => [name, `${name}-nft`, `${name}-legacy`]);

/** What a kernel without that back end or address family answers. It then has no such rules either. */
const NOT_IN_KERNEL = /not supported|Failed to initialize nft/i;

export async function removeRoutes(shell: Shell, protocol: number): Promise<void> {
  const script = `set -e
    command -v ip >/dev/null || exit 0
    ip -4 route flush table all proto "$1"
    if [ -e /proc/net/if_inet6 ]; then ip -6 route flush table all proto "$1"; fi`;
  await shell.run(script, [String(protocol)]);
}

export async function removePacketRules(shell: Shell): Promise<void> {
  for (const program of IPTABLES) {
    const saved = await listing(shell, `${program}-save`);
    const changes = [...saved.matchAll(/^\*(\w+)\n(.*?)^COMMIT$/gms)].flatMap(([, table = '', lines = '']) =>
      removalsFrom(table, lines.split('\n')),
    );
    if (changes.length === 0) continue;
    const stdin = Buffer.from(`${changes.join('\n')}\n`, 'latin1');
    await shell.run('"$1" --wait --noflush', [`${program}-restore`], { stdin });
  }
  const tables = await listing(shell, 'nft', 'list', 'tables');
  for (const [, family = ''] of tables.matchAll(/^table (ip6?) kube-proxy$/gm)) {
    await shell.run('nft delete table "$1" kube-proxy', [family]);
  }
}

/** Empty where the program is not installed. As latin1, so that a rule goes back byte for byte. */
async function listing(shell: Shell, ...command: string[]): Promise<string> {
  const { code, stdout, stderr } = await shell.attempt('command -v "$1" >/dev/null || exit 0; "$@"', command);
  if (code === 0) return stdout.toString('latin1');
  if (NOT_IN_KERNEL.test(stderr)) return '';
  throw new Failure('transient', {
    name: 'PacketRules',
    reason: `${command.join(' ')} failed, so the packet rules of Kubernetes cannot be removed.`,
    remedy: 'Run it on the host to see why.',
    evidence: stderr.trim().split('\n'),
  });
}

/** One transaction: the jumps into our chains go, then the chains. */
function removalsFrom(table: string, lines: string[]): string[] {
  const chains = lines.flatMap((line) => /^:(\S+)/.exec(line)?.[1] ?? []).filter((chain) => OUR_CHAIN.test(chain));
  if (chains.length === 0) return [];
  const jumps = lines.filter((line) => {
    const withoutComments = line.replace(/"(\\.|[^"\\])*"/g, '""');
    const [, chain, target = ''] = /^-A (\S+).* -[jg] (\S+)/.exec(withoutComments) ?? [];
    return chain !== undefined && !OUR_CHAIN.test(chain) && OUR_CHAIN.test(target);
  });
  return [
    `*${table}`,
    ...jumps.map((rule) => rule.replace('-A', '-D')),
    ...chains.map((chain) => `-F ${chain}`),
    ...chains.map((chain) => `-X ${chain}`),
    'COMMIT',
  ];
}
