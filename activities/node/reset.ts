// Taking Kubernetes off a host. Only what Slipway, kubeadm or the kubelet wrote is deleted.
import { basename, dirname } from 'node:path/posix';
import { encryptionPath } from '../../cluster/encryption.ts';
import { externalEtcdPaths } from '../../cluster/etcd.ts';
import * as paths from '../../cluster/paths.ts';
import { PREPARED_RECORD } from '../../cluster/preparation.ts';
import { refusal } from '../../cluster/problem.ts';
import type { HostRecord } from '../../cluster/records.ts';
import { CONTAINERD_FILES, CONTAINERD_UNIT, withoutLogins } from '../../render/containerd.ts';
import { ENDPOINT_FILES, ENDPOINT_FOLDER, ENDPOINT_UNITS } from '../../render/endpoint.ts';
import { KUBELET_SETTINGS } from '../../render/kubelet.ts';
import { NETWORK_FILES } from '../../render/network.ts';
import { ownFiles } from '../../render/own-files.ts';
import { readEncryptionFile } from '../../render/pki/encryption.ts';
import { stampDropInPath } from '../../render/stamp.ts';
import { KUBELET_UNIT_FILES } from '../../render/systemd.ts';
import { SNAPSHOTS } from '../etcd/snapshot.ts';
import { MAINTENANCE } from '../maintenance/records.ts';
import { recordIn } from '../prepare/record.ts';
import { writtenFiles } from '../resources/managed-files.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { clusterRecordIn, hostRecordIn } from '../state/records.ts';
import { HOOK_OWED } from './hook.ts';
import { retireHostWorker } from './host-worker.ts';
import { RELEASES } from './stage.ts';

const UNITS = [paths.KUBELET_UNIT, paths.NETWORK_UNIT];
/** Where `kubeadm upgrade` leaves copies of manifests and of etcd's data. */
const KUBEADM_BACKUPS = `${paths.KUBERNETES}/tmp`;
const POD_LOGS = ['/var/log/pods', '/var/log/containers'];

async function entriesOf(at: Attempt, folder: string, named = /./): Promise<string[]> {
  return (await at.host.list(folder)).filter((name) => named.test(name)).map((name) => `${folder}/${name}`);
}

/** The key to Secrets, and the keys that restores have set aside. */
async function ownKeys(at: Attempt, certificatesDir: string): Promise<string[]> {
  const path = encryptionPath({ kubeadm: { certificatesDir } });
  const entries = (await Promise.all(['', '/etcd'].map((part) => entriesOf(at, certificatesDir + part)))).flat();
  const once = (each: string) => each.replace(/\.former-\d+$/, '');
  const found = await at.host.read(entries.filter((each) => once(each) === path));
  return [
    ...entries.filter((each) => once(each) !== each && ownFiles(certificatesDir).includes(once(each))),
    ...[...found].flatMap(([each, { content }]) => (readEncryptionFile(content) ? [each] : [])),
  ];
}

/** Gives what it has left in the folders of Kubernetes. */
async function wipe(at: Attempt, { criSocket, folders }: HostRecord, spared: string[]): Promise<string[]> {
  const [certificatesDir = `${paths.KUBERNETES}/pki`, dataDir] = folders;
  const shared = [`${certificatesDir}/etcd`, certificatesDir, paths.MANIFESTS, paths.KUBERNETES, ...folders.slice(1)];
  const [written, keys, data, settings] = await Promise.all([
    writtenFiles(at).then(Object.keys),
    ownKeys(at, certificatesDir),
    dataDir ? entriesOf(at, dataDir, /^(member|restore|former-member-\d+)$/) : [],
    entriesOf(at, paths.KUBELET_DIR, /^seccomp$|\.(json|ya?ml|conf)$/),
  ]);
  const usersSettings = settings.filter((path) => ![...Object.values(KUBELET_SETTINGS), ...written].includes(path));
  await at.change.wipe({
    criSocket,
    keep: [...spared, ...usersSettings],
    units: [...ENDPOINT_UNITS, ...UNITS],
    routeProtocol: paths.ROUTE_PROTOCOL,
    files: [
      ...KUBELET_UNIT_FILES,
      ...NETWORK_FILES,
      ...ENDPOINT_FILES,
      ...UNITS.map(stampDropInPath),
      paths.KUBELET_BINARY,
      HOOK_OWED,
      ...ownFiles(certificatesDir),
      ...keys,
      ...written,
    ],
    folders: [
      paths.KUBELET_DIR,
      ...data,
      KUBEADM_BACKUPS,
      ...POD_LOGS,
      paths.LOGS,
      ENDPOINT_FOLDER,
      MAINTENANCE,
      paths.PREVIOUS,
      paths.FILE_INBOX,
      RELEASES,
      SNAPSHOTS,
      paths.RUN,
    ],
    ifEmpty: [
      ...new Set(written.map(dirname).filter((folder) => paths.isWithin(dirname(folder), paths.KUBERNETES))),
      ...shared,
    ],
  });
  const left = (await Promise.all(shared.map((folder) => entriesOf(at, folder)))).flat();
  const isUsers = (path: string) => ![...shared, ...data].includes(path) && basename(path) !== 'lost+found';
  return [...new Set([...left.filter(isUsers), ...usersSettings])].sort();
}

/** The runtime stays, but not the cluster's passwords in it. */
async function forgetLogins(at: Attempt): Promise<void> {
  if (!recordIn({ record: await readFile(at, PREPARED_RECORD) }).runtime) return;
  const changed = [...(await at.host.read(CONTAINERD_FILES))].flatMap(([path, { content, mode }]) => {
    const without = withoutLogins(path, content);
    return without === content ? [] : [{ path, content: without, mode }];
  });
  if (changed.length === 0) return;
  await at.change.write(changed);
  await at.change.service(CONTAINERD_UNIT, 'restart');
}

/**
 * Wipes a host only if its own record says that it is this cluster's. The records go last, so a wipe that was cut
 * short is recognised and finished. The fence stays, so a stale attempt cannot write to the wiped host, and so
 * does the audit trail. Gives the user's own files that stay.
 */
export async function reset(at: Attempt, cluster: { name: string; id?: string; keep?: string[] }): Promise<string[]> {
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
  let left: string[] = [];
  if (record) {
    const applied = clusterRecordIn(found)?.applied;
    left = await wipe(at, record, [...(cluster.keep ?? []), ...(applied ? externalEtcdPaths(applied) : [])]);
    await forgetLogins(at);
    await retireHostWorker(at);
    at.did('wiped');
  }
  // A join brings its managed files before it writes the host's record.
  const early = record ? [] : [...Object.keys(await writtenFiles(at)), paths.FILE_INBOX];
  await at.change.remove([...early, paths.FILE_INDEX, paths.CLUSTER_RECORD, paths.CLAIM, paths.HOST_RECORD]);
  return left;
}
