// A restore's work on the control-plane hosts.
import { randomUUID } from 'node:crypto';
import type { BackupRef } from '../../cluster/inputs.ts';
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import { GO, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { COMPONENTS, type Node } from '../../cluster/spec.ts';
import {
  RESTORE_MANIFEST,
  RESTORE_POD,
  RESTORE_TOKEN,
  RESTORED,
  restorePaths,
  restorePod,
} from '../../render/etcd-restore.ts';
import { authorityPaths, keyringPath } from '../../render/pki/certificates.ts';
import { MANIFEST_MODE, manifestPath, manifestText } from '../../render/static-pods.ts';
import { setKeyAside } from '../encryption/key.ts';
import { hasEtcdData, setDataAside } from '../etcd/member.ts';
import { assertRoom } from '../node/room.ts';
import { missingAuthorities } from '../pki/authorities.ts';
import { logOf } from '../resources/instance.ts';
import { previousPaths } from '../resources/previous-manifest.ts';
import { apiIsReady, halt, sandboxesOf } from '../resources/swap.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { etcdOf } from '../runtime/clients.ts';
import { takeTrail } from '../state/trail.ts';
import { openBackup } from './archive.ts';

/** Unpacking takes as long as the snapshot is large. */
const RESTORE_SECONDS = 15 * 60;

/** Leaves the kubelet stopped. */
async function clearRestorePod(at: Attempt, site: Site, node: Node, { forGood = true } = {}): Promise<void> {
  await halt(at, node, [RESTORE_POD], { forGood });
  await at.change.remove([RESTORE_MANIFEST, restorePaths(site.settings).folder]);
}

/** The kubelet stays stopped: it may be newer than the API server that is about to start. Other pods run on. */
export async function stopControlPlane(
  at: Attempt,
  site: Site,
  node: Node,
  keys: Record<string, string>,
): Promise<void> {
  await halt(at, node, COMPONENTS, { forGood: true });
  await at.change.remove([...COMPONENTS.map(manifestPath), ...COMPONENTS.flatMap(previousPaths)]);
  await clearRestorePod(at, site, node);
  await setDataAside(at, site);
  await setKeyAside(at, site);
  await setOtherKeysAside(at, site, keys);
}

/** Those that a rotation since the backup has brought. `keys` has the digests of the backup's. */
async function setOtherKeysAside(at: Attempt, { settings }: Site, keys: Record<string, string>): Promise<void> {
  const { certificatesDir } = settings.kubeadm;
  const paths = [
    ...authorityPaths({ settings: { ...settings, encryptSecrets: undefined } }),
    keyringPath(certificatesDir),
  ];
  const suffix = `.former-${Date.now()}`;
  for (const [path, digest] of await at.host.digests(paths)) {
    if (keys[path] === digest) continue;
    await at.change.move(path, path + suffix);
    at.did(`moved the former ${path} aside`);
  }
}

/** The keys go from the archive straight to the host, and so are in no payload. */
export async function restoreAuthorities(at: Attempt, site: Site, backup: BackupRef): Promise<void> {
  const missing = await missingAuthorities(at, site);
  if (missing.length === 0) return;
  const { authorities } = await openBackup(backup);
  await at.change.write(authorities);
  for (const path of missing) at.did(path);
}

async function runRestorePod(at: Attempt, site: Site, node: Node, bump: number): Promise<void> {
  const token = randomUUID();
  const content = manifestText(restorePod(site.settings, node, { token, bump }));
  const ownPods = async () =>
    (await sandboxesOf(at, node, RESTORE_POD)).filter(({ annotations }) => annotations[RESTORE_TOKEN] === token);
  const remedy = "Read the log lines for the cause, check that etcd's disk has room, then retry.";

  async function restored(): Promise<Verdict> {
    const pods = await ownPods();
    const containers = pods.flatMap((pod) => pod.containers);
    // containerd loses track of a container whose kubelet is stopped while it starts it.
    if (containers.some(({ name, state }) => name === RESTORED && state === 'exited')) return GO;
    // The kubelet stops the sandbox of a pod that has failed.
    if (containers.length > 0 && pods.every(({ ready }) => !ready))
      return { verdict: 'refuse', name: 'EtcdRestore', reason: 'The snapshot could not be restored.', remedy };
    return wait('EtcdRestore', 'The snapshot has yet to be restored.', remedy);
  }

  await at.change.write([{ path: RESTORE_MANIFEST, content, mode: MANIFEST_MODE }]);
  await at.change.service(KUBELET_UNIT, 'restart');
  await until(at, RESTORE_SECONDS, restored, async () => logOf(at, node, (await ownPods())[0]?.containers[0]));
}

async function unpack(at: Attempt, site: Site, node: Node, backup: BackupRef, bump: number): Promise<void> {
  const { folder, snapshot } = restorePaths(site.settings);
  for (const path of [site.settings.kubeadm.etcd.local.dataDir, folder]) await at.change.folder(path, 0o700);
  at.waiting('Sending the snapshot.');
  await at.change.upload({ path: snapshot, mode: 0o600 }, (await openBackup(backup)).snapshot());
  await runRestorePod(at, site, node, bump);
}

/** The former data stays on the disk too. What an earlier attempt left is cleared first. */
export async function assertRestoreRoom(at: Attempt, { settings }: Site, bytes: number): Promise<void> {
  await at.change.remove([RESTORE_MANIFEST, restorePaths(settings).folder]);
  await assertRoom(at, settings.kubeadm.etcd.local.dataDir, bytes, 'The restore');
}

/** Unpacks the snapshot beside a control plane that still runs, and throws the result away. False where none does. */
export async function trySnapshot(
  at: Attempt,
  site: Site,
  node: Node,
  backup: BackupRef,
  bump: number,
): Promise<boolean> {
  // Beside an API server that hangs, a kubelet takes minutes to start a pod, and nothing is left to spare.
  if (!(await at.host.service(KUBELET_UNIT)).active || !(await apiIsReady(at, node))) return false;
  const clear = async () => {
    await clearRestorePod(at, site, node, { forGood: false });
    await at.change.service(KUBELET_UNIT, 'restart');
  };
  await at.uninterrupted(`the trial of the snapshot on ${node.name}`, async () => {
    if ((await sandboxesOf(at, node, RESTORE_POD)).length > 0) await clear();
    await unpack(at, site, node, backup, bump).finally(clear);
  });
  return true;
}

/** A snapshot carries the alarms of its time, and with them the new member would take no write. */
export async function clearAlarms(at: Attempt, site: Site): Promise<void> {
  const etcd = (await etcdOf(at, site))(at.contact.address);
  const { alarms } = await etcd.status();
  if (alarms.length === 0) return;
  await at.change.assert();
  if (alarms.includes('CORRUPT')) await etcd.disarm('CORRUPT');
  await etcd.compact();
  await etcd.defragment();
  await etcd.disarm('NOSPACE');
  at.did(`lifted etcd's alarm ${alarms.join(', ')}`);
}

/**
 * Gives this host the data of a cluster with itself as the only member. The former data was set aside before, and
 * the new arrives by one rename, so data that is there is the whole result of an earlier attempt.
 */
export async function restoreSnapshot(
  at: Attempt,
  site: Site,
  node: Node,
  backup: BackupRef,
  bump: number,
): Promise<void> {
  const { dataDir } = site.settings.kubeadm.etcd.local;
  const { data } = restorePaths(site.settings);
  if (!(await hasEtcdData(at, site.settings))) {
    await clearRestorePod(at, site, node);
    await unpack(at, site, node, backup, bump);
    await at.change.move(`${data}/member`, `${dataDir}/member`);
    at.did(`restored ${dataDir}/member`);
  }
  await clearRestorePod(at, site, node);
  await at.change.service(KUBELET_UNIT, 'restart');
}

/** Gives the host the sound entries of the backup's audit trail, beside whatever it holds. */
export async function restoreTrail(at: Attempt, cluster: string, backup: BackupRef): Promise<void> {
  const { trail } = await openBackup(backup);
  if (trail !== undefined) await takeTrail(at, cluster, trail);
}
