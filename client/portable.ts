// What of a request stays the same on another machine, and what that machine must have of its own.
import { isLocal, openArtifact } from '../access/artifact.ts';
import type { ApplyRequest } from '../cluster/inputs.ts';
import type { Needs } from '../cluster/probe.ts';
import { Failure } from '../cluster/problem.ts';
import type { Cluster } from '../cluster/spec.ts';

/** Without the logins and local paths, which a long-lived worker takes from its own copy of the file. */
export function portable({ settings, hosts, ...rest }: Cluster): object {
  const artifact = settings.kubeletArtifact;
  return {
    ...rest,
    settings: { ...settings, kubeletArtifact: isLocal(artifact) ? artifact.checksums : artifact },
    hosts: hosts.map((host) => ({ ...host, ssh: { hostKey: host.ssh.hostKey } })),
  };
}

export async function needsOf(
  { cluster, basis, upgrades }: Omit<ApplyRequest, 'backoffMs' | 'audit'>,
  cache: string,
): Promise<Needs> {
  const artifact = cluster.settings.kubeletArtifact;
  const kubelets: Needs['kubelets'] = [];
  for (const version of isLocal(artifact) ? new Set([...upgrades, cluster.settings.version]) : []) {
    for (const arch of new Set(basis.hosts.map(({ node }) => node.arch))) {
      try {
        kubelets.push({ version, arch, sha256: (await openArtifact(artifact, version, arch, cache)).sha256 });
      } catch (error) {
        // The plan was made without this one.
        if (!(error instanceof Failure)) throw error;
      }
    }
  }
  return { format: 1, hosts: cluster.hosts.map(({ address }) => address), kubelets };
}
