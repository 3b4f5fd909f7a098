// Preparation of a host whose runtime is another's, on real files and a real network namespace. The programs that
// would change this machine's kernel or packages are stand-ins, which change only what the sandbox shows.
import { mkdtempSync, rmSync } from 'node:fs';
import { release, tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hostOver } from '../../access/host/connect.ts';
import { localTransport } from '../../access/host/local.ts';
import { reader, runActivity } from '../../activities/runtime/run.ts';
import { nodeOf } from '../../cluster/gates/preflight.ts';
import { candidate } from '../fixtures/candidate.ts';
import { command } from '../lab/process.ts';
import { aptInstall } from '../lab/tools.ts';
import { type Sandbox, sandbox } from './sandbox.ts';

const STAND_INS = {
  containerd: '',
  swapoff: 'echo Filename >/run/swaps',
  setenforce: 'echo "$1" >/sys/fs/selinux/enforce',
  modinfo:
    'for name; do case $name in ip_vs) echo /lib/modules/ip_vs.ko.xz ;; overlay) echo "(builtin)" ;; esac; done; [ ! -e "/run/lacks-$2" ]',
  modprobe: 'shift; cd /sys/module && mkdir -p "$@"',
  dpkg: '',
  'apt-get': `[ -e /run/online ] || { echo 'E: Unable to locate package'; exit 100; }
echo "$https_proxy" >/run/proxy
for word; do case $word in keepalived | haproxy) [ -L /etc/$word.service ] && install /dev/null /usr/local/sbin/$word ;; esac; done`,
  systemctl: `case $1 in
mask) for unit; do :; done; ln -sf /dev/null "/etc/$unit" ;;
list-units) printf '%s loaded active\\n' 'dev-disk-by\\x2duuid-1.swap' ;;
esac`,
  'firewall-cmd': `case $* in
*--check-config) [ ! -e /run/faulty ] ;;
*--reload) cat /etc/firewalld/*/slipway* | sed -En '/<rule/{s|[<>/]| |gp;d}; s|.*port="(.*)" protocol="(.*)".*|\\1/\\2|p; s/.*(address|value)="(.*)".*/\\2/p; s|.*<entry>(.*)</entry>|\\1|p' >/run/rules ;;
--info-zone*) cat /run/rules ;;
esac`,
};

const SET_UP = `
for folder in /usr/local /opt /sys/fs /sys/module /etc/sysctl.d; do mkdir -p $folder; mount -t tmpfs none $folder; done
mkdir /run/lib /run/lib-work /usr/local/sbin /sys/fs/selinux
mount -t overlay -o lowerdir=/usr/lib,upperdir=/run/lib,workdir=/run/lib-work none /usr/lib
mkdir -p /usr/lib/modules/$(uname -r) /etc/selinux
mkdir /run/sbin /run/sbin-work
mount -t overlay -o lowerdir=/usr/sbin,upperdir=/run/sbin,workdir=/run/sbin-work none /usr/sbin
rm -f /usr/sbin/haproxy /usr/sbin/keepalived
printf 'Filename\\n/swapfile file 1 0 -2\\n' >/run/swaps
[ ! -e /proc/swaps ] || mount --bind /run/swaps /proc/swaps
printf '/dev/swap-root / ext4 defaults 0 1\\n/swapfile\\tnone\\tswap\\tsw 0 0' >/etc/fstab
echo 1 >/sys/fs/selinux/enforce; echo SELINUX=enforcing >/etc/selinux/config
echo 0 >/proc/sys/net/ipv4/ip_forward
echo 'net.ipv4.ip_forward = 1' >/etc/sysctl.d/10-router.conf; echo 'net.ipv4.ip_forward=0' >/etc/sysctl.d/99-sysctl.conf
${Object.entries({ ...STAND_INS, iptables: '[ ! -e /run/no-nat ]' })
  .map(([name, text]) => `cat >/usr/local/sbin/${name} <<'END'\n#!/bin/sh\n${text}\nEND`)
  .join('\n')}
chmod 755 /usr/local/sbin/*`;

const STATE = 'cat /etc/fstab /etc/selinux/config /sys/fs/selinux/enforce /proc/sys/net/ipv4/ip_forward; ls /opt';

let box: Sandbox;
let folder: string;
beforeAll(async () => {
  await aptInstall('iproute2');
  box = await sandbox('--net');
  await box.sh(SET_UP);
  folder = mkdtempSync(join(tmpdir(), 'slipway-prepare-'));
  const pack =
    'for name in host-local loopback portmap ptp; do install /dev/null $name; done; touch LICENSE; tar -czf cni.tgz ./*';
  await command(
    'sh',
    ['-c', `${pack}; head -c 60 cni.tgz >cut.tgz; tar -czf part.tgz ./ptp; printf 'p@ss word' >password`],
    { cwd: folder },
  );
});
afterAll(async () => {
  await box.stop();
  rmSync(folder, { recursive: true });
});

function host(changes = {}, archive = 'cni.tgz') {
  const { settings, spec, facts, endpoint } = candidate({
    spec: { prepare: true },
    settings: {
      kubeProxy: { mode: 'ipvs' },
      virtualIp: { address: '10.77.0.1' },
      preparation: { selinux: 'permissive' },
      artifacts: { cniPlugins: { source: join(folder, archive), checksums: {} } },
      proxy: {
        variables: { HTTPS_PROXY: 'http://proxy.test' },
        login: { username: 'me', password: { file: join(folder, 'password') } },
      },
      ...changes,
    },
  });
  const [site, node] = [
    { settings, endpoint, controlPlane: [spec], hostRanges: ['10.77.0.10/31'] },
    nodeOf(spec, facts),
  ];
  const commands = [];
  const noting = { get: (real, name) => (commands.push(name), real[name]) };
  const connect = () => new Proxy(hostOver(localTransport(spec.address, box.prefix)), noting);
  const deps = { host: connect, cache: folder, pollMs: 10 };
  const supervision = { token: { epoch: 1, attempt: 1 }, signal: new AbortController().signal, waiting() {} };
  const call = { contact: node, operation: 'test', epoch: 1 };
  return {
    commands,
    plan: async () => (await reader(deps)(node, 'inspectNewcomer', site, node, ['endpoint'])).map(({ what }) => what),
    prepare: (planned = true) => runActivity(deps, supervision, 'prepare', call, [site, node, planned]),
  };
}

test('a plan lists every change and makes none, and without a plan swap, SELinux and the firewall stay', async () => {
  const before = await box.sh(STATE);
  const rest = ['package haproxy', 'package keepalived', 'module ip_vs', 'sysctl net.ipv4.ip_forward', 'CNI plugins'];
  expect(await host().plan()).toEqual(expect.arrayContaining(['swap', 'SELinux', 'firewalld', ...rest]));
  expect(await host({ preparation: { swap: 'keep', firewall: 'keep' } }).plan()).toEqual(rest);
  await expect(host().prepare(false)).rejects.toMatchObject({ kind: 'refused', problems: [{ name: 'Unplanned' }] });
  expect(await box.sh(STATE)).toBe(before);
});

test('where Slipway installs the runtime, an enforcing SELinux is refused until the file chooses', async () => {
  await box.sh(
    `mkdir -p /var/lib/slipway; echo '{"format":1,"runtime":true,"installed":{}}' >/var/lib/slipway/prepared.json`,
  );
  const refusal = await host({ preparation: {} })
    .plan()
    .catch((error) => error);
  await box.sh('rm /var/lib/slipway/prepared.json');
  expect(refusal).toMatchObject({ kind: 'refused', problems: [{ name: 'SELinux' }] });
});

test('on a closed network a missing package is refused by name', async () => {
  await expect(host().prepare()).rejects.toMatchObject({
    kind: 'refused',
    problems: [
      {
        reason: expect.stringContaining('haproxy, keepalived'),
        evidence: expect.arrayContaining(['E: Unable to locate package']),
      },
    ],
  });
  await box.sh('touch /run/online');
});

test('a kernel that lacks a module gets the extra ones of its own release', async () => {
  await box.sh('rm -rf /sys/module/xt_comment; touch /run/lacks-xt_comment');
  const planned = await host()
    .plan()
    .finally(() => box.sh('rm /run/lacks-xt_comment'));
  expect(planned).toContain(`package linux-modules-extra-${release()}`);
});

test('a kernel that cannot masquerade is refused, also on the next try', async () => {
  await box.sh('touch /run/no-nat');
  for (let round = 0; round < 2; round++) await expect(host().prepare()).rejects.toThrow(/cannot masquerade/);
  await box.sh('rm /run/no-nat');
});

test.each(['cut.tgz', 'part.tgz'])('nothing of the incomplete archive %s is installed', async (archive) => {
  await expect(host({}, archive).prepare()).rejects.toThrow();
  expect(await box.sh('ls -A /opt/cni/bin')).toBe('');
});

test('the next run finishes, now and for the next boot, and leaves nothing to do', async () => {
  await host().prepare();
  expect(await host().plan()).toEqual([]);
  expect(
    await box.sh(
      `${STATE}; ls -A /opt/cni/bin; cat /run/proxy; tail -qn 1 /etc/sysctl.d/zz* /etc/modules-load.d/slipway.conf`,
    ),
  ).toBe(`/dev/swap-root / ext4 defaults 0 1
# Turned off by Slipway: /swapfile\tnone\tswap\tsw 0 0SELINUX=permissive
0
1
cni
host-local
loopback
portmap
ptp
http://me:p%40ss%20word@proxy.test
net/ipv4/ip_forward = 1
ip_vs
`);
  expect(await box.sh(`readlink '/etc/dev-disk-by\\x2duuid-1.swap'`)).toBe('/dev/null\n');
  const rules = (await box.sh('cat /run/rules')).split('\n');
  expect(rules).toEqual(expect.arrayContaining(['6443/tcp', 'vrrp', '10.244.0.0/16', '10.77.0.10/31']));
  for (const inner of ['2379', '2380', '10250'])
    expect(rules.filter((rule) => rule.includes(inner))).toEqual([
      expect.stringContaining('ipset="slipway-hosts-ipv4"'),
    ]);
  expect(await box.sh('cat /etc/firewalld/policies/*')).not.toContain('target="ACCEPT"');
});

test('rules that firewalld refuses give way to the former ones', async () => {
  const rules = () => box.sh('cat /etc/firewalld/*/slipway*');
  const before = await rules();
  await box.sh('touch /run/faulty');
  await expect(host({ virtualIp: undefined }).prepare()).rejects.toMatchObject({ problems: [{ name: 'Firewall' }] });
  expect(await rules()).toBe(before);
});

test('a host that is prepared is looked at with one command', async () => {
  await box.sh('rm /run/faulty');
  const { plan, prepare, commands } = host({ preparation: { firewall: 'keep' } });
  expect([await plan(), (await prepare()).changed]).toEqual([[], []]);
  expect(commands).toEqual(['baseline', 'baseline']);
});

test('an empty file hides a setting of the same name, and a last line needs no line end', async () => {
  const look = () => hostOver(localTransport('10.77.0.11', box.prefix)).baseline([], []);
  await box.sh(`mkdir -p /run/sysctl.d /etc/sysctl.d/folder.conf; printf 'a.b = 1' >'/run/sysctl.d/zzz own.conf'`);
  expect((await look()).sysctls.atBoot['a/b']).toBe('1');
  await box.sh(`ln -s /dev/null '/etc/sysctl.d/zzz own.conf'`);
  expect((await look()).sysctls.atBoot['a/b']).toBeUndefined();
});

test("the folder of a registry that has left the file is dropped from Slipway's runtime", async () => {
  await box.sh(`echo '{"format":1,"runtime":true,"installed":{"containerd":"a","runc":"b"}}' >/var/lib/slipway/prepared.json
mkdir -p /usr/local/bin /etc/containerd/registries/kept.test /etc/containerd/registries/gone.test:5000
cd /usr/local; touch bin/containerd bin/containerd-shim-runc-v2 bin/ctr sbin/runc`);
  const planned = await host({ registries: [{ name: 'kept.test', mirrors: [] }] }).plan();
  expect(planned.filter((what) => what.includes('/registries/'))).toEqual([
    '/etc/containerd/registries/kept.test/hosts.toml',
    '/etc/containerd/registries/gone.test:5000',
  ]);
});
