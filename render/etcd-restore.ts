// The pod that turns a snapshot into an etcd member's data. Hosts have no etcd tools, so it uses the cluster's image.
import type { JsonObject } from '../cluster/json.ts';
import { MANIFESTS } from '../cluster/paths.ts';
import type { Node, Settings } from '../cluster/spec.ts';
import { atLeast, etcdVersionOf, restoreImageOf } from '../cluster/versions.ts';
import { peerUrl } from './etcd.ts';
import { SYSTEM_NAMESPACE } from './output.ts';

export const RESTORE_POD = 'etcd-restore';
export const RESTORE_MANIFEST = `${MANIFESTS}/${RESTORE_POD}.yaml`;
/** The kubelet starts this container only if the restore ahead of it has exited with 0. */
export const RESTORED = 'restored';
export const RESTORE_TOKEN = 'slipway.io/restore';

/** Within etcd's own folder, so that the result moves into place by one rename. */
export function restorePaths({ kubeadm }: Settings) {
  const folder = `${kubeadm.etcd.local.dataDir}/restore`;
  return { folder, snapshot: `${folder}/snapshot.db`, data: `${folder}/data` };
}

/** A `token` of its own gives the cluster a new id, so that it turns away any member of the former one. */
export function restorePod(
  settings: Settings,
  node: Node,
  { token, bump }: { token: string; bump: number },
): JsonObject {
  const { folder, snapshot, data } = restorePaths(settings);
  // Not every image of 3.5 has etcdutl, and from 3.6 etcdctl cannot restore. Both take the same flags.
  const program = atLeast(etcdVersionOf(settings), '3.6') ? 'etcdutl' : 'etcdctl';
  const container = { image: restoreImageOf(settings), imagePullPolicy: 'IfNotPresent' };
  const command = [
    ...[program, 'snapshot', 'restore', snapshot],
    `--data-dir=${data}`,
    `--name=${node.name}`,
    `--initial-advertise-peer-urls=${peerUrl(node.address)}`,
    `--initial-cluster=${node.name}=${peerUrl(node.address)}`,
    `--initial-cluster-token=${token}`,
    `--bump-revision=${bump}`,
    '--mark-compacted',
  ];
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: RESTORE_POD, namespace: SYSTEM_NAMESPACE, annotations: { [RESTORE_TOKEN]: token } },
    spec: {
      initContainers: [{ ...container, name: 'restore', command, volumeMounts: [{ name: 'work', mountPath: folder }] }],
      containers: [{ ...container, name: RESTORED, command: [program, 'version'] }],
      restartPolicy: 'Never',
      hostNetwork: true,
      priority: 2000001000,
      priorityClassName: 'system-node-critical',
      securityContext: { seccompProfile: { type: 'RuntimeDefault' } },
      volumes: [{ name: 'work', hostPath: { path: folder, type: 'Directory' } }],
    },
  };
}
