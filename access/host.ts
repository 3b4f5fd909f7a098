// All that activities can do to a host. A failed read always rejects: absence is reported only when it was seen.
import type { Readable } from 'node:stream';
import type { EtcdAlarm, EtcdMember, EtcdStatus } from '../cluster/etcd.ts';
import type { Facts } from '../cluster/facts.ts';
import type { JsonObject } from '../cluster/json.ts';
import type { ContainerdSetup, HostBaseline } from '../cluster/preparation.ts';

export interface Host {
  /** The SSH host key's fingerprint, where there is one. */
  hostKey(): Promise<string | undefined>;
  facts(): Promise<Facts>;
  /** In one round trip. `wanted` names programs, or absolute paths, which may be shell patterns. */
  baseline(wanted: string[], modules: string[]): Promise<HostBaseline>;
  containerdSetup(): Promise<ContainerdSetup>;
  /** Small files, in one round trip, following links. Paths that do not exist are left out. */
  read(paths: string[]): Promise<Map<string, FileState>>;
  /** A file of any size. The stream fails if it is cut short. */
  download(path: string): Promise<Readable>;
  /** Hex SHA-256 by path. Paths that do not exist are left out. */
  digests(paths: string[]): Promise<Map<string, string>>;
  /** Names in a folder, sorted; empty if there is no such folder. */
  list(folder: string): Promise<string[]>;
  /** What can still be written on the disk that holds this path, or would hold it. */
  freeBytes(path: string): Promise<number>;
  service(unit: string): Promise<ServiceState>;
  /** The unit's last lines. */
  journal(unit: string, lines: number): Promise<string[]>;
  /** The routes of both families that carry this protocol number. */
  routes(protocol: number): Promise<Route[]>;
  /** Whether the builtin network's masquerading is in the packet filter of this IP family. */
  masquerades(family: 4 | 6): Promise<boolean>;
  /** The link address of a machine that has just been sent a packet, if it answers ARP or neighbour discovery. */
  neighbour(address: string): Promise<string | undefined>;
  /** What a TCP connection from the host meets. `closed` proves that the other end can be reached. */
  probe(address: string, port: number): Promise<'open' | 'closed' | 'unreachable'>;
  /** A GET from the host. Without `tls.ca` the server is not verified: for health endpoints only. */
  get(url: string, tls?: Partial<Credentials> & { anyName?: boolean }): Promise<{ status: number; body: string }>;
  runtime(criSocket: string): Runtime;
  /** `address` may be a client URL, for an external member on another port or without TLS. */
  etcd(address: string, credentials: Credentials): Etcd;
  kubernetes(address: string, port: number, credentials: Credentials): Kubernetes;
  /** As `Changes.swap`, but only in the audit trail's folder, and with no token. */
  swapTrail(file: FileToWrite, expected: string | undefined): Promise<boolean>;
  /** The only way to change anything else on the host. */
  fenced(token: FencingToken): Changes;
  close(): Promise<void>;
}

/** Ordered by epoch, then attempt. Both are whole numbers below 2^53. */
export interface FencingToken {
  epoch: number;
  attempt: number;
}

/**
 * Each call takes the host's lock, rejects if the host has seen a later token, records its own token and only then
 * acts. A later epoch rejects as `held`, a later attempt as `transient`; both are named `Fenced`.
 */
export interface Changes {
  /** Changes nothing but the recorded token. */
  assert(): Promise<void>;
  /** Each file is replaced atomically and durably, in order. No temporary file is ever visible to the kubelet. */
  write(files: FileToWrite[]): Promise<void>;
  /** Writes only if the file now has exactly the `expected` content (undefined: does not exist). */
  swap(file: FileToWrite, expected: string | undefined): Promise<boolean>;
  /** Streams a large file; it appears only if it arrives whole and, where one is given, with this SHA-256. */
  upload(file: { path: string; mode: number; sha256?: string }, content: Readable): Promise<void>;
  /** As `upload`, but what arrived before a break is kept beside the target, and the next call sends only the rest. */
  deliver(file: { path: string; mode: number }, content: Content): Promise<void>;
  /** Puts the programs at the top of a .tar.gz, or of the folder `within` it, into a folder. Each appears atomically. */
  unpack(archive: string, within: string, folder: string, needed: string[]): Promise<void>;
  /** Atomic, and safe while the target is a running program. */
  copy(from: string, to: string, mode: number): Promise<void>;
  /** Renames a file or folder; the target must not exist. */
  move(from: string, to: string): Promise<void>;
  link(path: string, target: string): Promise<void>;
  folder(path: string, mode: number): Promise<void>;
  /** Files, links and whole folders; never through a mount. What is not there is no error. */
  remove(paths: string[]): Promise<void>;
  /** `restart` enables the unit, and starts it from its present files. */
  service(unit: string, action: 'restart' | 'stop'): Promise<void>;
  /** Stops a unit, which the host starts again by itself after `seconds`, unless `service` is called for it first. */
  pause(unit: string, seconds: number): Promise<void>;
  /** Runs an operator's script. The lock is not held while it runs. */
  script(text: string, env: Record<string, string>, timeoutMs: number): Promise<{ code: number; output: string }>;
  /** Stops the units and all pods, then deletes these files and folders, the routes, and the packet rules of Kubernetes. */
  wipe(what: {
    criSocket?: string;
    folders: string[];
    files: string[];
    /** Folders that go last, in order, and only if nothing is left in them. */
    ifEmpty?: string[];
    /** Files and folders that stay, even inside a folder that is deleted. */
    keep?: string[];
    units: string[];
    routeProtocol: number;
  }): Promise<void>;
}

/** Bytes that can be read again, from any offset. */
export interface Content {
  sha256: string;
  size: number;
  open(offset?: number): Readable;
}

export interface FileState {
  content: string;
  /** Permission bits. */
  mode: number;
}

/** Owned by root. Missing parent folders are made with mode 0755. */
export interface FileToWrite extends FileState {
  path: string;
}

export interface ServiceState {
  exists: boolean;
  active: boolean;
  enabled: boolean;
  /** How often systemd has started it again by itself since it was last told to. */
  restarts: number;
}

export interface Route {
  to: string;
  via: string;
}

/** PEM. */
export interface Credentials {
  ca: string;
  cert: string;
  key: string;
}

/** The container runtime, through CRI. */
export interface Runtime {
  version(): Promise<{ name: string; version: string }>;
  /** What containerd says of its own settings. Other runtimes say nothing. */
  settings(): Promise<{ systemdCgroup?: boolean; pluginFolders: string[] }>;
  /** Every sandbox, ready or not, newest first. */
  pods(labels?: Record<string, string>): Promise<RuntimePod[]>;
  /** A container's last lines. */
  log(containerId: string, lines: number): Promise<string[]>;
  /** Starts an empty sandbox on the host's network, and removes it. Rejects if the runtime cannot run pods. */
  trySandbox(): Promise<void>;
  hasImage(image: string): Promise<boolean>;
  pull(image: string, login?: { username: string; password: string }): Promise<void>;
  /** Stops and removes a sandbox with its containers, which get `graceSeconds` to exit by themselves. */
  removePod(id: string, graceSeconds?: number): Promise<void>;
}

export interface RuntimePod {
  id: string;
  name: string;
  namespace: string;
  ready: boolean;
  annotations: Record<string, string>;
  /** Newest first. */
  containers: RuntimeContainer[];
}

export interface RuntimeContainer {
  id: string;
  name: string;
  state: 'created' | 'running' | 'exited' | 'unknown';
  /** Counts restarts from 0. */
  attempt: number;
  /** Milliseconds since 1970, by the host's clock. */
  createdAt: number;
}

/** One etcd member, dialled from the host. Every call has a deadline of a few seconds, unless it says otherwise. */
export interface Etcd {
  /** `patient` waits long enough for a member that is only slow. */
  status(patient?: boolean): Promise<EtcdStatus>;
  members(): Promise<EtcdMember[]>;
  /** The value of the first key that starts with `prefix`, as the quorum has it. */
  first(prefix: string): Promise<Buffer | undefined>;
  addLearner(peerUrl: string): Promise<void>;
  /** False while the learner has not caught up. */
  promote(id: string): Promise<boolean>;
  remove(id: string): Promise<void>;
  update(id: string, peerUrl: string): Promise<void>;
  /** Must be asked of the leader. */
  moveLeader(to: string): Promise<void>;
  /** Drops every revision but the present one. */
  compact(): Promise<void>;
  /** Gives this member's free pages back. It serves nothing meanwhile, which may take minutes. */
  defragment(): Promise<void>;
  disarm(alarm: EtcdAlarm): Promise<void>;
  /** The bytes that `etcdctl snapshot save` writes. The stream fails unless they match their trailing SHA-256. */
  snapshot(): Promise<Readable>;
}

export interface ObjectRef {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
}

export interface ApiObject extends JsonObject {
  apiVersion: string;
  kind: string;
  metadata: JsonObject & { name: string; namespace?: string };
}

/** The Kubernetes API as raw JSON, so that no field is ever dropped. */
export interface Kubernetes {
  get(ref: ObjectRef): Promise<ApiObject | undefined>;
  list(kind: Omit<ObjectRef, 'name'>, selector?: { labels?: string; fields?: string }): Promise<ApiObject[]>;
  /** Server-side apply, forced, as the manager `slipway`. */
  apply(object: ApiObject): Promise<void>;
  /** A JSON merge patch. With `metadata.resourceVersion` in it, a conflict rejects as transient. */
  patch(ref: ObjectRef, patch: JsonObject): Promise<void>;
  /** What is not there is no error. */
  delete(ref: ObjectRef): Promise<void>;
  /** A pod that is gone counts as evicted. */
  evict(pod: {
    namespace: string;
    name: string;
    uid: string;
  }): Promise<{ evicted: true } | { evicted: false; reason: string }>;
  /** Posts a review, such as a TokenReview, which stores nothing. Resolves to the status of the answer. */
  review(type: { apiVersion: string; kind: string }, spec: JsonObject): Promise<unknown>;
  /** Server-side apply, forced, as another manager. Gives the object as it is stored, or would be. */
  applyAs(manager: string, object: ApiObject, options?: { dryRun: boolean }): Promise<ApiObject>;
  /** Asks the server afresh. Undefined for a kind that it does not serve in this version. */
  scopeOf(kind: { apiVersion: string; kind: string }): Promise<'namespace' | 'cluster' | undefined>;
  /** The kinds that can be listed and deleted, each in one version: those of one API group, or all. */
  kinds(group?: string): Promise<{ apiVersion: string; kind: string; namespaced: boolean }[]>;
  /** As `patch`, of a subresource such as `approval`. */
  patchPart(ref: ObjectRef, part: string, patch: JsonObject): Promise<void>;
  /** A port on this machine's loopback that leads to the server. TLS runs from end to end, so it grants nothing. */
  forward(): Promise<{ port: number; close(): void }>;
  /** Runs a command in a pod that has one container. `ok` says that it exited with 0. */
  exec(pod: { namespace: string; name: string }, command: string[]): Promise<{ ok: boolean; output: string }>;
  /** Any path, such as /metrics, as text. */
  text(path: string): Promise<string>;
}
