// The snapshots that stay on a control-plane host from before a change of version.
import { createHash } from 'node:crypto';
import { pipeline, type Readable, Transform } from 'node:stream';
import type { Etcd } from '../../access/host.ts';
import { STATE } from '../../cluster/paths.ts';
import { type ClusterRecord, isNewer, type Snapshot } from '../../cluster/records.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { mainContainerOf } from '../../render/pod-flags.ts';
import { staticPod } from '../../render/static-pods.ts';
import { bestOf, endpointsOf } from '../external-etcd/members.ts';
import { assertRoom } from '../node/room.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { etcdOf } from '../runtime/clients.ts';
import { recordFile, recordIn } from '../state/records.ts';

export const SNAPSHOTS = `${STATE}/snapshots`;
/** On each host, the new one included. */
const KEPT = 3;
const snapshotBefore = (version: string) => `${SNAPSHOTS}/before-${version}.db`;

/** This host's member, or the best endpoint of an external etcd. */
async function sourceOf(at: Attempt, site: Site): Promise<Etcd> {
  const { external } = site.settings.kubeadm.etcd;
  return external ? bestOf(await endpointsOf(at, external)) : (await etcdOf(at, site))(at.contact.address);
}

export async function liveSnapshot(at: Attempt, site: Site): Promise<Readable> {
  return (await sourceOf(at, site)).snapshot();
}

export interface UpgradeSnapshot {
  path: string;
  /** The version that the upgrade led to: that of Kubernetes, or `etcd-` and etcd's. */
  to: string;
  record: ClusterRecord;
}

/** Those that upgrades have left on this host. */
export async function upgradeSnapshots(at: Attempt): Promise<UpgradeSnapshot[]> {
  const versions = (await at.host.list(SNAPSHOTS)).flatMap((name) => /^before-(.+)\.db$/.exec(name)?.[1] ?? []);
  const snapshots = versions.map((to) => ({ to, path: snapshotBefore(to) }));
  const found = await at.host.read(snapshots.map(({ path }) => `${path}.json`));
  return snapshots.flatMap((snapshot) => {
    const record = recordIn(`${snapshot.path}.json`)(found);
    return record ? [{ ...snapshot, record }] : [];
  });
}

async function pruneBeside(at: Attempt, next: string): Promise<void> {
  const others = (await upgradeSnapshots(at)).filter(({ path }) => path !== next);
  others.sort((a, b) => (isNewer(a.record.revision, b.record.revision) ? -1 : 1));
  for (const { path } of others.slice(KEPT - 1)) {
    await at.change.remove([path, `${path}.json`]);
    at.did(`pruned ${path}`);
  }
}

/**
 * Keeps a snapshot of etcd on this host, with the cluster's record beside it as `PATH.json`. The stream
 * is checked against etcd's own trailing digest, and the file on disk against the stream.
 */
export async function snapshotEtcd(at: Attempt, site: Site, record: ClusterRecord, before: string): Promise<Snapshot> {
  const path = snapshotBefore(before);
  const hash = createHash('sha256');
  const hashing = new Transform({
    transform(chunk: Buffer, _encoding, done) {
      hash.update(chunk);
      done(null, chunk);
    },
  });
  await at.change.folder(SNAPSHOTS, 0o700);
  await pruneBeside(at, path);
  const source = await sourceOf(at, site);
  await assertRoom(at, SNAPSHOTS, (await source.status()).dbBytes, 'A snapshot of etcd');
  const snapshot = await source.snapshot();
  // A failure destroys `hashing`, and so reaches the upload.
  await at.change.upload(
    { path, mode: 0o600 },
    pipeline(snapshot, hashing, () => undefined),
  );
  const sha256 = hash.digest('hex');
  if ((await at.host.digests([path])).get(path) !== sha256) throw new Error(`${path} differs from what etcd sent.`);
  await at.change.write([recordFile(`${path}.json`, record)]);
  at.did(path);
  return { host: at.contact.address, path, sha256 };
}

/** While any member runs its former version, the data is in a form that this version can read. */
export async function snapshotBeforeEtcd(at: Attempt, site: Site, record: ClusterRecord, nodes: Node[]): Promise<void> {
  const etcd = await etcdOf(at, site);
  for (const node of nodes) {
    const image = mainContainerOf(staticPod('etcd', site.settings, node))?.image ?? '';
    const wanted = /:v?(\d+\.\d+\.\d+)[^/]*$/.exec(image)?.[1];
    const running = await etcd(node.address)
      .status()
      .catch(() => undefined);
    if (!running || wanted === undefined || running.version === wanted) continue;
    await snapshotEtcd(at, site, record, `etcd-${wanted}`);
    return;
  }
}
