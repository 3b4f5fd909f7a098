// A host with a kernel and a disk of its own: Debian 13 under qemu's software emulation, on the lab's link.
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { cached } from './cache.ts';
import { addressOf } from './hub.ts';
import type { Lab } from './index.ts';
import { command, stdoutOf } from './process.ts';
import { aptInstall } from './tools.ts';

const PACKAGES = [
  ...['systemd', 'systemd-sysv', 'systemd-resolved', 'udev', 'dbus', 'openssh-server', 'sudo', 'procps', 'kmod'],
  ...['apparmor', 'iptables', 'iproute2', 'ca-certificates', 'curl'],
];

// The cloud kernel has NVMe and ext4 built in, and so needs no initramfs. It is unpacked, and none of its scripts run.
const KERNEL = `chroot "$1" sh -ec 'cd /tmp; name=$(apt-cache depends linux-image-cloud-amd64 | sed -n "s/.*Depends: //p")
apt-get -qq download $name; dpkg-deb --fsys-tarfile *.deb | tar -x -C / --keep-directory-symlink; rm *.deb
depmod \${name#linux-image-}; mv /boot/vmlinuz-* /boot/vmlinuz; useradd -ms /bin/bash ops'`;

/** Run in a copy of the root file system, with the host's name, address and public key. */
const INSTALL = `set -e; cd "$1"
echo "$2" >etc/hostname; printf '127.0.0.1 localhost\\n%s %s\\n' "$3" "$2" >etc/hosts
printf '[Match]\\nName=en*\\n[Network]\\nAddress=%s/24\\nGateway=10.77.0.1\\nDNS=10.77.0.1\\n' "$3" >etc/systemd/network/lab.network
ln -sfn ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf
head -c 32M /dev/urandom >swap; chmod 600 swap; mkswap -q swap; echo '/swap none swap sw 0 0' >etc/fstab
for home in root home/ops; do install -D -m 644 "$4" $home/.ssh/authorized_keys; done
echo 'ops ALL=(ALL) NOPASSWD: ALL' >etc/sudoers.d/ops
tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
chroot . systemctl -q enable systemd-networkd
chroot . systemctl -q mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer ldconfig.service serial-getty@ttyS0.service
mke2fs -q -t ext4 -d . ../disk 12G`;

function machineRoot(): Promise<string> {
  const recipe = ['--variant=minbase', `--include=${PACKAGES.join(',')}`, `--customize-hook=${KERNEL}`, 'trixie'];
  return cached('machine', recipe, (dir, lock) =>
    command('unshare', ['--mount', 'mmdebstrap', '--quiet', ...recipe, dir], { lock }),
  );
}

export class VirtualMachine {
  readonly name: string;
  readonly address: string;
  private readonly dir: string;
  private readonly uuid = randomUUID();

  /** No container host of the lab may have this number. */
  constructor(
    private readonly lab: Lab,
    number: number,
  ) {
    [this.name, this.address, this.dir] = [`n${number}`, addressOf(number), join(lab.dir, `machine-${number}`)];
  }

  /** A fresh disk: no container runtime, swap on, AppArmor and systemd-resolved running. */
  async install(): Promise<void> {
    await aptInstall('qemu-system-x86', 'e2fsprogs');
    const [root, copy] = [await machineRoot(), join(this.dir, 'root')];
    await command('sh', ['-c', 'mkdir "$0" && cp -a "$1" "$2"', this.dir, root, copy]);
    await command('sh', ['-c', INSTALL, 'sh', copy, this.name, this.address, `${this.lab.keyFile}.pub`]);
    await rm(copy, { recursive: true });
    await symlink(join(root, 'boot/vmlinuz'), join(this.dir, 'kernel'));
    const cable = `tuntap add ${this.name} mode tap\nlink set ${this.name} master br0 up\n`;
    stdoutOf('Plugging the machine in', await this.lab.run('ip', ['-batch', '-'], { input: cable }));
  }

  /** Returns once sshd answers. The machine reboots by itself, and ends with the lab. */
  async boot(): Promise<void> {
    const kernel = 'root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet mitigations=off tsc=reliable no_timer_check';
    const flags = {
      accel: 'tcg,thread=multi,tb-size=1024',
      cpu: 'Westmere',
      smp: '2',
      m: '4G',
      display: 'none',
      pidfile: 'pid',
      serial: 'file:console.log',
      uuid: this.uuid,
      kernel: 'kernel',
      append: `${kernel} systemd.default_timeout_start_sec=600`,
      drive: 'id=disk,file=disk,format=raw,if=none',
      netdev: `tap,id=link,ifname=${this.name},script=no,downscript=no`,
    };
    const devices = ['nvme,drive=disk,serial=lab', 'virtio-net-pci,netdev=link,romfile=', 'virtio-rng-pci'];
    const args = [...Object.entries(flags), ...devices.map((device) => ['device', device])].flatMap(
      ([name, value = '']) => [`-${name}`, value],
    );
    const qemu = this.lab.spawn('qemu-system-x86_64', ['-nodefaults', ...args], { cwd: this.dir });
    let said = '';
    qemu.stderr.on('data', (chunk) => (said += chunk));
    const deadline = Date.now() + 600_000;
    while ((await this.sh('true').catch(() => undefined)) === undefined) {
      if (qemu.exitCode !== null || Date.now() > deadline)
        throw new Error(
          `${this.name} did not boot: ${said}${await readFile(join(this.dir, 'console.log'), 'utf8').catch(() => '')}`,
        );
      await sleep(2000);
    }
  }

  /** Runs a bash script as root, over SSH. */
  async sh(script: string): Promise<string> {
    const settings = [
      'StrictHostKeyChecking=no',
      'UserKnownHostsFile=/dev/null',
      'LogLevel=ERROR',
      'ConnectTimeout=60',
    ];
    const flags = ['-F', 'none', '-i', this.lab.keyFile, ...settings.map((setting) => `-o${setting}`)];
    return stdoutOf(
      `On ${this.name}, \`${script}\``,
      await this.lab.run('ssh', [...flags, `root@${this.address}`, script]),
    );
  }

  /** What the machine's kernel has not yet written to its disk is lost. */
  async cutPower(): Promise<void> {
    const pid = Number(await readFile(join(this.dir, 'pid'), 'utf8'));
    process.kill(pid, 'SIGKILL');
    while (existsSync(`/proc/${pid}`)) await sleep(20);
  }
}
