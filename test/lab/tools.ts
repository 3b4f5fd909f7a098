// Real programs for tests, installed on first use.
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached, cacheRoot } from './cache.ts';
import { attempt, command, withLock } from './process.ts';

export const kubernetesVersions = ['1.31.4', '1.32.3', '1.33.4', '1.34.3'];

const onPath = async (program: string) => (await attempt('sh', ['-c', 'command -v "$0"', program])).code === 0;

const prerequisites = {
  Linux: { met: () => process.platform === 'linux', remedy: 'Run the tests on Linux, or in a Linux virtual machine.' },
  root: { met: () => process.getuid?.() === 0, remedy: 'Run the tests as root: sudo -E env "PATH=$PATH" npm ...' },
  apt: { met: () => onPath('apt-get'), remedy: 'Run the tests on Debian or Ubuntu, or in a virtual machine with one.' },
  micromamba: {
    met: () => onPath('micromamba'),
    remedy: 'Put it on PATH: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html',
  },
};

/** Throws, naming the remedy, unless this machine has each prerequisite. */
export async function need(purpose: string, ...names: (keyof typeof prerequisites)[]): Promise<void> {
  for (const name of names) {
    const { met, remedy } = prerequisites[name];
    if (!(await met())) throw new Error(`${purpose} needs ${name}. ${remedy}`);
  }
}

/** The `bin` folder of an environment with these conda-forge packages (by default, the one called `name`). */
export async function condaBin(name: string, ...specs: string[]): Promise<string> {
  const packages = specs.length > 0 ? specs : [name];
  await need(`Installing ${name}`, 'Linux');
  const prefix = await cached(name, packages, async (dir, lock) => {
    await need(`Installing ${name}`, 'micromamba');
    await command('micromamba', ['create', '-qy', '-p', dir, '--override-channels', '-c', 'conda-forge', ...packages], {
      lock,
    });
  });
  return join(prefix, 'bin');
}

/** The folder with kubeadm, kubectl, kubelet, kube-proxy and the control plane of one release. */
export function kubernetesBin(version: string): Promise<string> {
  const exact = version.replace(/^v/, '');
  return condaBin(`kubernetes-${exact}`, `kubernetes-server=${exact}`, `kubernetes-client=${exact}`);
}

/** The path of the `temporal` program. */
export async function temporalBin(): Promise<string> {
  return join(await condaBin('temporalio-cli'), 'temporal');
}

/** Every way in which a Debian package's scripts start or enable a service. */
const serviceTools = ['deb-systemd-helper', 'deb-systemd-invoke', 'invoke-rc.d', 'update-rc.d', 'systemctl', 'service'];

async function missing(packages: string[]): Promise<string[]> {
  const { stdout } = await attempt('dpkg-query', ['-W', '-f', '${Package} ${db:Status-Status}\n', ...packages]);
  const lines = stdout.split('\n');
  return packages.filter((name) => !lines.includes(`${name} installed`));
}

/** Installs those Debian packages that are missing. No service is started or enabled. */
export async function aptInstall(...packages: string[]): Promise<void> {
  const purpose = `Installing ${packages.join(', ')}`;
  await need(purpose, 'Linux', 'apt');
  if ((await missing(packages)).length === 0) return;
  await need(purpose, 'root');
  const inert = await cached('inert-service-tools', serviceTools, async (dir) => {
    await mkdir(dir);
    for (const tool of serviceTools) await symlink('/bin/true', join(dir, tool));
  });
  await withLock(join(cacheRoot, 'apt.lock'), async (lock) => {
    const wanted = await missing(packages);
    if (wanted.length === 0) return;
    const path = `${inert}:/usr/sbin:/usr/bin:/sbin:/bin`;
    const options = { lock, env: { DEBIAN_FRONTEND: 'noninteractive', NEEDRESTART_SUSPEND: '1', PATH: path } };
    const apt = ['-qq', '-o', `DPkg::Path=${path}`, '-o', 'DPkg::Lock::Timeout=300'];
    // These two finish an interrupted install and refresh the lists. If either matters, the install says so.
    await attempt('dpkg', ['--configure', '--pending'], options);
    await attempt('apt-get', [...apt, 'update'], options);
    await command('apt-get', [...apt, 'install', '-y', '--no-install-recommends', ...wanted], options);
  });
}

const debianPackages = [
  ...['systemd', 'systemd-sysv', 'dbus', 'openssh-server', 'sudo', 'procps', 'kmod', 'mount'],
  ...['containerd', 'runc', 'containernetworking-plugins'],
  ...['iptables', 'nftables', 'iproute2', 'conntrack', 'ethtool', 'netbase', 'curl', 'ca-certificates'],
  ...['busybox-static', 'catatonit', 'etcd-server', 'etcd-client'],
];

/** A Debian 13 root file system as its packages leave it. Nothing writes to it afterwards. */
export function debianRoot(): Promise<string> {
  const recipe = ['--variant=minbase', `--include=${debianPackages.join(',')}`, 'trixie'];
  return cached('debian', recipe, async (dir, lock) => {
    await need('Building the Debian root file system', 'Linux', 'root');
    await aptInstall('mmdebstrap', 'debian-archive-keyring');
    // In a mount namespace of its own, an interrupted build leaves no /dev or /proc mounted in the cache.
    await command('unshare', ['--mount', 'mmdebstrap', '--quiet', ...recipe, dir], { lock });
  });
}

/** The folder with Debian 13's `etcd`, `etcdctl` and `etcdutl` (3.5.16), runnable on this machine. */
export async function etcdBin(): Promise<string> {
  const root = await debianRoot();
  const [triplet, loader] =
    process.arch === 'arm64'
      ? ['aarch64-linux-gnu', 'ld-linux-aarch64.so.1']
      : ['x86_64-linux-gnu', 'ld-linux-x86-64.so.2'];
  const quoted = `'${root.replaceAll("'", `'\\''`)}'`;
  const libraries = `${quoted}/usr/lib/${triplet}`;
  // They need Debian 13's C library. With exec, the wrapper's pid is the program's.
  const wrapper = (name: string) =>
    `#!/bin/sh\nexec ${libraries}/${loader} --library-path ${libraries} ${quoted}/usr/bin/${name} "$@"\n`;
  return cached('etcd', wrapper('etcd'), async (dir) => {
    await mkdir(dir);
    for (const name of ['etcd', 'etcdctl', 'etcdutl']) await writeFile(join(dir, name), wrapper(name), { mode: 0o755 });
  });
}
