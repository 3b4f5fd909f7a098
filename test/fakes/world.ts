// Fake hosts and the cluster on them, all in memory.
//
// No clock runs here. A machine moves on by one moment when it is looked at, and the rest of the world far more
// slowly. So code that does not wait for a restart goes on while that restart is still under way, on any computer.
import { reconcile } from './controllers.ts';
import type { EtcdCluster } from './etcd.ts';
import { Invariants } from './invariants.ts';
import { Machine } from './machine.ts';
import type { Store } from './store.ts';

/** The content of a file that its program exits over. */
export const BROKEN = 'broken';

/** A load balancer over every API server. */
export const ENDPOINT = '192.0.2.1';
const LOOKS_PER_WORLD_STEP = 40;
/** In a larger world, only the first machines and a few of the others move on unwatched at each step. */
const MOVING = 16;
const NODES_PER_REQUEST = 100;
const STEPS_TO_SETTLE = 6;

export interface WorldEvent {
  host: string;
  did: 'start' | 'cordon' | 'uncordon' | 'script' | 'wipe' | 'crash';
  /** The program that started, or the script's text. */
  what?: string;
}

export class World {
  /** By address. */
  readonly machines = new Map<string, Machine>();
  readonly etcdClusters: EtcdCluster[] = [];
  /** Those that a restore has made the data of. Each joins `etcdClusters` when its member starts. */
  readonly unpacked: EtcdCluster[] = [];
  readonly invariants = new Invariants(this);
  /** Any program exits when it is given one of these flags. */
  /** What a failing script says besides. */
  scriptOutput = '';
  readonly unknownFlags = new Set<string>();
  /** By program: a file of the user's that it reads as it starts. */
  readonly parsedFiles = new Map<string, string>();
  /** A kubelet with one of these flags exits after its first answer, and a static pod once it has been seen healthy. */
  readonly lateFlags = new Set<string>();
  /** The addresses at which the load balancer answers. */
  readonly endpoints = new Set([ENDPOINT]);
  /** A Node whose kubelet has gone goes on saying Ready, as it does for most of a minute. */
  staleReady = false;
  /** Why no pod is admitted, as when a webhook is dead. */
  podRefusal?: string;
  /** Pods with one of these images, or whose ConfigMap holds one of these words, keep exiting. */
  readonly crashingPods = new Set<string>();
  /** These scripts exit with 1, and all others with 0. */
  readonly failingScripts = new Set<string>();
  /** By lease. */
  readonly renewals = new Map<string, number>();
  events: WorldEvent[] = [];
  metrics = '';
  /** That of every pod. */
  podLog = '';
  ids = 0;
  looks = 0;
  requests = 0;

  add(hostname: string, address = `192.0.2.${11 + this.machines.size}`): Machine {
    const machine = new Machine(this, address, hostname);
    this.machines.set(address, machine);
    return machine;
  }

  machine(name: string): Machine {
    const machine = [...this.machines.values()].find((each) => each.name === name);
    if (!machine) throw new Error(`There is no machine ${name}.`);
    return machine;
  }

  get etcd(): EtcdCluster | undefined {
    return this.etcdClusters.at(-1);
  }

  get store(): Store | undefined {
    return this.etcd?.store;
  }

  get violations(): string[] {
    return this.invariants.violations;
  }

  /** `HOST PROGRAM` for each start since `events` was last emptied. */
  get restarts(): string[] {
    return this.events.filter(({ did }) => did === 'start').map(({ host, what }) => `${host} ${what}`);
  }

  /** The nodes that were cordoned, in order. */
  get drains(): string[] {
    return this.events.filter(({ did }) => did === 'cordon').map(({ host }) => host);
  }

  note(host: string, did: WorldEvent['did'], what?: string): void {
    this.events.push({ host, did, what });
  }

  nextId(): string {
    return String(++this.ids);
  }

  faultOf(machine: Machine, program: string, command: string[]): string | undefined {
    const unknown = command.map((word) => word.split('=')[0] ?? '').find((flag) => this.unknownFlags.has(flag));
    if (unknown) return `Error: unknown flag: ${unknown}`;
    const [, unreadable] =
      [...this.parsedFiles].find(([user, path]) => user === program && machine.disk.text(path) === BROKEN) ?? [];
    return unreadable ? `Error: cannot parse ${unreadable}` : machine.broken.get(program);
  }

  kubeletOf(nodeName: string): Machine | undefined {
    return [...this.machines.values()].find(({ kubelet }) => kubelet?.trusted && kubelet.name === nodeName);
  }

  /** What this machine's API server serves, if it is ready. */
  storeAt({ pods }: Machine): Store | undefined {
    const cluster = pods.serving('kube-apiserver') && pods.serving('etcd')?.etcd?.cluster;
    return cluster?.leader() ? cluster.store : undefined;
  }

  /** The machine that answers at this address. */
  behind(address: string): Machine | undefined {
    if (!this.endpoints.has(address)) return [this.machines.get(address)].find((machine) => machine?.up);
    for (const machine of this.machines.values()) if (machine.up && this.storeAt(machine)) return machine;
    return undefined;
  }

  lookedAt(machine: Machine | undefined): void {
    if (++this.looks % LOOKS_PER_WORLD_STEP !== 0) return machine?.step();
    const others = [...this.machines.values()];
    const first = others.splice(0, MOVING);
    const from = ((this.looks / LOOKS_PER_WORLD_STEP) % Math.ceil(others.length / MOVING)) * MOVING;
    for (const each of [...first, ...others.slice(from, from + MOVING)]) each.step();
  }

  /** A pass of the controllers looks at every node. In a large world they make fewer, so that a request costs the same. */
  controllersAreDue(): boolean {
    return ++this.requests % Math.ceil(this.machines.size / NODES_PER_REQUEST) === 0;
  }

  /** Lets everything finish that is under way. */
  settle(): void {
    for (let step = 0; step < STEPS_TO_SETTLE; step++) for (const machine of this.machines.values()) machine.step();
    if (this.store && this.behind(ENDPOINT)) reconcile(this, this.store);
  }

  /** An independent world in the same state, with no events yet. */
  clone(): World {
    return Object.assign(copy(this, new Map()), { events: [] });
  }
}

/** Like structuredClone, but objects keep their class. That is why the fakes have no private fields. */
function copy<T>(value: T, copies: Map<unknown, unknown>): T {
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return value;
  if (value instanceof Set) return new Set(value) as T;
  if (Array.isArray(value)) return value.map((item) => copy(item, copies)) as T;
  if (value instanceof Map) return new Map(copy([...value], copies)) as T;
  if (!copies.has(value)) {
    const twin = Object.create(Object.getPrototypeOf(value));
    copies.set(value, twin);
    for (const [key, field] of Object.entries(value)) twin[key] = copy(field, copies);
  }
  return copies.get(value) as T;
}
