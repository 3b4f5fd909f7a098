// A fake machine as a Host.
import { posix } from 'node:path';
import { Readable } from 'node:stream';
import type { Credentials, Host, Runtime } from '../../access/host.ts';
import { AUDIT, NETWORK_UNIT, PREVIOUS } from '../../cluster/paths.ts';
import { unitPath } from '../../render/systemd.ts';
import { apiClient } from './api.ts';
import { changesOn } from './changes.ts';
import { reconcile } from './controllers.ts';
import { etcdClient, transient } from './etcd.ts';
import { CA, type Machine, sha256 } from './machine.ts';
import { signedBy } from './trust.ts';

const DNS_SERVICE = '10.96.0.10';
const KUBELET_HEALTH_PORT = 10248;
const FORWARDING = {
  'net/ipv4/ip_forward': '1',
  'net/ipv6/conf/all/forwarding': '1',
  'net/ipv6/conf/default/forwarding': '1',
};

function runtimeOn(machine: Machine): Runtime {
  const { pods, images, world } = machine;
  return {
    version: async () => ({ name: 'containerd', version: '2.1.0' }),
    settings: async () => ({ pluginFolders: [] }),
    async pods(labels = {}) {
      const all = [...pods.byName.values()].map((pod) => pod.view()).concat(pods.restorePod ?? []);
      world.lookedAt(machine);
      return all.filter(({ name }) => name === (labels['io.kubernetes.pod.name'] ?? name));
    },
    log: async (id, lines) => pods.logs.get(id)?.slice(-lines) ?? [],
    trySandbox: async () => undefined,
    hasImage: async (image) => images.has(image),
    pull: async (image) => void images.add(image),
    async removePod(id, grace = 0) {
      pods.byName.forEach((pod) => pod.id === id && pods.graces.set(pod.spec.name, grace));
      if (pods.restorePod?.id === id) pods.restorePod = undefined;
      pods.byName.forEach((pod) => pod.id === id && pods.remove(pod));
    },
  };
}

/** It answers even while the machine is off: reaching it is the business of a Line. */
export function hostOf(machine: Machine): Host {
  const { world } = machine;

  /** Asks the machine at an address, and lets a moment pass there afterwards. */
  function dial<T>(address: string, ask: (target: Machine) => T | undefined): T {
    const target = address === '127.0.0.1' ? machine : world.behind(address);
    const answer = target && ask(target);
    queueMicrotask(() => world.lookedAt(target));
    if (answer === undefined) throw transient('Connection', `Nothing answers at ${address}.`);
    return answer;
  }

  const trusts = (clientCas: string | undefined, serving: string | undefined, { ca, cert }: Credentials) =>
    signedBy(cert, clientCas) && signedBy(serving, ca);
  const found = (paths: string[]) =>
    paths.map((path) => ({ path, ...machine.disk.file(path) })).filter(({ bytes }) => bytes);

  function answer(target: Machine, url: URL) {
    const port = Number(url.port);
    if (port === KUBELET_HEALTH_PORT) return target.answerHealth() ? { status: 200, body: 'ok' } : undefined;
    const name = [...target.pods.byName.values()].find((pod) => pod.spec.port === port)?.spec.name ?? '';
    const pod = target.pods.serving(name);
    if (!pod) return undefined;
    if (url.pathname === '/version') return { status: 200, body: JSON.stringify({ gitVersion: `v${pod.version}` }) };
    pod.answers++;
    const lacksEtcd = name === 'kube-apiserver' && !world.storeAt(target);
    return lacksEtcd ? { status: 500, body: '[-]etcd failed: reason withheld' } : { status: 200, body: 'ok' };
  }

  return {
    hostKey: async () => machine.hostKey,
    facts: async () => machine.facts(),
    // A fake host comes with its runtime, and with all that lies beneath it.
    baseline: async (wanted) => ({
      present: wanted.filter((path) => !path.startsWith(PREVIOUS) || machine.disk.file(path)),
      hasRuntime: true,
      modules: [],
      kernel: { release: '6.12.0', lacks: [] },
      overlay: true,
      sysctls: { now: FORWARDING, atBoot: FORWARDING },
      advertised: [],
      swap: { now: [], atBoot: [] },
      selinuxEnforcing: { now: false, atBoot: false },
      mayLowerOomScore: true,
    }),
    containerdSetup: async () => ({ version: '2.1.0', arguments: [], defaults: '', config: '', dropIns: [] }),
    read: async (paths) => new Map(found(paths).map(({ path, bytes, mode }) => [path, { content: `${bytes}`, mode }])),
    download: async (path) => Readable.from([machine.disk.existing(path).bytes]),
    digests: async (paths) => new Map(found(paths).map(({ path, bytes }) => [path, sha256(bytes)])),
    list: async (folder) => machine.disk.list(folder),
    freeBytes: async () => machine.freeBytes,
    async service(unit) {
      const { active = false, enabled = false } = machine.units.get(unit) ?? {};
      const restarts = machine.restarts.get(unit) ?? 0;
      return { exists: machine.disk.file(unitPath(unit)) !== undefined, active, enabled, restarts };
    },
    journal: async (_unit, lines) => machine.journal.slice(-lines),
    routes: async () => machine.routes,
    masquerades: async () => machine.units.get(NETWORK_UNIT)?.active ?? false,
    neighbour: async () => undefined,
    async probe(address, port) {
      if (machine.rejects.has(address)) return 'closed';
      if (address === '10.96.0.1') return 'open';
      if (address === DNS_SERVICE) {
        return world.store?.list('Pod', { labels: 'k8s-app=kube-dns' }).length ? 'open' : 'closed';
      }
      // As with the real ones, the load balancer accepts connections with no server behind it.
      if (world.endpoints.has(address)) return 'open';
      const target = world.behind(address);
      if (!target) return 'unreachable';
      return target.facts().ports.includes(port) ? 'open' : 'closed';
    },
    get: async (url) => dial(new URL(url).hostname, (target) => answer(target, new URL(url))),
    runtime: () => runtimeOn(machine),
    etcd: (address, credentials) =>
      etcdClient(() =>
        dial(address, (target) => {
          const pod = target.pods.serving('etcd');
          return pod &&
            trusts(pod.loaded['trusted-ca-file'], target.disk.text(pod.flag('cert-file') ?? ''), credentials)
            ? pod.etcd
            : undefined;
        }),
      ),
    kubernetes: (address, _port, credentials) =>
      apiClient(world, () => {
        const store = dial(address, (target) =>
          trusts(target.disk.text(CA), target.disk.text(CA.replace('ca.crt', 'apiserver.crt')), credentials)
            ? world.storeAt(target)
            : undefined,
        );
        if (world.controllersAreDue()) reconcile(world, store);
        return store;
      }),
    async swapTrail({ path, content, mode }, expected) {
      if (!posix.normalize(path).startsWith(`${AUDIT}/`)) throw new RangeError(`${path} is not in ${AUDIT}.`);
      if (machine.disk.text(path) !== expected) return false;
      machine.disk.write(path, content, mode);
      return true;
    },
    fenced: (token) => changesOn(machine, token),
    close: async () => undefined,
  };
}
