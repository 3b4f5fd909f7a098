// The rendered configuration, run by the real programs in network namespaces of their own.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { endpointFiles, HAPROXY, KEEPALIVED } from '../../render/endpoint.ts';
import { attempt, command } from '../lab/process.ts';
import { aptInstall } from '../lab/tools.ts';

const scratch = mkdtempSync(join(tmpdir(), 'slipway-endpoint-'));
beforeAll(() => aptInstall('haproxy', 'keepalived', 'iproute2'));
afterAll(() => rmSync(scratch, { recursive: true }));

function write(name: string, config: string, host: string, address: string): string {
  const files = endpointFiles({ host, port: 8443 }, [{ address, bindPort: 6443 }], { address, device: 'eth0' });
  writeFileSync(join(scratch, name), files.find(({ path }) => path === config).content);
  return join(scratch, name);
}

test.each([
  ['192.0.2.100', '192.0.2.11'],
  ['2001:db8::100', '2001:db8::11'],
])('haproxy takes the configuration for %s without a warning', async (virtualIp, address) => {
  const file = write('haproxy.cfg', HAPROXY.config, virtualIp, address);
  expect(await attempt('haproxy', ['-c', '-dW', '-f', file])).toMatchObject({ code: 0, stderr: '' });
});

// The two addresses end in the same byte, so they have the same router id.
test.concurrent.for([
  { family: 4, prefix: 16, own: '198.18.0.1', ours: '198.18.0.100', theirs: '198.18.1.100' },
  { family: 6, prefix: 64, own: '2001:db8::1', ours: '2001:db8::100', theirs: '2001:db8::1:100' },
])('two clusters on one IPv$family network each keep one holder', async ({ family, prefix, own, ours, theirs }, t) => {
  // Host 1 holds ours. Then come host 2, which has a higher priority, and host 3 of the other cluster.
  for (const [index, virtualIp] of [ours, ours, theirs].entries())
    write(`${family}-${index + 1}.conf`, KEEPALIVED.config, virtualIp, `${own}${index + 1}`);
  const steps = `set -eu
    mount -t tmpfs none /run
    ip link add br0 type bridge; ip link set br0 up
    for n in 1 2 3; do
      ip netns add h$n; ip netns exec h$n sh -c 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
      ip link add p$n type veth peer name eth0 netns h$n; ip link set p$n master br0 up
      ip -n h$n address add ${own}$n/${prefix} dev eth0; ip -n h$n link set eth0 up
    done
    start() { ip netns exec h$1 keepalived -nPlG -f "$PWD/${family}-$1.conf" -p /run/$1.pid -r /run/$1.vrrp >&2 & }
    holds() { ip -n h$1 -o address show to $2 | grep -q .; }
    await() { for _ in $(seq 300); do if holds $1 $2; then return; fi; sleep 0.1; done; exit 1; }
    start 1; await 1 ${ours}
    start 2; sleep 0.5; start 3; await 3 ${theirs}; sleep 1.2
    for n in 1 2 3; do for ip in ${ours} ${theirs}; do if holds $n $ip; then echo $n $ip; fi; done; done`;
  // Everything in it ends with the shell.
  const namespaces = ['--net', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
  const holders = await command('unshare', [...namespaces, 'sh', '-c', steps], { cwd: scratch });
  t.expect(holders).toBe(`1 ${ours}\n3 ${theirs}\n`);
});
