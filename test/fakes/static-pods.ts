// The static pods of one machine. A replacement takes several moments, in the first of which the old pod still answers.
import { X509Certificate } from 'node:crypto';
import { parse } from 'yaml';
import type { RuntimePod } from '../../access/host.ts';
import { KUBERNETES, MANIFESTS } from '../../cluster/paths.ts';
import { certificatesIn } from '../../cluster/rotation.ts';
import { minorOf } from '../../cluster/versions.ts';
import { type Encryption, readEncryptionFile } from '../../render/pki/encryption.ts';
import { healthUrl } from '../../render/static-pods.ts';
import { type EtcdProcess, startEtcd } from './etcd.ts';
import type { Machine } from './machine.ts';
import { runRestorePod } from './restore-pod.ts';
import { READ_ONCE } from './trust.ts';

const STARTING_STEPS = 2;

function remembered<T>(compute: (text: string) => T): (text: string) => T {
  const known = new Map<string, T>();
  return (text) => known.get(text) ?? known.set(text, compute(text)).get(text) ?? compute(text);
}

const expiryOf = remembered((pem) => Date.parse(new X509Certificate(pem).validTo));
export const expired = (pem: string) => expiryOf(pem) <= Date.now();

const podIn = remembered((text) => {
  const pod = parse(text, { logLevel: 'silent' });
  const name: string | undefined = pod?.metadata?.name;
  const container = pod?.spec?.containers?.find((each) => each.name === name);
  if (!name || !container) return {};
  const annotations: Record<string, string> = pod.metadata.annotations ?? {};
  const command: string[] = container.command;
  return { name, annotations, command, image: String(container.image), port: Number(new URL(healthUrl(pod)).port) };
});

export class StaticPod {
  attempt = -1;
  /** Steps since its container started. */
  age = 0;
  /** How often its health endpoint has said ok. */
  answers = 0;
  /** Set while its container has exited. */
  lastWords?: string;
  etcd?: EtcdProcess;
  /** As an API server read it when it started. */
  encryption?: Encryption;
  /** By flag: the files that it read when it started. */
  loaded: Record<string, string> = {};
  readonly id: string;
  readonly nodeName: string;
  readonly text: string;
  readonly kubeletMinor: number;

  constructor(id: string, nodeName: string, text: string, kubeletMinor: number) {
    [this.id, this.nodeName, this.text, this.kubeletMinor] = [id, nodeName, text, kubeletMinor];
  }

  get spec() {
    return { name: '', annotations: {}, command: [], image: '', port: 0, ...podIn(this.text) };
  }

  get version(): string {
    return /:v?(\d+\.\d+\.\d+)/.exec(this.spec.image)?.[1] ?? '';
  }

  get listening(): boolean {
    return this.lastWords === undefined && this.age >= STARTING_STEPS;
  }

  flag(name: string): string | undefined {
    return this.spec.command.findLast((word) => word.startsWith(`--${name}=`))?.slice(name.length + 3);
  }

  view(): RuntimePod {
    const { name, annotations } = this.spec;
    const state = this.lastWords === undefined ? 'running' : 'exited';
    const container = { id: `${this.id}.${this.attempt}`, name, state, attempt: this.attempt, createdAt: 0 } as const;
    const pod = { id: this.id, name: `${name}-${this.nodeName}`, namespace: 'kube-system', annotations };
    return { ...pod, ready: true, containers: [container] };
  }
}

export class StaticPods {
  readonly byName = new Map<string, StaticPod>();
  /** By container id. */
  readonly logs = new Map<string, string[]>();
  /** By name: the seconds that a pod was last given to stop. */
  readonly graces = new Map<string, number>();
  readonly machine: Machine;
  /** Once it has run, and until it is removed through the runtime. */
  restorePod?: RuntimePod;

  constructor(machine: Machine) {
    this.machine = machine;
  }

  manifests() {
    const { disk } = this.machine;
    return disk.list(MANIFESTS).map((file) => {
      const text = disk.text(`${MANIFESTS}/${file}`) ?? '';
      return { file, text, name: podIn(text).name };
    });
  }

  ports(): number[] {
    const listening = [...this.byName.values()].filter((pod) => pod.listening);
    return listening.flatMap((pod) => [pod.spec.port, ...(pod.etcd ? [2379, 2380] : [])]);
  }

  /** The pod, if it listens and its certificates are good. As in the real programs, these are read anew each time. */
  serving(name: string): StaticPod | undefined {
    const pod = this.byName.get(name);
    const certificates = (pod?.spec.command ?? []).flatMap((word) => /^--[\w-]+=(\S+\.crt)$/.exec(word)?.[1] ?? []);
    const pems = certificates.map((path) => this.machine.disk.text(path));
    return pod?.listening && pems.every((pem) => pem && !expired(pem)) ? pod : undefined;
  }

  /** Without a kubelet, containers run on, and none is started or stopped. */
  step(): void {
    const { kubelet, world } = this.machine;
    for (const pod of this.byName.values()) {
      pod.age++;
      const late = pod.spec.command.find((word) => world.lateFlags.has(word.split('=')[0] ?? ''));
      if (late && pod.answers > 0) [pod.etcd, pod.lastWords, pod.answers] = [undefined, `gave up over ${late}`, 0];
      if (pod.etcd?.removed) [pod.etcd, pod.lastWords] = [undefined, 'the member has been permanently removed'];
    }
    if (!kubelet) return;
    this.restorePod ??= runRestorePod(this.machine, kubelet.name);
    const minor = minorOf(kubelet.version);
    const wanted = new Map(this.manifests().flatMap(({ name, text }) => (name ? [[name, text] as const] : [])));
    kubelet.heard ||= world.storeAt(this.machine) !== undefined;
    for (const [name, pod] of kubelet.heard ? this.byName : []) {
      if (wanted.get(name) !== pod.text || pod.kubeletMinor !== minor) this.remove(pod);
    }
    for (const [name, text] of wanted) {
      const pod = this.byName.get(name) ?? new StaticPod(`${name}#${world.nextId()}`, kubelet.name, text, minor);
      this.byName.set(name, pod);
      if (pod.attempt < 0 || pod.lastWords !== undefined) this.start(pod);
    }
  }

  start(pod: StaticPod): void {
    const { machine } = this;
    const { name, command, image } = pod.spec;
    if (++pod.attempt === 0) machine.world.note(machine.name, 'start', name);
    machine.images.add(image);
    const missing = command
      .flatMap((word) => /^--[\w-]+=(\S+\.(?:crt|key|pub|conf|yaml))$/.exec(word)?.[1] ?? [])
      .find((path) => path.startsWith(KUBERNETES) && !machine.disk.file(path));
    pod.age = 0;
    pod.lastWords = missing ? `open ${missing}: no such file` : machine.world.faultOf(machine, name, command);
    pod.loaded = Object.fromEntries(READ_ONCE.map((flag) => [flag, machine.disk.text(pod.flag(flag) ?? '') ?? '']));
    const signers = certificatesIn(machine.disk.text(pod.flag('cluster-signing-cert-file') ?? '')).length;
    if (signers > 1) pod.lastWords = `error reading CA cert file: expected 1 certificate, found ${signers}`;
    if (name === 'etcd' && pod.lastWords === undefined) {
      const started = startEtcd(machine, pod);
      if (typeof started === 'string') pod.lastWords = started;
      else pod.etcd = started;
    }
    if (name === 'kube-apiserver' && pod.lastWords === undefined) {
      const path = pod.flag('encryption-provider-config');
      pod.encryption = path === undefined ? undefined : readEncryptionFile(machine.disk.text(path) ?? '');
      machine.world.invariants.apiServerStarted();
    }
    this.logs.set(`${pod.id}.${pod.attempt}`, [`Starting ${name}`, ...(pod.lastWords ? [pod.lastWords] : [])]);
  }

  /** Only ever the outcome of something that Slipway did. */
  remove(pod: StaticPod): void {
    if (pod.etcd) this.machine.world.invariants.memberStopping(this.machine, pod.etcd);
    this.byName.delete(pod.spec.name);
  }

  halt(): void {
    this.byName.clear();
    this.restorePod = undefined;
  }
}
