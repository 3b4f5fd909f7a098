// From a survey and a backup's record: which hosts a restore takes, and the record that it gives them, or why it may not.
import type { PlanBasis } from '../plan.ts';
import { type Problem, refusal } from '../problem.ts';
import { type ClusterRecord, type Member, withMembers } from '../records.ts';
import { isControlPlane } from '../site.ts';
import type { Cluster, Settings } from '../spec.ts';
import { identified, type HostObservation, type Survey } from '../survey.ts';
import { changedFixedSettings } from './lifecycle.ts';
import { hostProblems } from './ownership.ts';
import { duplicateIdentities, strayManifests } from './preflight.ts';

/** More writes than etcd sustains. */
const WRITES_PER_MS = 50;

/**
 * Clients notice a restore only if etcd's revision leaps beyond every one that they have seen. A fixed leap would not
 * do for a second restore of one backup, so the sum of all leaps follows the clock.
 */
export function etcdOffsetAt(now: number, backup: ClusterRecord): number {
  return Math.max(now * WRITES_PER_MS, (backup.etcdOffset ?? 0) + 1);
}

/**
 * The backup's settings, except those that say where things are now. A backup from the middle of an upgrade may hold
 * objects of the newer version, for which only the file has settings.
 */
export function settingsToRestore({ applied, started, upgrade }: ClusterRecord, file: Settings): Settings {
  if (upgrade) return { ...file, version: started, encryptSecrets: applied.encryptSecrets };
  const { timeouts, virtualIp, artifacts, registries, proxy, preparation } = file;
  const { source, checksums } = file.kubeletArtifact;
  const hasVersion = file.version === started || source.includes('{version}');
  return {
    ...applied,
    version: started,
    ...{ timeouts, virtualIp, artifacts, registries, proxy, preparation },
    kubeadm: { ...applied.kubeadm, controlPlaneEndpoint: file.kubeadm.controlPlaneEndpoint },
    kubeletArtifact: hasVersion
      ? { source, checksums: { ...applied.kubeletArtifact.checksums, ...checksums } }
      : applied.kubeletArtifact,
  };
}

export interface Restoration {
  hosts: PlanBasis['hosts'];
  members: Member[];
  /** Control-plane hosts, of the backup or of the cluster since, that the file does not list as such. */
  gone: Member[];
  /** The names of the backup's control-plane Nodes that no host takes over. */
  replaced: string[];
  errors: Problem[];
  warnings: Problem[];
}

function absence({ spec, seen, problems: [problem] }: HostObservation): Problem | undefined {
  if (seen && spec.hold === undefined) return undefined;
  const found = spec.hold === undefined ? (problem?.reason ?? 'It does not answer.') : 'It is held.';
  const mend = spec.hold === undefined ? (problem?.remedy ?? '') : 'Lift the hold.';
  if (!isControlPlane(spec)) {
    const remedy = `${mend} Then run \`slipway apply\`.`;
    return { name: 'WorkerLeftOut', host: spec.address, reason: `${found} The restore leaves it out.`, remedy };
  }
  return {
    name: 'ControlPlaneUnknown',
    host: spec.address,
    reason: `${found} A restore must stop every control-plane host in the file.`,
    remedy: `${mend} If the host is gone for good, take it out of the file.`,
  };
}

export function assessRestore(cluster: Cluster, survey: Survey, backup: ClusterRecord): Restoration {
  if (backup.name !== cluster.name) {
    const reason = `The backup is of the cluster ${backup.name}, but the file describes ${cluster.name}.`;
    throw refusal('OtherCluster', reason, 'Give the file that goes with the backup.');
  }
  if (backup.applied.kubeadm.etcd.external) {
    throw refusal(
      'ExternalEtcd',
      "The cluster's etcd is external, and Slipway never changes its members or its data.",
      'Stop every API server, unpack the backup with age and tar, and restore its snapshot on the members with `etcdutl snapshot restore --bump-revision 1000000000 --mark-compacted`. Then run `slipway apply`. docs/etcd.md has the steps.',
    );
  }
  const errors = changedFixedSettings(backup.applied, cluster.settings);
  const warnings: Problem[] = [];
  // What the surviving hosts know of keys and names is newer than the backup.
  const recorded = withMembers(backup.members, survey.record?.id === backup.id ? survey.record.members : []);

  const hosts = survey.hosts.flatMap((observed) => {
    const { spec, seen } = observed;
    const absent = absence(observed);
    if (absent) (isControlPlane(spec) ? errors : warnings).push(absent);
    if (absent || !seen) return [];
    const member = recorded.find(({ address }) => address === spec.address);
    // A host that holds nothing of the cluster may take any role and name. Only its key stays pinned.
    const former = member && !seen.record ? { ...member, role: spec.role, joined: false } : member;
    const problems = hostProblems(spec, seen, backup, former);
    errors.push(...problems, ...(seen.record && isControlPlane(spec) ? strayManifests(spec, seen.facts) : []));
    const wasWorker = backup.members.some(
      (each) => each.address === spec.address && !isControlPlane(each) && each.joined,
    );
    if (problems.length > 0 || !(isControlPlane(spec) || wasWorker || seen.record?.joined)) return [];
    const host = identified(spec, seen, former);
    return [isControlPlane(spec) ? { ...host, member: { ...host.member, joined: false } } : host];
  });

  const listed = new Set(cluster.hosts.filter(isControlPlane).map(({ address }) => address));
  const members = withMembers(
    recorded.filter((member) => !isControlPlane(member)),
    hosts.map(({ member }) => member),
  );
  errors.push(...duplicateIdentities(members));
  const names = new Set(members.map(({ name }) => name));
  return {
    hosts,
    members,
    gone: recorded.filter((member) => isControlPlane(member) && !listed.has(member.address)),
    replaced: backup.members.filter(isControlPlane).flatMap(({ name }) => (names.has(name) ? [] : [name])),
    errors,
    warnings,
  };
}
