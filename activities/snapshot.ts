import { createHash } from 'node:crypto';
import { pipeline, type Readable, Transform } from 'node:stream';
import { STATE } from '../cluster/paths.ts';
import type { ClusterRecord, Snapshot } from '../cluster/records.ts';
import type { Site } from '../cluster/site.ts';
import type { Attempt } from './attempt.ts';
import { etcdOf } from './clients.ts';
import { bestOf, endpointsOf } from './external-etcd/members.ts';
import { recordFile } from './records.ts';

export const SNAPSHOTS = `${STATE}/snapshots`;
export const snapshotBefore = (version: string) => `${SNAPSHOTS}/before-${version}.db`;

/** Of this host's member, or of the best endpoint of an external etcd. */
export async function liveSnapshot(at: Attempt, site: Site): Promise<Readable> {
  const { external } = site.settings.kubeadm.etcd;
  return (external ? bestOf(await endpointsOf(at, external)) : (await etcdOf(at, site))(at.contact.address)).snapshot();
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
  const snapshot = await liveSnapshot(at, site);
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
