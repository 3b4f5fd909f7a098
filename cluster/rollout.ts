// The groups in which hosts change, for the workflows that roll them and the plan that shows it.
import type { Canary } from './records.ts';
import type { Cluster, HostSpec, Rollout } from './spec.ts';

export interface Group {
  title: string;
  hosts: HostSpec[];
  rollout: Rollout;
  /** The size of the whole pool, of which a percentage is taken. */
  size: number;
}

export function slotsOf({ rollout: { maxUnavailable }, size }: Group): number {
  return typeof maxUnavailable === 'number'
    ? maxUnavailable
    : Math.max(1, Math.floor((size * parseFloat(maxUnavailable)) / 100));
}

/** The control plane changes one host at a time, and stops at the first that parks. */
export function controlPlaneGroup(cluster: Cluster, hosts: HostSpec[], canary: number): Group {
  return {
    title: 'the control plane',
    hosts,
    size: hosts.length,
    rollout: { ...cluster.rollout, maxUnavailable: 1, maxFailures: 0, canary },
  };
}

/** Workers without a pool come first, then the pools in their order. */
export function workerGroups(cluster: Cluster, hosts: HostSpec[]): Group[] {
  return [{ name: undefined, rollout: cluster.rollout }, ...cluster.pools].map(({ name, rollout }) => {
    const belongs = ({ role, pool }: HostSpec) => role === 'worker' && pool === name;
    return {
      title: name ? `pool ${name}` : 'the workers',
      hosts: hosts.filter(belongs),
      rollout,
      size: cluster.hosts.filter(belongs).length,
    };
  });
}

/** Undefined where no approval is needed. `due` has those of the canary's hosts that still have their turn to come. */
export function canaryAmong(hosts: HostSpec[], size: number, owed: Canary | undefined) {
  const addresses = owed?.hosts ?? hosts.slice(0, size).map(({ address }) => address);
  const due = hosts.filter(({ address }) => addresses.includes(address));
  return addresses.length === 0 || due.length === hosts.length ? undefined : { addresses, due };
}
