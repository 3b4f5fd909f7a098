// What of a request stays the same on another machine, and what that machine must have of its own.
import { openProgram } from '../access/artifacts/programs.ts';
import { portableAddon } from '../cluster/addons.ts';
import type { Plan } from '../cluster/plan.ts';
import type { Needs } from '../cluster/probe.ts';
import { Failure } from '../cluster/problem.ts';
import type { Cluster } from '../cluster/spec.ts';
import { isLocal, withoutPaths } from '../cluster/supply.ts';
import type { Draft } from './draft.ts';

/** Without the logins and local paths, which a long-lived worker takes from its own copy of the file. */
export function portable({ settings, hosts, backups, schedules, notify, ...rest }: Cluster): object {
  return {
    ...rest,
    addons: rest.addons?.map(portableAddon),
    settings: withoutPaths(settings),
    hosts: hosts.map((host) => ({ ...host, ssh: { hostKey: host.ssh.hostKey } })),
  };
}

export const changesAddons = (plan?: Plan) => plan?.changes.some(({ phase }) => phase === 'addon/custom') ?? false;

export async function needsOf({ params: { cluster, basis }, plan }: Draft, cache: string): Promise<Needs> {
  const { settings } = cluster;
  const local = settings.artifacts?.bundle !== undefined || isLocal(settings.kubeletArtifact);
  const kubelets: Needs['kubelets'] = [];
  for (const version of local && plan ? new Set([...plan.upgrades, settings.version]) : []) {
    for (const arch of new Set(basis.hosts.map(({ node }) => node.arch))) {
      try {
        const { sha256 } = await openProgram({ ...settings, version }, 'kubelet', arch, cache);
        kubelets.push({ version, arch, sha256 });
      } catch (error) {
        // The plan was made without this one.
        if (!(error instanceof Failure)) throw error;
      }
    }
  }
  const addons = changesAddons(plan) ? (cluster.addons ?? []) : [];
  return { format: 1, hosts: cluster.hosts.map(({ address }) => address), kubelets, addons };
}
