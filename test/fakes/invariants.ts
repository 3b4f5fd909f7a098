// What Slipway must never bring about. The world calls these as things happen; faults that a test injects do not count.
import type { ApiObject } from '../../access/host.ts';
import { nodeRef } from '../../access/kubernetes/objects.ts';
import { certificatesIn } from '../../cluster/rotation.ts';
import { minorOf } from '../../cluster/versions.ts';
import type { EtcdCluster, EtcdProcess } from './etcd.ts';
import { CA, type Machine } from './machine.ts';
import type { Store } from './store.ts';
import type { World } from './world.ts';

/** The first machines, which in a fleet include the control plane. */
const COMPARED = 16;

export class Invariants {
  readonly violations: string[] = [];
  readonly world: World;

  constructor(world: World) {
    this.world = world;
  }

  memberStopping(machine: Machine, { cluster, id }: EtcdProcess): void {
    if (!cluster.voters.some((voter) => voter.id === id) || !cluster.isUp({ id }) || !cluster.leader()) return;
    const down = cluster.voters.filter((voter) => !cluster.isUp(voter)).map(({ name }) => name);
    if (down.length > 0) this.violations.push(`Two voters down: ${machine.name} was stopped beside ${down.join()}.`);
  }

  memberRemoved(cluster: EtcdCluster): void {
    if (!cluster.leader()) this.violations.push('Quorum lost: a member was removed that it needed.');
  }

  founding(machine: Machine): void {
    const holder = this.others(machine).find(({ disk }) => disk.list('/var/lib/etcd/member').length > 0);
    if (holder) this.violations.push(`A second etcd cluster: ${machine.name} founded one beside ${holder.name}'s.`);
  }

  writing(machine: Machine, path: string, content: string): void {
    const shares = (pem = content) => certificatesIn(pem).some((each) => content.includes(each));
    const other =
      path === CA &&
      this.others(machine)
        .slice(0, COMPARED)
        .find(({ disk }) => !shares(disk.text(CA)));
    if (other) this.violations.push(`A second CA: that of ${machine.name} is not that of ${other.name}.`);
  }

  kubeletStarted(machine: Machine, version: string, name: string): void {
    for (const { pods, name: host } of this.world.machines.values()) {
      const server = pods.byName.get('kube-apiserver')?.version;
      if (server && minorOf(server) < minorOf(version)) {
        this.violations.push(`Skew: kubelet ${version} on ${machine.name}, API server ${server} on ${host}.`);
      }
    }
    const node = this.world.store?.get(nodeRef(name));
    const before = node?.status?.nodeInfo?.kubeletVersion;
    if (!before || minorOf(before) === minorOf(version) || node.status.nodeInfo.bootID !== machine.bootId) return;
    const pods = this.world.store?.list('Pod', { fields: `spec.nodeName=${name}` }) ?? [];
    if (!node.spec?.unschedulable || pods.some(({ metadata }) => metadata.ownerReferences?.[0]?.kind !== 'DaemonSet')) {
      this.violations.push(`Undrained: the kubelet on ${name} went from ${before} to ${version}.`);
    }
  }

  apiServerStarted(): void {
    const servers = [...this.world.machines.values()].flatMap(({ pods }) => pods.byName.get('kube-apiserver') ?? []);
    for (const writer of servers.filter(({ encryption }) => encryption?.writes)) {
      const reads = ({ encryption }) => [encryption?.key.secret, encryption?.other?.secret];
      const blind = servers.find((server) => !reads(server).includes(writer.encryption?.key.secret));
      if (blind) this.violations.push(`Unreadable Secrets: ${blind.nodeName} lacks the key of ${writer.nodeName}.`);
    }
  }

  podsDying(store: Store, pods: ApiObject[]): void {
    for (const pod of pods.filter((each) => store.objection(each))) {
      this.violations.push(`A budget overridden: ${pod.metadata.name} was not evicted.`);
    }
  }

  others(machine: Machine): Machine[] {
    return [...this.world.machines.values()].filter((other) => other !== machine);
  }
}
