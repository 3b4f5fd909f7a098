import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { openLab, startLab, type Lab, type LabHost } from '../lab/index.ts';
import { command } from '../lab/process.ts';
import { listLabs } from '../lab/registry.ts';
import { etcdBin } from '../lab/tools.ts';

const patiently = { timeout: 30_000, interval: 100 };

let lab: Lab;
let n1: LabHost;
let n2: LabHost;

beforeAll(async () => {
  lab = await startLab({ hosts: 2 });
  [n1, n2] = lab.hosts as [LabHost, LabHost];
}, 900_000);

afterAll(() => lab?.down(), 120_000);

const sshArgs = (user: string, host: LabHost, script: string) => [
  ...['-F', 'none', '-i', lab.keyFile, '-oStrictHostKeyChecking=no', '-oUserKnownHostsFile=/dev/null'],
  ...['-oLogLevel=ERROR', `${user}@${host.address}`, script],
];
const ssh = async (user: string, host: LabHost, script: string) =>
  (await lab.run('ssh', sshArgs(user, host, script))).stdout;

const dial = (address: string) => `timeout 1 bash -c 'exec 3<>/dev/tcp/${address}/22' && echo yes || echo no`;
const hubReaches = async (host: LabHost) => (await lab.run('bash', ['-c', dial(host.address)])).stdout === 'yes\n';
const reaches = async (from: LabHost, to: LabHost) => (await from.sh(dial(to.address))) === 'yes\n';

const identityOf = async (host: LabHost) => ({
  machineId: await host.sh('cat /etc/machine-id'),
  productUuid: await host.sh('cat /sys/class/dmi/id/product_uuid'),
  bootId: await host.sh('cat /proc/sys/kernel/random/boot_id'),
  hostKey: (await lab.run('ssh-keyscan', ['-t', 'ed25519', host.address])).stdout.match(/ssh-ed25519 (\S+)/)?.[1],
});

async function changedBy(host: LabHost, fault: () => Promise<void>) {
  const before = new Map(Object.entries(await identityOf(host)));
  await fault();
  return Object.entries(await identityOf(host)).flatMap(([name, value]) => (before.get(name) === value ? [] : name));
}

describe('a lab host', { timeout: 120_000 }, () => {
  test('boots cleanly with containerd, images and CNI plugins, but no kubelet', async () => {
    expect(await n1.sh('systemctl is-system-running')).toBe('running\n');
    const images = (await n1.sh('ctr -n k8s.io images list -q')).split('\n');
    for (const version of ['1.31.4', '1.32.3', '1.33.4', '1.34.3']) {
      expect(images).toContain(`registry.k8s.io/kube-apiserver:v${version}`);
    }
    expect(await n1.sh('ls /opt/cni/bin')).toContain('host-local');
    await expect(n1.sh('command -v kubelet')).rejects.toThrow(/On n1.*exited with 1/);
  });

  test('lets in root, and ops with sudo', async () => {
    expect(await ssh('root', n1, 'hostname')).toBe('n1\n');
    expect(await ssh('ops', n2, 'whoami; sudo -n whoami')).toBe('ops\nroot\n');
  });

  test('shares no identity with another host or with the machine', async () => {
    const [first, second] = [await identityOf(n1), await identityOf(n2)];
    const machine = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8');
    expect(first.hostKey).toMatch(/^AAAA/);
    expect(new Set([...Object.values(first), ...Object.values(second), machine]).size).toBe(9);
  });

  test("sees the machine's kernel settings read-only, and may not set the clock", async () => {
    for (const tree of ['kernel', 'vm', 'fs']) {
      expect(await n1.sh(`findmnt -no OPTIONS /proc/sys/${tree}`)).toMatch(/^ro,/);
    }
    const bounding = await n1.sh('setpriv --dump | grep "bounding set"');
    expect(bounding).toContain('sys_admin');
    expect(bounding).not.toMatch(/sys_time|sys_module|sys_boot/);
  });

  test('keeps its disk through a reboot, and loses its memory', async () => {
    await n1.sh('mkdir /var/lib/etcd && echo kept >/var/lib/etcd/data && touch /run/lost');
    await n1.sh('echo 0 >/proc/sys/net/ipv4/ip_forward');
    expect(await changedBy(n1, () => n1.reboot())).toEqual(['bootId']);
    expect(await n1.sh('cat /var/lib/etcd/data /proc/sys/net/ipv4/ip_forward; test ! -e /run/lost')).toBe('kept\n1\n');
  });

  test('is silent once killed, until it is booted', async () => {
    await n2.kill();
    expect(await hubReaches(n2)).toBe(false);
    await expect(n2.sh('true')).rejects.toThrow();
    await n2.boot();
    await expect.poll(() => hubReaches(n2), patiently).toBe(true);
  });

  test('loses its disk in a wipe, and its host key only when asked', async () => {
    await n1.sh('touch /etc/mark /var/lib/kubelet/mark; ctr -n k8s.io images remove docker.io/library/busybox:lab');
    expect(await n2.sh('ctr -n k8s.io images list -q')).toContain('busybox:lab');
    expect(await changedBy(n1, () => n1.wipe())).toEqual(['machineId', 'bootId']);
    expect(await n1.sh('find /etc /var/lib/kubelet -name mark')).toBe('');
    expect(await n1.sh('ctr -n k8s.io images list -q')).toContain('busybox:lab');
    expect(await changedBy(n1, () => n1.wipe({ newHostKey: true }))).toEqual(['machineId', 'bootId', 'hostKey']);
  });

  test('stays partitioned through a reboot, until it is healed', async () => {
    await n2.partition();
    expect(await Promise.all([hubReaches(n2), reaches(n1, n2), reaches(n2, n1)])).toEqual([false, false, false]);
    await n2.reboot();
    expect(await hubReaches(n2)).toBe(false);
    await n2.heal();
    await expect.poll(() => Promise.all([hubReaches(n2), reaches(n2, n1)]), patiently).toEqual([true, true]);
  });

  test('drops SSH sessions while their commands keep running', async () => {
    const script = 'echo started; until [ -e /tmp/go ]; do sleep 0.1; done; touch /tmp/finished';
    const session = lab.spawn('ssh', sshArgs('ops', n1, script));
    const exit = once(session, 'exit');
    await once(session.stdout, 'data');
    await n1.cutSsh();
    expect((await exit)[0]).toBe(255);
    await ssh('ops', n1, 'touch /tmp/go');
    await expect.poll(() => n1.sh('ls /tmp'), patiently).toContain('finished');
  });
});

describe('a lab', { timeout: 120_000 }, () => {
  test('has no link or route but to its hosts', async () => {
    const links = JSON.parse((await lab.run('ip', ['-json', 'link'])).stdout) as {
      ifname: string;
      link_type: string;
    }[];
    const wired = links.filter((link) => link.link_type === 'ether').map((link) => link.ifname);
    expect(wired.sort()).toEqual(['br0', 'n1', 'n2']);
    expect(JSON.parse((await lab.run('ip', ['-json', 'route'])).stdout)).toMatchObject([{ dst: '10.77.0.0/24' }]);
  });

  test("runs a program under the child's own pid, with its input, folder and environment", async () => {
    const child = lab.spawn('sh', ['-c', 'echo $$']);
    expect(Number((await once(child.stdout, 'data'))[0])).toBe(child.pid);
    const options = { input: 'in\n', cwd: lab.dir, env: { WORD: 'word' } };
    expect(await lab.run('sh', ['-c', 'cat; pwd; echo $WORD >&2; exit 3'], options)).toEqual({
      code: 3,
      stdout: `in\n${lab.dir}\n`,
      stderr: 'word\n',
    });
  });

  test('balances over ready hosts, and closes the sessions of one that falls silent', async () => {
    // etcd stands in for the API server: it too serves /readyz over TLS.
    const serve = ({ name, address }: LabHost) =>
      `systemd-run --unit=backend etcd --name ${name} --data-dir /run/backend --auto-tls ` +
      `--listen-client-urls https://${address}:6443 --advertise-client-urls https://${address}:6443`;
    const post = (path: string, body: string) => ['-qskN', `https://${lab.endpoint}/v3/${path}`, '-d', body];
    const answerer = async () =>
      (await lab.run('curl', post('cluster/member/list', '{}'))).stdout.match(/"name":"(n\d)"/)?.[1];

    await n2.sh(serve(n2));
    await expect.poll(answerer, patiently).toBe('n2');
    const watch = lab.spawn('curl', post('watch', '{"create_request":{"key":"YQ=="}}'));
    const closed = once(watch, 'exit');
    await once(watch.stdout, 'data');
    await n1.sh(serve(n1));
    await expect.poll(answerer, patiently).toBe('n1');
    expect(watch.exitCode).toBeNull();

    await n2.partition();
    onTestFinished(() => n2.heal());
    await closed;
    expect([await answerer(), await answerer()]).toEqual(['n1', 'n1']);
  });

  test('writes a cluster file with extra fields merged in, and a kubelet of each version', async () => {
    const path = await lab.clusterFile({
      version: '1.32.3',
      controlPlane: [n1],
      workers: [n2],
      cluster: { ssh: { user: 'root' } },
      configuration: { networking: { dnsDomain: 'lab.test' } },
    });
    const [cluster, configuration] = parseAllDocuments(readFileSync(path, 'utf8')).map((document) => document.toJS());
    expect(cluster.ssh).toEqual({ user: 'root', keyFile: lab.keyFile, hostKeys: 'accept-new' });
    expect(configuration.networking).toEqual({ podSubnet: '10.244.0.0/16', dnsDomain: 'lab.test' });
    const kubelet = cluster.artifacts.kubelet.replace('{version}', '1.32.3');
    expect(await command(kubelet, ['--version'])).toContain('v1.32.3');
  });

  test('refuses a name that is taken or is not a plain word, and stays up', async () => {
    await expect(startLab({ hosts: 1, name: lab.name })).rejects.toThrow('already up');
    await expect(startLab({ hosts: 1, name: 'a/b' })).rejects.toThrow('cannot name a lab');
    expect(await hubReaches(n1)).toBe(true);
  });

  test('is removed after its owner is killed, unless it was kept', async () => {
    const [abandoned, kept] = [`${lab.name}-abandoned`, `${lab.name}-kept`];
    const script = `const { startLab } = await import(${JSON.stringify(new URL('../lab/index.ts', import.meta.url))});
      await startLab({ hosts: 1, name: '${abandoned}' });
      await startLab({ hosts: 0, name: '${kept}', keep: true });
      console.log('up');
      process.stdin.resume();`;
    const owner = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script], {
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    await once(owner.stdout, 'data');
    const survivor = await openLab(kept);
    onTestFinished(() => survivor.down());
    const other = await openLab(abandoned);

    // Side by side, the same address is a different host.
    await other.hosts[0]?.sh('touch /etc/other');
    expect(await ssh('root', n1, 'test -e /etc/other || echo ours')).toBe('ours\n');
    expect((await survivor.addHost()).address).toBe(n1.address);

    const init = readFileSync(join(other.dir, '../hosts/n1/pid'), 'utf8');
    const namespace = readlinkSync(`/proc/${init}/ns/net`);
    expect(await other.hosts[0]?.sh('readlink /proc/1/ns/net')).toBe(`${namespace}\n`);
    const straggler = once(other.spawn('sleep', ['600']), 'exit');
    await other.run('true');
    owner.kill('SIGKILL');
    await once(owner, 'exit');

    const names = (await listLabs()).map(({ name }) => name);
    expect(names).toEqual(expect.arrayContaining([lab.name, kept]));
    expect(names).not.toContain(abandoned);
    expect((await straggler)[1]).toBe('SIGKILL');
    expect(existsSync(`/proc/${init}/ns/net`)).toBe(false);
    expect(existsSync(other.dir)).toBe(false);
    expect(readFileSync('/proc/mounts', 'utf8')).not.toContain(abandoned);
    expect(await survivor.hosts[0]?.sh('hostname')).toBe('n1\n');
  });
});

test("the lab's etcd also runs on the machine itself", async () => {
  expect(await command(join(await etcdBin(), 'etcd'), ['--version'])).toMatch(/^etcd Version: 3\.5\./);
}, 60_000);
