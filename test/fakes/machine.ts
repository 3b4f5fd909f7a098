// One fake Linux host: its disk, its systemd units and its routes.
import { createHash, randomUUID, X509Certificate } from 'node:crypto';
import type { Route } from '../../access/host.ts';
import type { Facts } from '../../cluster/facts.ts';
import * as paths from '../../cluster/paths.ts';
import { NETWORK_FILES } from '../../render/network.ts';
import { stampDropInPath, stampPath } from '../../render/stamp.ts';
import { unitPath } from '../../render/systemd.ts';
import { healthyFacts, networkAt } from '../fixtures/facts.ts';
import { contentOf, Disk, type Entry } from './disk.ts';
import { expired, StaticPods } from './static-pods.ts';
import { signedBy } from './trust.ts';
import type { World } from './world.ts';

export const sha256 = (content: string | Buffer) => createHash('sha256').update(content).digest('hex');
export const CA = `${paths.KUBERNETES}/pki/ca.crt`;

/** What the fake kubelet's binary holds. */
export const kubeletProgram = (version: string) => `kubelet ${version}\n`;

interface Kubelet {
  version: string;
  name: string;
  /** The API server accepts the certificate that it started with. */
  trusted: boolean;
  /** As it read them when it started. */
  cert: string;
  ca?: string;
  /** A kubelet creates its Node once after it starts, and never again. */
  registered: boolean;
  /** Until it has heard from its host's API server, a kubelet starts static pods but stops none. */
  heard: boolean;
  /** The API server that its kubeconfig named when it started. */
  server: string;
  /** The one that it reports. */
  address: string;
  /** Set if it will exit after it has answered once. */
  lastWords?: string;
}

export class Machine {
  readonly world: World;
  address: string;
  readonly hostKey: string;
  /** The addresses to which its firewall refuses connections. */
  readonly rejects = new Set<string>();
  /** What differs from a healthy host. */
  readonly traits: Partial<Facts>;
  readonly pods = new StaticPods(this);
  /** `wanted` is set from a start to a stop: systemd keeps trying such a unit. */
  readonly units = new Map<string, { enabled: boolean; wanted: boolean; active: boolean }>();
  /** By unit: how often systemd has started it again since it was last told to. */
  readonly restarts = new Map<string, number>();
  /** The units that a timer would start. */
  readonly paused = new Set<string>();
  /** By program: the last words with which it exits on this host. */
  readonly broken = new Map<string, string>();
  readonly images = new Set<string>();
  disk = new Disk();
  freeBytes = 2 ** 36;
  /** The network's script, as it was when it last ran. */
  routed?: Entry;
  journal: string[] = [];
  kubelet?: Kubelet;
  up = true;
  bootId = randomUUID();

  constructor(world: World, address: string, hostname: string) {
    this.world = world;
    this.address = address;
    this.hostKey = `SHA256:${sha256(address).slice(0, 43)}`;
    this.traits = { hostname, machineId: sha256(address).slice(0, 32) };
  }

  get name(): string {
    return (this.traits.hostname ?? '').toLowerCase();
  }

  facts(): Facts {
    return healthyFacts({
      bootId: this.bootId,
      network: networkAt(this.address),
      ports: [22, ...(this.kubelet ? [10248, 10250] : []), ...this.pods.ports()],
      cniConfigs: this.disk.list('/etc/cni/net.d'),
      kubeletKubeconfigs: [`${paths.KUBERNETES}/kubelet.conf`].filter((path) => this.disk.file(path)),
      kubeletRunning: this.kubelet !== undefined,
      manifests: this.pods.manifests().map(({ file, name }) => ({ file, pod: name && `kube-system/${name}` })),
      ...this.traits,
    });
  }

  /** Lets a moment pass. */
  step(): void {
    if (!this.up) return;
    for (const [name, unit] of this.units) {
      if (!unit.wanted || unit.active) continue;
      this.restarts.set(name, (this.restarts.get(name) ?? 0) + 1);
      this.run(name);
    }
    this.pods.step();
  }

  restart(name: string): void {
    if (!this.disk.file(unitPath(name))) throw new Error(`Unit ${name} not found.`);
    this.stop(name);
    this.units.set(name, { enabled: true, wanted: true, active: false });
    this.run(name);
  }

  pause(name: string): void {
    this.stop(name);
    if (this.units.has(name)) this.paused.add(name);
  }

  /** Lets enough time pass for every timer. */
  runTimers(): void {
    for (const name of this.paused) this.restart(name);
    this.world.settle();
  }

  /** The kubelet's health endpoint. */
  answerHealth(): boolean {
    const { kubelet } = this;
    if (kubelet?.lastWords !== undefined) {
      this.journal.push(kubelet.lastWords);
      this.kubelet = undefined;
      Object.assign(this.units.get(paths.KUBELET_UNIT) ?? {}, { active: false });
    }
    return kubelet !== undefined;
  }

  /** As the real one does, a kubelet writes its CPU manager's checkpoint, and exits over one of another policy. */
  checkpointFault(flags: string[]): string | undefined {
    const path = `${paths.KUBELET_DIR}/cpu_manager_state`;
    const policyName = flags.findLast((flag) => flag.startsWith('--cpu-manager-policy='))?.split('=')[1] ?? 'none';
    const saved = JSON.parse(this.disk.text(path) ?? JSON.stringify({ policyName })).policyName;
    if (saved !== policyName)
      return `configured policy "${policyName}" differs from state checkpoint policy "${saved}"`;
    this.disk.write(path, JSON.stringify({ policyName }), 0o600);
    return undefined;
  }

  stop(name: string): void {
    this.paused.delete(name);
    this.restarts.delete(name);
    Object.assign(this.units.get(name) ?? {}, { wanted: false, active: false });
    if (name === paths.KUBELET_UNIT) this.kubelet = undefined;
  }

  run(name: string): void {
    this.stamp(name);
    const active = name === paths.KUBELET_UNIT ? this.runKubelet() : this.runNetwork();
    Object.assign(this.units.get(name) ?? {}, { active });
    if (active) this.world.note(this.name, 'start', name.replace('.service', ''));
  }

  /** What the drop-in's ExecStartPre does. Its first word is the script, and its second the stamp. */
  stamp(unit: string): void {
    const words = this.disk.text(stampDropInPath(unit))?.match(/"(\\.|[^"\\])*"/g);
    if (!words) return;
    const lines = words.slice(2).flatMap((word) => {
      const file = this.disk.file(JSON.parse(word));
      return file ? [`${sha256(file.bytes)}  ${JSON.parse(word)}\n`] : [];
    });
    this.disk.write(stampPath(unit), lines.join(''));
  }

  runNetwork(): boolean {
    this.routed = this.disk.entries.get(NETWORK_FILES[0] ?? '');
    return true;
  }

  get routes(): Route[] {
    const script = this.routed && contentOf(this.routed)?.bytes.toString();
    return Array.from(script?.matchAll(/^ (\S+) via (\S+)/gm) ?? [], (match) => ({ to: match[1], via: match[2] }));
  }

  runKubelet(): boolean {
    const version = /^kubelet (\S+)/.exec(this.disk.text(paths.KUBELET_BINARY) ?? '')?.[1];
    const flags = this.disk.text(`${paths.KUBELET_DIR}/kubeadm-flags.env`)?.split(/[\s"]/) ?? [];
    const pem = this.disk.text(paths.KUBELET_CLIENT_CERTIFICATE);
    const fault = this.world.faultOf(this, 'kubelet', flags);
    if (!version || !pem || expired(pem) || fault) {
      this.journal.push(
        'Started kubelet.service',
        fault ?? 'failed to run Kubelet: unable to load bootstrap kubeconfig',
      );
      return false;
    }
    const name = flags.findLast((flag) => flag.startsWith('--hostname-override='))?.split('=')[1] ?? this.name;
    const [cert, ca] = [new X509Certificate(pem), this.disk.text(CA)];
    const trusted = signedBy(pem, ca) && cert.subject.endsWith(`CN=system:node:${name}`);
    const server = /server: https:..([^:]+)/.exec(this.disk.text(`${paths.KUBERNETES}/kubelet.conf`) ?? '')?.[1] ?? '';
    const late = flags.find((flag) => this.world.lateFlags.has(flag.split('=')[0] ?? ''));
    const lastWords = late ? `Failed to start ContainerManager: ${late}` : this.checkpointFault(flags);
    this.kubelet = {
      version,
      name,
      trusted: trusted && !lastWords && !this.rejects.has(server),
      address: flags.findLast((flag) => flag.startsWith('--node-ip='))?.split(/[=,]/)[1] ?? this.address,
      cert: pem,
      ca,
      registered: false,
      heard: false,
      server,
      lastWords,
    };
    this.journal.push(`Started kubelet v${version}`);
    this.world.invariants.kubeletStarted(this, version, name);
    return true;
  }

  powerOff(): void {
    this.up = false;
    for (const name of this.units.keys()) this.stop(name);
    this.pods.halt();
    this.routed = undefined;
    this.disk.remove('/run');
  }

  /** Returns once all that can start has started. */
  reboot(): void {
    this.powerOff();
    Object.assign(this, { up: true, bootId: randomUUID() });
    for (const unit of this.units.values()) unit.wanted = unit.enabled;
    this.world.settle();
  }

  /** It comes back at another address, with its disk. */
  moveTo(address: string): void {
    this.world.machines.delete(this.address);
    this.world.machines.set((this.address = address), this);
    this.reboot();
  }

  /** A fresh system with the same name, identity and SSH host key. */
  wipe(): void {
    this.disk = new Disk();
    this.units.clear();
    this.images.clear();
    this.kubelet = undefined;
    this.reboot();
  }
}
