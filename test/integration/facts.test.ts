import { readFileSync } from 'node:fs';
import { cpus, hostname, totalmem } from 'node:os';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { gatherFacts } from '../../access/host/facts.ts';
import { privateHost } from '../fixtures/namespace.ts';

let host;
beforeEach(async () => {
  host = await privateHost();
});
afterEach(() => {
  host.close();
  vi.restoreAllMocks();
});

const facts = () => gatherFacts(host.shell);
const write = (path, stdin) => host.shell.run('mkdir -p "$(dirname "$1")" && cat >"$1"', [path], { stdin });
/** Starts a Node program on the host, and returns once it has called ready(). */
const start = (code, program = process.execPath) =>
  host.shell.run('mkfifo /run/up; "$1" -e "$2" >/dev/null 2>&1 & cat /run/up; rm /run/up', [
    program,
    `const ready = () => fs.writeFileSync('/run/up', 'up'); ${code}`,
  ]);

test('the facts agree with what Node knows of this machine, and are small', async () => {
  const found = await facts();
  expect(found).toMatchObject({
    hostname: hostname(),
    arch: process.arch === 'x64' ? 'amd64' : process.arch,
    bootId: readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim(),
    cpus: cpus().length,
    memoryMiB: Math.floor(totalmem() / 2 ** 20),
    root: true,
    systemd: false,
    criSockets: [],
    ports: [],
    proxies: [],
    manifests: [],
    kubeletKubeconfigs: [],
    kubeletRunning: false,
  });
  expect(found.cgroups.controllers).toContain('memory');
  expect(found.programs).toContain('ip');
  expect(JSON.stringify(found).length).toBeLessThan(2048);
});

test('gathering facts works where nothing can be written', async () => {
  host.sh('for folder in /etc /run /var/lib /; do mount -o remount,bind,ro $folder; done');
  expect((await facts()).root).toBe(true);
});

test('a user who is not root gets facts that say so', async () => {
  const run = (script) => host.shell.run('setpriv --reuid 65534 --regid 65534 --clear-groups sh -c "$1"', [script]);
  await write('/etc/kubernetes/manifests/etcd.yaml', 'kind: Pod');
  host.sh('chmod 600 /etc/kubernetes/manifests/etcd.yaml');
  expect((await gatherFacts({ ...host.shell, run })).root).toBe(false);
});

test('a file that cannot be read is a failure, not an absence', async () => {
  host.sh('mkdir -p /etc/kubernetes/manifests; ln -s /proc/self/mem /etc/kubernetes/manifests/etcd.yaml');
  await expect(facts()).rejects.toThrow(/etcd\.yaml/);
});

test('an answer that is cut short is a transient failure', async () => {
  const run = async (...call) => (await host.shell.run(...call)).subarray(0, 300);
  await expect(gatherFacts({ ...host.shell, run })).rejects.toMatchObject({ kind: 'transient' });
});

test.each([0, 300_000, -300_000])('a clock offset of %i ms lies within the stated error', async (offset) => {
  const now = Date.now;
  vi.spyOn(Date, 'now').mockImplementation(() => now() - offset);
  const { clock } = await facts();
  expect(Math.abs(clock.offsetMs - offset)).toBeLessThanOrEqual(clock.errorMs + 1);
});

test('containerd and CRI-O are found without any Docker socket, and so are listening ports', async () => {
  host.sh('mkdir /run/containerd /run/crio; touch /run/cri-dockerd.sock');
  await start(`const listen = (...where) => new Promise((done) => net.createServer().listen(...where, done));
    Promise.all([listen('/run/containerd/containerd.sock'), listen('/run/crio/crio.sock'),
      listen(6443, '127.0.0.1'), listen(10250, '::1')]).then(ready)`);
  expect(await facts()).toMatchObject({
    criSockets: ['unix:///var/run/containerd/containerd.sock', 'unix:///var/run/crio/crio.sock'],
    ports: [6443, 10250],
  });
});

test('a kubelet that keeps running is seen', async () => {
  host.sh('cp /bin/sleep /run/kubelet; /run/kubelet 600 >/dev/null 2>&1 &');
  await expect.poll(async () => (await facts()).kubeletRunning, { timeout: 60_000, interval: 1000 }).toBe(true);
});

test('forwarding, swap and cgroup v2 are read from the kernel', async () => {
  host.sh('echo 0 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding');
  await write('/run/swaps', 'Filename\tType\tSize\tUsed\tPriority\n/dev/sda2    partition\t8388604\t0\t-2\n');
  host.sh(`mount --bind /run/swaps /proc/swaps
    mount -t tmpfs scratch /sys/fs/cgroup; echo cpuset cpu pids >/sys/fs/cgroup/cgroup.controllers`);
  expect(await facts()).toMatchObject({
    forwarding: { ipv4: false, ipv6: true },
    swap: ['/dev/sda2'],
    cgroups: { version: 2, controllers: ['cpuset', 'cpu', 'pids'] },
  });
});

test.each([
  ['4C4C4544-0042-3510-8052-B4C04F4E3332', '4c4c4544-0042-3510-8052-b4c04f4e3332'],
  ['03000200-0400-0500-0006-000700080009', undefined],
  ['00000000-0000-0000-0000-000000000000', undefined],
])('the product UUID %s is reported as %s', async (given, expected) => {
  host.sh('mount -t tmpfs scratch /sys/class');
  await write('/sys/class/dmi/id/product_uuid', `${given}\n`);
  expect((await facts()).productUuid).toBe(expected);
});

test("the host's addresses and links are listed, and nothing of pods", async () => {
  host.sh(`ip link add eth0 type veth peer name veth1a2b; ip link set eth0 up; ip link set veth1a2b up
    ip address add 10.77.0.11/24 dev eth0; ip address add fd00:77::11/64 dev eth0 nodad
    ip address add 10.244.0.1/32 dev veth1a2b; ip route add 10.244.0.7 dev veth1a2b
    ip route add default via 10.77.0.1; ip route add 10.244.1.0/24 via 10.77.0.12 proto 173
    ip route add blackhole 10.244.0.0/24`);
  expect((await facts()).network).toEqual({
    addresses: ['127.0.0.1', '::1', '10.77.0.11', 'fd00:77::11'],
    links: [
      { cidr: '10.77.0.0/24', device: 'eth0' },
      { cidr: 'fd00:77::/64', device: 'eth0' },
    ],
  });
});

test('a proxy is reported without its password', async () => {
  await write(
    '/etc/environment',
    '#HTTPS_PROXY=old\r\nexport https_proxy="http://me:p@ss/w0rd@proxy.test:3128"\r\nNO_PROXY=.test\r\n',
  );
  const found = await facts();
  expect(found.proxies).toEqual([{ source: '/etc/environment', url: 'http://proxy.test:3128', noProxy: '.test' }]);
  expect(JSON.stringify(found)).not.toContain('w0rd');
});

test('manifests are listed with their pods, in any format and under any name that the kubelet reads', async () => {
  const files = {
    'a b\n.bak': '\ufeff---\r\nkind: Pod\r\nmetadata:\r\n  name: "etcd"\r\n  namespace: kube-system\r\n---\r\n',
    'b.json': '{"kind":"Pod","metadata":{"name":"web"}}',
    'c.bin': '\x00uid\x001\x00{{',
    'd.empty': '',
    '.hidden': 'kind: Pod',
    'folder/etcd.yaml': 'kind: Pod',
  };
  for (const [name, text] of Object.entries(files)) await write(`/etc/kubernetes/manifests/${name}`, text);
  for (const path of ['kubernetes/kubelet.conf', 'cni/net.d/05-x.conflist', 'cni/net.d/x.bak'])
    await write(`/etc/${path}`, '');
  const found = await facts();
  expect(found.manifests).toEqual([
    { file: 'a b\n.bak', pod: 'kube-system/etcd' },
    { file: 'b.json', pod: 'default/web' },
    { file: 'c.bin' },
    { file: 'd.empty' },
  ]);
  expect(found).toMatchObject({ kubeletKubeconfigs: ['/etc/kubernetes/kubelet.conf'], cniConfigs: ['05-x.conflist'] });
});

test('a full disk and one without inodes are found where etcd and containerd are set to keep their data', async () => {
  host.sh(`mkdir -p '/run/fast disk' /run/images /etc/containerd
    mount -t tmpfs -o size=64k tmpfs '/run/fast disk'; mkdir '/run/fast disk/etcd'; ln -s '/run/fast disk/etcd' /run/etcd
    head -c 65536 /dev/zero >/run/etcd/db
    mount -t tmpfs -o size=1m,nr_inodes=2 tmpfs /run/images; touch /run/images/layer`);
  await write('/etc/kubernetes/manifests/etcd.yaml', 'command:\n    - etcd\n    - --data-dir=/run/etcd\n');
  await write('/etc/containerd/config.toml', "version = 3\nroot = '/run/images'\n[plugins]\n  root = '/run'\n");
  expect((await facts()).disks.slice(0, 2)).toMatchObject([
    { mount: '/run/fast disk', holds: ['/run/etcd'], bytes: 65536, freeBytes: 0 },
    { mount: '/run/images', holds: ['/run/images'], freeBytes: 2 ** 20, inodes: 2, freeInodes: 0 },
  ]);
});
