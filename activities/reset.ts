// Taking Kubernetes off a host.
import { externalEtcdPaths } from '../cluster/etcd.ts';
import { PREVIOUS } from '../cluster/paths.ts';
import * as paths from '../cluster/paths.ts';
import { refusal } from '../cluster/problem.ts';
import { ENDPOINT_FILES, ENDPOINT_FOLDER, ENDPOINT_UNITS } from '../render/endpoint.ts';
import { KUBELET_UNIT_FILES } from '../render/kubelet.ts';
import { NETWORK_FILES } from '../render/network.ts';
import { stampDropInPath } from '../render/stamp.ts';
import type { Attempt } from './attempt.ts';
import { HOOK_OWED } from './hook.ts';
import { MAINTENANCE } from './maintenance/records.ts';
import { clusterRecordIn, hostRecordIn } from './records.ts';
import { SNAPSHOTS } from './snapshot.ts';
import { RELEASES } from './stage.ts';

const UNITS = [paths.KUBELET_UNIT, paths.NETWORK_UNIT];

/**
 * Wipes a host only if its own record says that it is this cluster's. The records go last, so a wipe that was cut
 * short is recognised and finished. The fence stays, so a stale attempt cannot write to the wiped host, and so
 * does the audit trail.
 */
export async function reset(at: Attempt, cluster: { name: string; id?: string; keep?: string[] }): Promise<void> {
  const found = await at.host.read([paths.HOST_RECORD, paths.CLUSTER_RECORD]);
  const record = hostRecordIn(found);
  const owner = record?.cluster ?? clusterRecordIn(found);
  if (owner && (owner.name !== cluster.name || owner.id !== (cluster.id ?? owner.id))) {
    throw refusal(
      'OtherCluster',
      `The host belongs to another cluster, ${owner.name} (${owner.id}), so it was not wiped.`,
      'Skip it, and check its address in the file.',
    );
  }
  if (record) {
    const applied = clusterRecordIn(found)?.applied;
    await at.change.wipe({
      criSocket: record.criSocket,
      keep: [...(cluster.keep ?? []), ...(applied ? externalEtcdPaths(applied) : [])],
      units: [...ENDPOINT_UNITS, ...UNITS],
      routeProtocol: paths.ROUTE_PROTOCOL,
      files: [
        ...KUBELET_UNIT_FILES,
        ...NETWORK_FILES,
        ...ENDPOINT_FILES,
        ...UNITS.map(stampDropInPath),
        paths.KUBELET_BINARY,
        HOOK_OWED,
      ],
      folders: [
        paths.KUBELET_DIR,
        ...record.folders,
        paths.KUBERNETES,
        ENDPOINT_FOLDER,
        MAINTENANCE,
        PREVIOUS,
        RELEASES,
        SNAPSHOTS,
        paths.RUN,
      ],
    });
    at.did('wiped');
  }
  await at.change.remove([paths.CLUSTER_RECORD, paths.CLAIM, paths.HOST_RECORD]);
}
