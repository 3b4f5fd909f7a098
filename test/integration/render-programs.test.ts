// What the renderers write, given to the programs that read it.
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { kubeletFiles } from '../../render/kubelet.ts';
import { networkFiles } from '../../render/network.ts';
import { stampDropIn, stampPath } from '../../render/stamp.ts';
import { manifestText } from '../../render/static-pods.ts';
import { strategicMerge } from '../../render/strategic-merge.ts';
import { nodeWith, settingsWith } from '../fixtures/render.ts';
import { attempt, command } from '../lab/process.ts';
import { aptInstall, kubernetesBin, need } from '../lab/tools.ts';

const scratch = mkdtempSync(join(tmpdir(), 'slipway-render-'));
let kubectl: string;

beforeAll(async () => {
  await need('Setting routes in a namespace', 'Linux', 'root');
  await aptInstall('iptables', 'iproute2', 'systemd');
  kubectl = join(await kubernetesBin('1.34.3'), 'kubectl');
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

async function patchLocally(manifest: string, patch: object) {
  const args = ['patch', '--local', '--kubeconfig=/dev/null', '-f', '-', '-o', 'json', '-p', JSON.stringify(patch)];
  return JSON.parse(await command('unshare', ['--net', kubectl, ...args], { input: manifest }));
}

test("Go's YAML reader gets back every string that a manifest holds", async () => {
  const traps = ['y', 'No', 'ON', '~', 'null', '0755', '0o17', '0X1F', '0b1', '1_000', '1e3', '1_0e3', '.5', '+.inf'];
  const more = ['12:30', '2026-01-02', '<<', '=', '', ' a', 'a: b', 'a #b', 'a\n', '\n a\n\n', 'a\r\nb', '---', '\t'];
  const unit = fc.constantFrom(...'01xe_.-+:# \n\t"\'\\ay|>&*!%@`é\u0000\u007f\u0085\u00a0\u2028\ufeff😀');
  const strings = [...traps, ...more, ...fc.sample(fc.string({ unit, maxLength: 6 }), { seed: 1, numRuns: 5000 })];
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'a' },
    spec: { containers: [{ name: 'a', args: strings }] },
  };
  const read = await patchLocally(manifestText(pod), {});
  expect(read.spec.containers[0].args).toEqual(strings);
});

test('strategic merge orders, merges and deletes list items as kubectl does', async () => {
  const names = fc.shuffledSubarray([...'ABCDEF'], { minLength: 1 });
  const samples = fc.sample(fc.tuple(names, names, fc.subarray([...'ABCDEF'])), { seed: 1, numRuns: 300 });
  const original = samples.map(([old], index) => ({
    name: `c${index}`,
    env: old.map((name) => ({ name, value: 'old' })),
  }));
  const changes = samples.map(([, changed, deleted], index) => ({
    name: `c${index}`,
    env: changed.map((name) => (deleted.includes(name) ? { name, $patch: 'delete' } : { name, value: 'new' })),
  }));
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' }, spec: { containers: original } };
  const patch = { spec: { containers: changes } };
  expect(strategicMerge(pod, patch)).toEqual(await patchLocally(manifestText(pod), patch));
});

test('the network script sets exactly its routes, keeps foreign ones, and adds its rules once', async () => {
  const settings = settingsWith('1.34.3', { networking: { podSubnet: '10.244.0.0/16,fd00:244::/56' } });
  const script = (name: string, routes: Record<string, string>) => {
    const list = Object.entries(routes).map(([to, via]) => ({ to, via }));
    writeFileSync(join(scratch, name), networkFiles(settings, nodeWith(), ['10.244.0.0/24'], list)[0].content);
  };
  const kept = { '10.244.1.0/24': '192.0.2.12', 'FD00:244:0:1:0::/64': '2001:db8::12' };
  script('first', {
    ...kept,
    '10.244.2.0/24': '192.0.2.13',
    '10.244.3.0/24': '192.0.2.14',
    'fd00:244:0:2::/64': '2001:db8::13',
  });
  script('second', { ...kept, '10.244.2.0/24': '192.0.2.23' });
  const steps = `
    set -eu
    mount -t tmpfs none /run
    ip link add lan0 type veth peer name lan1; ip link set lan0 up; ip link set lan1 up
    ip address add 192.0.2.11/24 dev lan0; ip address add 2001:db8::11/64 dev lan0 nodad
    ip route add 198.51.100.0/24 via 192.0.2.1
    iptables -A FORWARD -s 198.51.100.7 -j DROP
    sh first; sh second; sh second
    { ip -4 route; ip -6 route; } | grep via | cut -d' ' -f1-3
    { iptables-save; ip6tables-save; } | grep -E '^-A (FORWARD|POSTROUTING)|MASQUERADE' | sort`;
  const output = await command('unshare', ['--net', '--mount', 'sh', '-c', steps], {
    cwd: scratch,
    env: { LC_ALL: 'C' },
  });
  expect(output.trim().split('\n')).toEqual([
    '10.244.1.0/24 via 192.0.2.12',
    '10.244.2.0/24 via 192.0.2.23',
    '198.51.100.0/24 via 192.0.2.1',
    'fd00:244:0:1::/64 via 2001:db8::12',
    '-A FORWARD -j SLIPWAY-FORWARD',
    '-A FORWARD -j SLIPWAY-FORWARD',
    '-A FORWARD -s 198.51.100.7/32 -j DROP',
    '-A POSTROUTING -j SLIPWAY-POSTROUTING',
    '-A POSTROUTING -j SLIPWAY-POSTROUTING',
    '-A SLIPWAY-POSTROUTING -s 10.244.0.0/16 ! -d 224.0.0.0/4 -j MASQUERADE',
    '-A SLIPWAY-POSTROUTING -s fd00:244::/56 ! -d ff00::/8 -j MASQUERADE',
  ]);
});

test('systemd takes the units without complaint', async () => {
  const [settings, node, root] = [settingsWith(), nodeWith(), join(scratch, 'units')];
  const units = ['kubelet.service', 'slipway-network.service'];
  const files = [
    ...kubeletFiles(settings, node),
    ...networkFiles(settings, node, ['10.244.0.0/24'], []),
    ...units.map((unit) => stampDropIn(unit, ['/srv/100% "odd" $name'])),
    ...['/usr/local/bin/kubelet', '/bin/sh'].map((path) => ({ path, content: '', mode: 0o755 })),
    { path: '/etc/systemd/system/sysinit.target', content: '[Unit]\n', mode: 0o644 },
  ];
  for (const { path, content, mode } of files) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content, { mode });
  }
  const outcome = await attempt('systemd-analyze', ['verify', `--root=${root}`, ...units]);
  expect(outcome).toEqual({ code: 0, stdout: '', stderr: '' });
});

test("a unit's stamp holds the digests of those inputs that exist", async () => {
  const input = join(scratch, '100% "odd" $name');
  writeFileSync(input, 'text');
  const { content } = stampDropIn('kubelet.service', [join(scratch, 'missing'), input]);
  const words = content.match(/"(\\.|[^"\\])*"/g).map((word) => JSON.parse(word).replace(/([%$])\1/g, '$1'));
  const steps = `mount -t tmpfs none /run && sh -c "$@" && cat ${stampPath('kubelet.service')}`;
  const stamp = await command('unshare', ['--net', '--mount', 'sh', '-c', steps, 'sh', ...words]);
  expect(stamp).toBe(`${createHash('sha256').update('text').digest('hex')}  ${input}\n`);
});
