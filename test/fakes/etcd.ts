// An etcd cluster: membership, quorum and leadership. A member's identity lives on its disk, and the data with the cluster.
import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import type { Etcd } from '../../access/host.ts';
import type { EtcdMember } from '../../cluster/etcd.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Machine } from './machine.ts';
import type { StaticPod } from './static-pods.ts';
import { Store } from './store.ts';
import type { World } from './world.ts';

export const transient = (name: string, reason: string) =>
  new Failure('transient', { name, reason, remedy: 'Check that it is running, then retry.' });

/** With the roles that an API server makes at its first start. */
function bootstrapped(): Store {
  const store = new Store();
  for (const name of ['cluster-admin', 'view'])
    store.apply({ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name } });
  return store;
}

export class EtcdCluster {
  readonly store = bootstrapped();
  readonly world: World;
  readonly id: string;
  members: EtcdMember[] = [];
  elected?: string;
  /** NOSPACE: its members vote and read, and take no write. */
  full = false;
  /** A read takes longer than all but a patient caller waits. */
  slow = false;
  usedBytes = 2 ** 20;
  /** What compaction would free. */
  historyBytes = 0;
  /** By member: free pages, which only defragmenting gives back. */
  readonly freeBytes = new Map<string, number>();

  constructor(world: World) {
    this.world = world;
    this.id = world.nextId();
  }

  get voters(): EtcdMember[] {
    return this.members.filter(({ learner }) => !learner);
  }

  isUp({ id }: { id: string }): boolean {
    return [...this.world.machines.values()].some(({ pods }) => {
      return pods.byName.get('etcd')?.etcd?.id === id && pods.serving('etcd');
    });
  }

  /** Absent without a quorum. */
  leader(): string | undefined {
    const up = this.voters.filter((voter) => this.isUp(voter)).map(({ id }) => id);
    if (up.length * 2 <= this.voters.length) return undefined;
    return (this.elected = up.find((id) => id === this.elected) ?? up[0]);
  }

  add(peerUrl: string, learner: boolean): EtcdMember {
    const member = { id: this.world.nextId(), name: '', peerUrls: [peerUrl], learner };
    this.members.push(member);
    return member;
  }
}

export class EtcdProcess {
  readonly cluster: EtcdCluster;
  readonly id: string;
  readonly version: string;

  constructor(cluster: EtcdCluster, id: string, version: string) {
    [this.cluster, this.id, this.version] = [cluster, id, version];
  }

  get removed(): boolean {
    return !this.cluster.members.some(({ id }) => id === this.id);
  }
}

/** The process, or the words with which it exits. With no data and no `existing`, it founds a cluster. */
export function startEtcd(machine: Machine, pod: StaticPod): EtcdProcess | string {
  const { world, disk } = machine;
  const wal = `${pod.flag('data-dir')}/member/wal/0.wal`;
  if (!pod.flag('initial-advertise-peer-urls')?.includes(`//${machine.address}:`))
    return 'bind: cannot assign requested address';
  if (!disk.file(wal)) {
    const url = pod.flag('initial-advertise-peer-urls') ?? '';
    const peers = (pod.flag('initial-cluster') ?? '').split(',').map((entry) => entry.split('=')[1] ?? '');
    const cluster = pod.flag('initial-cluster-state') === 'existing' ? clusterAt(world, peers) : found(machine, peers);
    if (!cluster) return 'cannot fetch cluster info from peer urls';
    const member = cluster.members.find(({ peerUrls }) => peerUrls.includes(url));
    if (!member || peers.length !== cluster.members.length) return 'error validating peerURLs: member count is unequal';
    if (member.name !== '') return `member ${member.id} has already been bootstrapped`;
    member.name = pod.flag('name') ?? '';
    disk.write(wal, `${cluster.id} ${member.id}`, 0o600);
  }
  const [clusterId, id = ''] = disk.text(wal)?.split(' ') ?? [];
  const cluster = [...world.etcdClusters, ...world.unpacked].find((each) => each.id === clusterId);
  if (cluster && !world.etcdClusters.includes(cluster)) world.etcdClusters.push(cluster);
  const process = cluster && new EtcdProcess(cluster, id, pod.version);
  return !process || process.removed ? 'the member has been permanently removed from the cluster' : process;
}

function clusterAt(world: World, peers: string[]): EtcdCluster | undefined {
  const running = peers.map((url) => world.machines.get(new URL(url).hostname)?.pods.serving('etcd')?.etcd);
  return running.find(Boolean)?.cluster;
}

function found(machine: Machine, peers: string[]): EtcdCluster {
  const cluster = new EtcdCluster(machine.world);
  for (const url of peers) cluster.add(url, false);
  machine.world.invariants.founding(machine);
  machine.world.etcdClusters.push(cluster);
  return cluster;
}

/** `reach` gives the process, or throws as a failed connection does. */
export function etcdClient(reach: () => EtcdProcess): Etcd {
  const refusal = (words: string) => transient('Etcd', `etcdserver: ${words}`);

  function voter(): EtcdProcess {
    const process = reach();
    if (!process.cluster.voters.some(({ id }) => id === process.id)) throw refusal('rpc not supported for learner');
    return process;
  }

  function quorate(): EtcdCluster {
    const { cluster } = voter();
    if (!cluster.leader()) throw refusal('no leader');
    return cluster;
  }

  return {
    async status(patient = false) {
      const { cluster, id, version } = reach();
      const leader = cluster.leader();
      const errors = leader ? [] : ['etcdserver: no leader'];
      const usedBytes = cluster.usedBytes + cluster.historyBytes;
      const sizes = { usedBytes, dbBytes: usedBytes + (cluster.freeBytes.get(id) ?? 0) };
      const alarms = cluster.full ? ['NOSPACE'] : [];
      return {
        id,
        clusterId: cluster.id,
        ...(leader && { leader }),
        version,
        ...sizes,
        healthy: !!leader && (patient || !cluster.slow),
        ...(cluster.slow && patient && { slow: true }),
        alarms,
        errors,
      };
    },
    async compact() {
      const cluster = quorate();
      for (const { id } of cluster.members)
        cluster.freeBytes.set(id, (cluster.freeBytes.get(id) ?? 0) + cluster.historyBytes);
      cluster.historyBytes = 0;
    },
    async defragment() {
      const { cluster, id } = reach();
      cluster.freeBytes.delete(id);
    },
    disarm: async () => void (quorate().full = false),
    members: async () => structuredClone(voter().cluster.members),
    first: () => Promise.reject(new Error('Only an external etcd is asked for keys, and the fakes have none.')),
    async addLearner(peerUrl) {
      const cluster = quorate();
      const present = cluster.members.find(({ peerUrls }) => peerUrls.includes(peerUrl));
      if (present?.learner) return;
      if (present) throw refusal('Peer URLs already exists');
      if (cluster.members.some(({ learner }) => learner)) throw refusal('too many learner members in cluster');
      cluster.add(peerUrl, true);
    },
    async promote(id) {
      const cluster = quorate();
      const member = cluster.members.find((each) => each.id === id);
      if (!member) throw refusal('member not found');
      if (member.learner && !cluster.isUp(member)) return false;
      member.learner = false;
      return true;
    },
    // Real etcd would turn down a removal that costs the quorum. This one obeys, so that asking for it is seen.
    async remove(id) {
      const cluster = quorate();
      cluster.members = cluster.members.filter((member) => member.id !== id);
      cluster.world.invariants.memberRemoved(cluster);
    },
    async update(id, peerUrl) {
      const member = quorate().members.find((each) => each.id === id);
      if (!member) throw refusal('member not found');
      member.peerUrls = [peerUrl];
    },
    async moveLeader(to) {
      const { cluster, id } = voter();
      if (cluster.leader() !== id) throw refusal('not leader');
      if (!cluster.voters.some((member) => member.id === to)) throw refusal('bad leader transferee');
      cluster.elected = to;
    },
    async snapshot() {
      const data = Buffer.from(JSON.stringify([voter().cluster.full, ...voter().cluster.store.objects]));
      return Readable.from([data, createHash('sha256').update(data).digest()]);
    },
  };
}
