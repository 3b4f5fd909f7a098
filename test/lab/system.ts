// What turns plain Debian into a lab host.
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { cached } from './cache.ts';
import { command } from './process.ts';
import { debianRoot } from './tools.ts';

const init = `#!/bin/sh
set -eu
product_uuid=$1
mount --make-rshared /
mkdir /run/lab

# Only net.* belongs to the host. Everything else would change the machine.
for path in /proc/sys/* /proc/sysrq-trigger; do
  if [ -e "$path" ] && [ "$path" != /proc/sys/net ]; then mount -o bind,ro "$path" "$path"; fi
done

show() {
  copy=$(mktemp -p /run/lab)
  echo "$2" >"$copy"
  chmod 644 "$copy"
  if [ -e "$1" ]; then mount --bind "$copy" "$1"; fi
}
# A kubelet writes these unless it finds them so, and refuses to start beside swap.
show /proc/sys/vm/overcommit_memory 1
show /proc/sys/vm/panic_on_oom 0
show /proc/sys/kernel/panic 10
show /proc/sys/kernel/panic_on_oops 1
show /proc/sys/kernel/keys/root_maxkeys 1000000
show /proc/sys/kernel/keys/root_maxbytes 25000000
show /proc/swaps 'Filename Type Size Used Priority'
show /proc/sys/kernel/random/boot_id "$(cat /proc/sys/kernel/random/uuid)"

# Some machines have no DMI, and sysfs takes no new folder, so /sys/class is rebuilt around ours.
mkdir -p /run/lab/class/dmi/id
echo "$product_uuid" >/run/lab/class/dmi/id/product_uuid
chmod 400 /run/lab/class/dmi/id/product_uuid
for class in net block; do
  mkdir /run/lab/class/$class
  mount --bind /sys/class/$class /run/lab/class/$class
done
mount --rbind /run/lab/class /sys/class

if [ ! -e /etc/lab-installed ]; then
  chmod 755 / /etc /etc/ssh
  chmod a+r /etc/hostname /etc/hosts /etc/resolv.conf
  chmod 700 /root
  rm -rf /var/lib/etcd /etc/ssh/ssh_host_rsa_key* /etc/ssh/ssh_host_ecdsa_key*
  id ops >/dev/null 2>&1 || useradd --create-home --shell /bin/bash ops
  if [ -d /root/.ssh ]; then cp -r /root/.ssh /home/ops/ && chown -R ops: /home/ops; fi
  touch /etc/lab-installed
fi

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then exec /sbin/init; fi
exec /sbin/init systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1
`;

const containerd = `version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:3.10"
  # Lowering a process's OOM score takes a capability that lab hosts lack.
  restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/opt/cni/bin"
  conf_dir = "/etc/cni/net.d"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = true
`;

const files: [path: string, content: string, mode?: number][] = [
  ['usr/local/lib/lab-init', init, 0o755],
  ['etc/containerd/config.toml', containerd],
  ['etc/resolv.conf', 'nameserver 10.77.0.1\n'],
  ['etc/sudoers.d/ops', 'ops ALL=(ALL) NOPASSWD: ALL\n', 0o440],
  ['etc/sysctl.d/10-lab.conf', 'net.ipv4.ip_forward = 1\n'],
  [
    'etc/systemd/system/systemd-sysctl.service.d/lab.conf',
    '[Service]\nExecStart=\nExecStart=/usr/lib/systemd/systemd-sysctl --prefix=/net\n',
  ],
];

/** Units that would touch the machine's kernel, devices or disk, or only burn processor time. */
const maskedUnits = [
  ...['binfmt', 'firstboot', 'logind', 'modules-load', 'pstore', 'udevd'].map((name) => `systemd-${name}.service`),
  ...['console-getty.service', 'getty-static.service', 'getty@tty1.service', 'etcd.service', 'e2scrub_reap.service'],
  ...['apt-daily', 'apt-daily-upgrade', 'dpkg-db-backup', 'e2scrub_all', 'fstrim'].map((name) => `${name}.timer`),
  ...['systemd-journald-audit.socket', 'proc-sys-fs-binfmt_misc.automount', 'modprobe@.service'],
  ...['dev-hugepages', 'sys-kernel-config', 'sys-kernel-debug', 'sys-kernel-tracing'].map((name) => `${name}.mount`),
];

/** The read-only layers of every host's root file system, top first. */
export async function systemLayers(): Promise<string[]> {
  const debian = await debianRoot();
  const settings = await cached('system', [debian, files, maskedUnits], async (dir) => {
    for (const [path, content, mode = 0o644] of files) {
      await mkdir(dirname(join(dir, path)), { recursive: true });
      await writeFile(join(dir, path), content, { mode });
    }
    for (const unit of maskedUnits) await symlink('/dev/null', join(dir, 'etc/systemd/system', unit));
    await mkdir(join(dir, 'opt/cni'), { recursive: true });
    await command('cp', ['-al', join(debian, 'usr/lib/cni'), join(dir, 'opt/cni/bin')]);
    // A layer's folders lend their modes to the host, and sshd minds them whatever our umask was.
    await command('find', [dir, '-type', 'd', '-exec', 'chmod', '755', '{}', '+']);
  });
  return [settings, debian];
}
