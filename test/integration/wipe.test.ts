import { afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { wipe } from '../../access/host/wipe.ts';
import { privateHost } from '../fixtures/namespace.ts';
import { aptInstall } from '../lab/tools.ts';

const WHAT = {
  files: ['/etc/cni/net.d/10-slipway.conflist'],
  folders: ['/etc/kubernetes', '/var/lib/kubelet', '/var/lib/etcd', '/var/lib/slipway'],
  units: ['kubelet.service'],
  routeProtocol: 173,
};
const CONTENT = `mkdir -p /etc/kubernetes/pki /etc/cni/net.d /var/lib/kubelet/pods /var/lib/etcd/member /var/lib/slipway
  touch /etc/kubernetes/pki/ca.key /etc/cni/net.d/10-slipway.conflist /var/lib/etcd/member/db /var/lib/etcd/.hidden
  mkdir -p /mnt/volume; echo precious >/mnt/volume/data`;

let host;
beforeAll(() => aptInstall('iptables', 'nftables'));
beforeEach(async () => {
  host = await privateHost();
  host.sh(CONTENT);
});
afterEach(() => host.close());

const run = (what = {}, runtime = undefined, shell = host.shell) =>
  wipe({ ...WHAT, ...what }, { shell, runtime: () => runtime });
const left = () => host.sh('find /etc/kubernetes /etc/cni/net.d /var/lib -mindepth 1 2>/dev/null | sort');
const bind = (path) => host.sh(`mkdir -p ${path}; mount --bind /mnt/volume ${path}`);
const volume = () => host.sh('cat /mnt/volume/data');

test('a wipe deletes what is listed and nothing else, and can be run again', async () => {
  host.sh('touch /etc/cni/net.d/other.conf /var/lib/etcd-backup; ln -s /mnt/volume /var/lib/etcd/link');
  await run();
  await run();
  expect(left()).toBe('/etc/cni/net.d/other.conf\n/var/lib/etcd-backup');
  expect(volume()).toBe('precious');
});

test('what is to be kept stays: a file, a folder, a link with its target, and a mount', async () => {
  host.sh(`cd /etc/kubernetes; mkdir pki/etcd; touch pki/etcd/ca.crt pki/client.crt key; ln -s ../key pki/client.key`);
  bind('/etc/kubernetes/pki/etcd/mounted');
  await run({ keep: ['etcd', 'client.crt', 'client.key', 'absent'].map((name) => `/etc/kubernetes/pki/${name}`) });
  expect(host.sh('cd /etc/kubernetes; find . ! -type d | sort').split('\n')).toEqual([
    ...['./key', './pki/client.crt', './pki/client.key', './pki/etcd/ca.crt', './pki/etcd/mounted/data'],
  ]);
});

test('volumes are unmounted, not emptied: nested, stacked, hidden or oddly named', async () => {
  const pods = '/var/lib/kubelet/pods';
  host.sh(`mkdir ${pods}/a; mount -t tmpfs scratch ${pods}/a`);
  for (const name of ['a/b', 'a/b', 'hidden/c', 'hidden', "'x y\\040 $(z)*\n'", `"$(printf 'caf\\351\\t')"`]) {
    bind(`${pods}/${name}`);
  }
  await run();
  expect(left()).toBe('');
  expect(volume()).toBe('precious');
});

test('a mount under /var/lib/kubelet that will not unmount stops the wipe, is listed, and nothing is deleted', async () => {
  bind('"/var/lib/kubelet/pods/busy one"');
  const user = host.sh('cd "/var/lib/kubelet/pods/busy one"; sleep 600 >/dev/null 2>&1 & echo $!');
  const before = left();
  await expect(run()).rejects.toMatchObject({
    kind: 'refused',
    problems: [{ reason: expect.stringContaining('/pods/busy one'), evidence: [expect.stringContaining('is busy')] }],
  });
  expect(left()).toBe(before);

  host.sh(`kill ${user}; while [ -e /proc/${user}/cwd ]; do sleep 0.05; done`);
  await run();
  expect([left(), volume()]).toEqual(['', 'precious']);
});

test.each(['/var/lib/etcd/member/x', '"/etc/kubernetes/a b"'])('a mount at %s stops the wipe', async (path) => {
  bind(path);
  const before = left();
  await expect(run()).rejects.toMatchObject({
    kind: 'refused',
    message: expect.stringContaining(path.replaceAll('"', '')),
  });
  expect(left()).toBe(before);
});

test('a listed file that is mounted over stops the wipe', async () => {
  host.sh(`mount --bind /mnt/volume/data ${WHAT.files[0]}`);
  await expect(run()).rejects.toMatchObject({ kind: 'refused' });
  expect(left()).toContain('ca.key');
});

test('a listed folder on its own disk is emptied and stays mounted, even inside another listed folder', async () => {
  const disks = ['/etc/kubernetes/pki', '/var/lib/etcd', '/var/lib/kubelet'];
  host.sh(
    `for disk in ${disks.join(' ')}; do mount -t tmpfs disk $disk; done; ${CONTENT}; touch /etc/kubernetes/admin.conf`,
  );
  bind('/var/lib/kubelet/pods/v');
  await run({ folders: [...WHAT.folders, '/etc/kubernetes/pki'] });
  expect(left()).toBe(disks.join('\n'));
  expect(host.sh('grep -c "^disk " /proc/mounts')).toBe('3');
  expect(volume()).toBe('precious');
});

test('a listed folder that is a link is emptied where it leads, after its volumes are unmounted', async () => {
  host.sh('mv /var/lib/kubelet "/mnt/big disk"; ln -s "/mnt/big disk" /var/lib/kubelet');
  bind('/var/lib/kubelet/pods/v');
  await run();
  expect([left(), host.sh('ls -A /var/lib/kubelet/'), volume()]).toEqual(['/var/lib/kubelet', '', 'precious']);
});

test('a listed folder that leads to a system folder is refused', async () => {
  host.sh('rm -r /var/lib/etcd; ln -s /var/lib /var/lib/etcd');
  await expect(run()).rejects.toMatchObject({ kind: 'refused', problems: [{ name: 'SystemFolder' }] });
  expect(left()).toContain('ca.key');
});

test('a wipe cut short at any call keeps the last folder, and the next one finishes', async () => {
  for (let calls = 0, finished = false; !finished; calls++) {
    host.sh(CONTENT);
    bind('/var/lib/kubelet/pods/v');
    let made = 0;
    const cut =
      (call) =>
      (...args) =>
        made++ < calls ? call(...args) : Promise.reject(new Error('cut'));
    const shell = { run: cut(host.shell.run), attempt: cut(host.shell.attempt) };
    finished = await run({}, undefined, shell).then(
      () => true,
      () => false,
    );
    expect(left().includes('/var/lib/slipway')).toBe(!finished);
    await run();
    expect([left(), volume()]).toEqual(['', 'precious']);
  }
});

test('our routes of both families go, and others stay', async () => {
  host.sh(`ip link add eth0 type veth peer name eth1; ip link set eth0 up; ip link set eth1 up
    ip address add 10.77.0.11/24 dev eth0; ip address add fd00:77::11/64 dev eth0 nodad
    ip route add 10.9.0.0/24 via 10.77.0.1; ip route add fd00:9::/64 via fd00:77::1`);
  const routes = () => host.sh('ip -4 route; ip -6 route | grep fd00').replace(/ linkdown/g, '');
  const before = routes();
  host.sh('ip route add 10.244.1.0/24 via 10.77.0.12 proto 173; ip route add fd00:244::/64 via fd00:77::12 proto 173');
  await run();
  expect(routes()).toBe(before);
});

test.each(['iptables-nft', 'ip6tables-nft', 'iptables-legacy'])(
  '%s loses only the chains of Kubernetes',
  async (program) => {
    host.sh(`${program} -N MY-KUBE-RULES; ${program} -N CNI-ADMIN; ${program} -P FORWARD DROP
    ${program} -A INPUT -m comment --comment 'not "this" -j KUBE-SERVICES one' -j MY-KUBE-RULES
    ${program} -t nat -A POSTROUTING -o eth9 -j RETURN`);
    const rules = () => host.sh(`${program} -S; ${program} -t nat -S`);
    const before = rules();
    host.sh(`for table in filter nat; do
      for chain in KUBE-SERVICES KUBE-SVC-X CNI-HOSTPORT-DNAT CNI-DN-1a SLIPWAY-MASQ; do
        ${program} -t $table -N $chain
        ${program} -t $table -A OUTPUT -m comment --comment 'kubernetes "service" portals' -j $chain
      done
      ${program} -t $table -A KUBE-SERVICES -j KUBE-SVC-X
    done
    ${program} -A MY-KUBE-RULES -g KUBE-SERVICES; ${program} -A MY-KUBE-RULES -g KUBE-SERVICES`);
    await run();
    expect(rules()).toBe(before);
  },
);

test("kube-proxy's nftables tables go, and others stay", async () => {
  host.sh('nft add table ip kube-proxy; nft add table ip6 kube-proxy; nft add table inet firewall');
  await run();
  expect(host.sh('nft list tables')).toBe('table inet firewall');
});

function runtimeWith(pods, onRemove) {
  return {
    pods: async () => [...pods],
    async removePod(id) {
      await onRemove(id);
      pods.splice(
        pods.findIndex((pod) => pod.id === id),
        1,
      );
    },
  };
}
const pod = (id, namespace, source = 'api') => ({
  id,
  name: id,
  namespace,
  annotations: { 'kubernetes.io/config.source': source },
});

test('pods go a few at a time while the CNI configuration is there, workloads first and static pods last', async () => {
  const web = Array.from({ length: 9 }, (_, i) => pod(`web${i}`, 'shop'));
  const pods = [pod('etcd', 'kube-system', 'file'), pod('agent', 'kube-system'), ...web];
  const removed = [];
  let [running, most] = [0, 0];
  const runtime = runtimeWith(pods, async (id) => {
    most = Math.max(most, ++running);
    await host.shell.run('test -e "$1"', WHAT.files);
    running--;
    removed.push(id);
  });
  await run({ criSocket: 'unix:///run/test.sock' }, runtime);
  expect([pods, removed.slice(-2), most, left()]).toEqual([[], ['agent', 'etcd'], 4, '']);
});

test("a pod that will not go stops the wipe with the runtime's error, and nothing is deleted", async () => {
  const runtime = runtimeWith([pod('web', 'shop')], () => Promise.reject(new Error('failed to destroy network')));
  await expect(run({ criSocket: 'unix:///run/test.sock' }, runtime)).rejects.toMatchObject({
    problems: [{ evidence: ['shop/web: failed to destroy network'] }],
  });
  expect(left()).toContain('ca.key');
});
