// One host's running system: systemd under runc, with its own namespaces.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { removeTree } from './cache.ts';
import { attempt, command, stdoutOf, type Outcome } from './process.ts';

export interface Hardware {
  hostname: string;
  productUuid: string;
  /** Read-only layers of the root file system, top first. */
  layers: string[];
  /** Folders of this machine that the host may read, by their path on the host. */
  shares: Record<string, string>;
}

const runcRoot = '/run/slipway-lab';

// Left out: SYS_TIME, SYS_MODULE, SYS_BOOT, SYS_RAWIO, SYS_RESOURCE and others that act on the whole machine.
const capabilities = `AUDIT_WRITE BPF CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE
  LINUX_IMMUTABLE MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID SETPCAP SETUID
  SYS_ADMIN SYS_CHROOT SYS_NICE SYS_PTRACE SYS_TTY_CONFIG SYSLOG`
  .split(/\s+/)
  .map((name) => `CAP_${name}`);

/** `disk/root` is the top layer of `/`. Overlays do not nest, so these two are on the machine's file system. */
const volumes = ['containerd', 'kubelet'];

export class Container {
  private readonly id: string;
  /** Everything that survives a reboot. */
  readonly disk: string;

  constructor(private readonly dir: string) {
    this.id = `slipway-${createHash('sha256').update(dir).digest('hex').slice(0, 12)}`;
    this.disk = join(dir, 'disk');
  }

  /** Boots and waits for systemd. `connect` gets the pid of the host's first process before that runs anything. */
  async boot(hardware: Hardware, connect?: (pid: number) => Promise<void>): Promise<void> {
    await this.kill();
    await removeTree(join(this.dir, 'work')); // A volatile overlay refuses a work folder that has been used.
    for (const folder of ['mount', 'work', 'disk/root', ...volumes.map((name) => `disk/${name}`)]) {
      await mkdir(join(this.dir, folder), { recursive: true });
    }
    await writeFile(join(this.dir, 'config.json'), JSON.stringify(this.spec(hardware)));
    // The overlay is mounted in a namespace of its own, so it vanishes with the host. `volatile` makes fsync free,
    // which keeps etcd healthy on a shared disk; the data is still in the machine's page cache after a kill.
    const script = `exec </dev/null >console.log 2>&1
      mount -t overlay overlay -o "volatile,lowerdir=$1,upperdir=disk/root,workdir=work" mount &&
      exec runc --root ${runcRoot} create --pid-file pid ${this.id}`;
    const { code } = await attempt('unshare', ['--mount', 'sh', '-c', script, 'sh', hardware.layers.join(':')], {
      cwd: this.dir,
    });
    if (code !== 0) throw await this.bootFailure(hardware, 'runc could not create it');
    await connect?.(Number(await readFile(join(this.dir, 'pid'), 'utf8')));
    await command('runc', ['--root', runcRoot, 'start', this.id]);

    const deadline = Date.now() + 120_000;
    for (;;) {
      const { stdout, stderr } = await this.exec('timeout 100 systemctl is-system-running --wait');
      if (/^(running|degraded)/.test(stdout)) return;
      if (Date.now() > deadline || !(await this.running())) throw await this.bootFailure(hardware, stdout + stderr);
      await sleep(200);
    }
  }

  async running(): Promise<boolean> {
    const { stdout } = await attempt('runc', ['--root', runcRoot, 'state', this.id]);
    return /"status": "running"/.test(stdout);
  }

  /** Ends every process of the host at once, and removes its cgroups. Does nothing to a host that is off. */
  async kill(): Promise<void> {
    // runc gives up after ten seconds, which a busy machine can need to take down a full host.
    for (let tries = 1; existsSync(join(runcRoot, this.id)); tries++) {
      const outcome = await attempt('runc', ['--root', runcRoot, 'delete', '--force', this.id]);
      if (tries === 5) return void stdoutOf(`Killing the host in ${this.dir}`, outcome);
    }
  }

  exec(script: string, input?: string | Buffer): Promise<Outcome> {
    return attempt('runc', ['--root', runcRoot, 'exec', this.id, 'bash', '-c', script], { input });
  }

  private async bootFailure({ hostname }: Hardware, finding: string): Promise<Error> {
    const log = await readFile(join(this.dir, 'console.log'), 'utf8');
    return new Error(`Lab host ${hostname} did not boot: ${finding}\n${log.slice(-4000)}`);
  }

  private spec({ hostname, productUuid, shares }: Hardware) {
    const special = (destination: string, type: string, ...options: string[]) => ({
      destination,
      type,
      source: type,
      options,
    });
    const bind = (destination: string, source: string, mode = 'rw') => ({
      destination,
      type: 'bind',
      source,
      options: ['bind', mode],
    });
    return {
      ociVersion: '1.0.2',
      hostname,
      root: { path: 'mount' },
      process: {
        user: { uid: 0, gid: 0 },
        cwd: '/',
        args: ['/usr/local/lib/lab-init', productUuid],
        env: ['PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin', 'container=lab'],
        capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
      },
      mounts: [
        special('/proc', 'proc'),
        special('/sys', 'sysfs', 'ro'),
        special('/sys/fs/cgroup', 'cgroup', 'rw'),
        special('/dev', 'tmpfs', 'mode=755'),
        special('/dev/shm', 'tmpfs'),
        special('/dev/pts', 'devpts', 'newinstance', 'ptmxmode=0666', 'gid=5', 'mode=620'),
        special('/run', 'tmpfs', 'mode=755'),
        special('/tmp', 'tmpfs', 'mode=1777'),
        bind('/dev/kmsg', '/dev/null'), // The kubelet must open it, but the kernel's log is the machine's.
        ...volumes.map((name) => bind(`/var/lib/${name}`, join(this.disk, name))),
        ...Object.entries(shares).map(([inside, source]) => bind(inside, source, 'ro')),
      ],
      linux: {
        cgroupsPath: this.id, // Relative, so the host stays within the limits set around its caller.
        resources: { devices: [{ allow: true, access: 'rwm' }] },
        namespaces: ['pid', 'ipc', 'uts', 'mount', 'cgroup', 'network'].map((type) => ({ type })),
      },
    };
  }
}
