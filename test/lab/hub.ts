// The lab's network: a namespace with a bridge, a load balancer and no route out.
import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { closeSync, existsSync, openSync, readdirSync, statSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt, command } from './process.ts';
import { aptInstall } from './tools.ts';

export const maxHosts = 32;
const gateway = '10.77.0.1';
const farEnd = '10.77.0.2';
export const endpoint = `${gateway}:6443`;
export const addressOf = (number: number) => `10.77.0.${10 + number}`;

/** Any of these first hosts may join the control plane. Checking all 32 would cost a tenth of a core. */
const balanced = 8;
const haproxyConfig = `global
  nbthread 1
  maxconn 1000
defaults
  mode tcp
  timeout connect 1s
  timeout check 1s
  timeout client 1h
  timeout server 1h
  retries 3
  option redispatch 1
listen kube-apiserver
  bind ${endpoint}
  balance roundrobin
  option httpchk GET /readyz
  default-server check check-ssl verify none inter 250ms downinter 1s fall 3 rise 1 on-marked-down shutdown-sessions
${Array.from({ length: balanced }, (_, index) => `  server n${index + 1} ${addressOf(index + 1)}:6443`).join('\n')}
`;

export interface SpawnOptions {
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

/** This process's environment without its proxies, which cannot be reached from the hub. */
export const hubEnvironment = () =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(https?|all|no)_proxy$/i.test(name)));

export class Hub {
  /** The namespace is held by a mount on this file. Once that is gone, nothing can be started in the hub. */
  private readonly handle: string;

  constructor(private readonly dir: string) {
    this.handle = join(dir, 'hub.net');
  }

  async create(): Promise<void> {
    await writeFile(this.handle, '');
    // With forwarding on, a host that dials the outside is told "unreachable" at once.
    await command('unshare', [`--net=${this.handle}`, 'sh', '-c', 'echo 1 >/proc/sys/net/ipv4/ip_forward']);
    await this.ip(
      'link set lo up',
      'link add br0 address 02:77:00:00:00:00 type bridge',
      `address add ${gateway}/24 dev br0`,
      'link set br0 up',
    );
    await this.startLoadBalancer();
  }

  /** Gives the host whose first process is `pid` its eth0, not yet joined to the bridge. */
  async plug(number: number, pid: number, address: string): Promise<void> {
    // A fixed MAC keeps the neighbours' ARP caches right across a reboot. Without ARP and IPv6 on our end, the hub
    // cannot be reached over a cable that has left the bridge.
    const mac = `02:77:00:00:00:${number.toString(16).padStart(2, '0')}`;
    await this.ip(
      `link add n${number} type veth peer name eth0 address ${mac} netns ${pid}`,
      `link set n${number} arp off addrgenmode none`,
      `link set n${number} up`,
    );
    const inside = [
      'link set lo up',
      `address add ${address}/24 dev eth0`,
      'link set eth0 up',
      `route add default via ${gateway}`,
    ];
    await command('nsenter', ['-t', String(pid), '--net', 'ip', '-batch', '-'], { input: `${inside.join('\n')}\n` });
  }

  async setConnected(number: number, connected: boolean): Promise<void> {
    await this.ip(`link set n${number} ${connected ? 'master br0' : 'nomaster'}`);
  }

  /** From now on, what is started in the hub reaches the hosts' sshd over a wire with this round trip. */
  async delaySsh(roundTripMs: number): Promise<void> {
    await aptInstall('vde-wirefilter', 'vdeplug');
    // The bridge must not answer for the far end's address.
    await command('nsenter', this.enter('sysctl', '-q', 'net.ipv4.conf.all.arp_ignore=1'));
    await this.ip(
      'tuntap add near mode tap',
      'tuntap add far mode tap',
      'link set near txqueuelen 10000 master br0 up',
      'link set far txqueuelen 10000 up',
      `address add ${farEnd}/32 dev far`,
      `route add 10.77.0.0/24 dev far src ${farEnd} table 22`,
      'rule add ipproto tcp dport 22 table 22',
    );
    const wire = `vde_plug tap://far = wirefilter -d ${roundTripMs / 2} = vde_plug tap://near`;
    // dpipe cannot lead a session.
    spawn('nsenter', this.enter('sh', '-c', `dpipe ${wire}; exit`), { detached: true, stdio: 'ignore' }).unref();
  }

  /** Removes the host's cable, if it has one. */
  async unplug(number: number): Promise<void> {
    await attempt('nsenter', this.enter('ip', 'link', 'delete', `n${number}`));
  }

  /** nsenter replaces itself with the program, so the child's pid is the program's own. */
  spawn(program: string, args: string[], { env, cwd }: SpawnOptions = {}): ChildProcessWithoutNullStreams {
    return spawn('nsenter', this.enter(program, ...args), { cwd, env: { ...hubEnvironment(), ...env } });
  }

  /** Ends every process that was started in the hub, and frees the namespace. Safe on a half-made hub. */
  async destroy(): Promise<void> {
    if (!existsSync(this.handle)) return;
    const deadline = Date.now() + 30_000;
    for (let pids = this.residents(); pids.length > 0; pids = this.residents()) {
      if (Date.now() > deadline) throw new Error(`Processes ${pids.join(', ')} in ${this.handle} survive SIGKILL.`);
      await attempt('sh', ['-c', 'kill -9 "$@"', 'sh', ...pids]);
      await sleep(20);
    }
    await attempt('umount', ['--lazy', this.handle]);
  }

  private residents(): string[] {
    const hub = statSync(this.handle);
    const inHub = (pid: string) => {
      try {
        const { dev, ino } = statSync(`/proc/${pid}/ns/net`);
        return dev === hub.dev && ino === hub.ino;
      } catch {
        return false; // It has just exited.
      }
    };
    if (inHub('self')) throw new Error('A lab cannot be taken down from inside its own hub.');
    return readdirSync('/proc').filter((name) => /^\d+$/.test(name) && inHub(name));
  }

  private async startLoadBalancer(): Promise<void> {
    const config = join(this.dir, 'haproxy.cfg');
    const logFile = join(this.dir, 'haproxy.log');
    await writeFile(config, haproxyConfig);
    const log = openSync(logFile, 'a');
    const haproxy = spawn('nsenter', this.enter('haproxy', '-db', '-f', config), {
      detached: true,
      stdio: ['ignore', log, log],
    });
    haproxy.unref();
    closeSync(log);
    const deadline = Date.now() + 30_000;
    while (!(await command('nsenter', this.enter('ss', '-Hltn'))).includes(endpoint)) {
      if (haproxy.exitCode !== null || Date.now() > deadline) {
        throw new Error(`The lab's load balancer did not start:\n${await readFile(logFile, 'utf8')}`);
      }
      await sleep(50);
    }
  }

  private async ip(...commands: string[]): Promise<void> {
    await command('nsenter', this.enter('ip', '-batch', '-'), { input: `${commands.join('\n')}\n` });
  }

  /** The arguments with which nsenter runs a program in the hub. */
  enter(...argv: string[]): string[] {
    return [`--net=${this.handle}`, '--', ...argv];
  }
}
