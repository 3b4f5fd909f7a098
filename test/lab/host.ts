import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import type { Parts } from './build.ts';
import { removeTree } from './cache.ts';
import { Container } from './container.ts';
import { addressOf, type Hub } from './hub.ts';
import { copyImageStore } from './images.ts';
import { command, stdoutOf } from './process.ts';

const STRIP = `set -e
systemctl disable -q --now containerd
rm -rf /usr/bin/{containerd*,ctr} /usr/{bin,sbin}/runc /usr/lib/systemd/system/containerd.service /usr/lib/cni
rm -rf /etc/{containerd,cni} /opt/{containerd,cni} /run/containerd /etc/sysctl.d/10-lab.conf
systemctl daemon-reload
echo 0 >/proc/sys/net/ipv4/ip_forward`;

export async function makeSshKey(file: string): Promise<void> {
  await rm(file, { force: true });
  await command('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', 'lab', '-f', file]);
}

/** All of a host's state is in its folder, so any process that opens the lab sees the same host. */
export class LabHost {
  readonly name: string;
  private readonly container: Container;
  /** A test may cut the power while another part of it boots the host. */
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly number: number,
    private readonly dir: string,
    private readonly hub: Hub,
    private readonly parts: Parts,
    private readonly loginKeyFile: string,
  ) {
    this.name = `n${number}`;
    this.container = new Container(dir);
  }

  get address(): string {
    const moved = join(this.dir, 'address');
    return existsSync(moved) ? readFileSync(moved, 'utf8') : addressOf(this.number);
  }

  /** Boots it at another address of the lab's link. The load balancer does not follow. */
  async moveTo(address: string): Promise<void> {
    await writeFile(join(this.dir, 'address'), address);
    await this.reboot();
  }

  /** Runs a bash script as root, needing neither sshd nor the network. Throws unless it exits with 0. */
  async sh(script: string, input?: string | Buffer): Promise<string> {
    return stdoutOf(`On ${this.name}, \`${script}\``, await this.container.exec(script, input));
  }

  /** Cuts the power. The cable goes first, so peers hear nothing, not even a reset. */
  kill(): Promise<void> {
    return this.inTurn(() => this.powerOff());
  }

  private async powerOff(): Promise<void> {
    await this.hub.unplug(this.number);
    await this.container.kill();
  }

  /** Returns once systemd has started everything. Does nothing to a running host. */
  boot(): Promise<void> {
    return this.inTurn(() => this.powerOn());
  }

  private async powerOn(): Promise<void> {
    if (await this.container.running()) return;
    await this.powerOff();
    const hardware = {
      hostname: this.name,
      productUuid: await readFile(join(this.dir, 'product-uuid'), 'utf8'),
      layers: this.parts.layers,
      shares: Object.fromEntries(Object.entries(this.parts.releases).map(([version, bin]) => [`/lab/${version}`, bin])),
    };
    await this.container.boot(hardware, async (pid) => {
      await this.hub.plug(this.number, pid, this.address);
      await this.hub.setConnected(this.number, !existsSync(join(this.dir, 'partitioned')));
    });
  }

  /** A hard reset: no service is asked to stop. */
  async reboot(): Promise<void> {
    await this.kill();
    await this.boot();
  }

  /**
   * Reinstalls and boots: a fresh disk and machine id in the same hardware. A `bare` host has no runtime or CNI plugins,
   * and does not forward packets. It has no `images` either, unless they are asked for.
   */
  async wipe({ newHostKey = false, bare = false, images = !bare } = {}): Promise<void> {
    await this.kill();
    const hostKey = join(this.dir, 'host-key');
    const productUuid = join(this.dir, 'product-uuid');
    if (newHostKey || !existsSync(hostKey)) await makeSshKey(hostKey);
    if (!existsSync(productUuid)) await writeFile(productUuid, randomUUID());

    const { disk } = this.container;
    await removeTree(disk);
    const files: [path: string, content: string | Buffer, mode: number][] = [
      ['etc/hostname', `${this.name}\n`, 0o644],
      ['etc/hosts', `127.0.0.1 localhost\n::1 localhost\n${this.address} ${this.name}\n`, 0o644],
      ['etc/machine-id', `${randomUUID().replaceAll('-', '')}\n`, 0o444],
      ['etc/ssh/ssh_host_ed25519_key', await readFile(hostKey), 0o600],
      ['etc/ssh/ssh_host_ed25519_key.pub', await readFile(`${hostKey}.pub`), 0o644],
      ['root/.ssh/authorized_keys', await readFile(`${this.loginKeyFile}.pub`), 0o600],
    ];
    for (const [path, content, mode] of files) {
      const file = join(disk, 'root', path);
      await mkdir(dirname(file), { recursive: true, mode: 0o755 });
      await writeFile(file, content, { mode });
    }
    if (images) await copyImageStore(this.parts.imageStore, join(disk, 'containerd'));
    await this.boot();
    if (bare) await this.sh(images ? STRIP : `${STRIP}\nrm -rf /var/lib/containerd/*`);
  }

  /** Drops every packet to and from the host, also across a reboot, until `heal`. Its link stays up. */
  async partition(): Promise<void> {
    await writeFile(join(this.dir, 'partitioned'), '');
    if (await this.container.running()) await this.hub.setConnected(this.number, false);
  }

  async heal(): Promise<void> {
    await rm(join(this.dir, 'partitioned'), { force: true });
    if (await this.container.running()) await this.hub.setConnected(this.number, true);
  }

  /** Drops every open SSH connection. Commands that they started keep running, and sshd keeps listening. */
  async cutSsh(): Promise<void> {
    const sockets = await this.sh("ss -Htnp state established '( sport = :22 )'");
    const pids = new Set(sockets.match(/(?<="sshd-\w+",pid=)\d+/g));
    // One may have ended by itself meanwhile.
    if (pids.size > 0) await this.sh(`kill -9 ${[...pids].join(' ')} || true`);
  }
}
