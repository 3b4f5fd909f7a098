// The cure for an etcd that is out of space.
import { type EtcdSpace, QUOTA_FLAG, quotaIn } from '../../cluster/gates/etcd-space.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { assertRoom } from '../node/room.ts';
import { awaitInstance } from '../resources/instance.ts';
import { flagIn, readManifest } from '../resources/manifest.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { etcdOf } from '../runtime/clients.ts';
import { assertClaim } from '../state/claim.ts';
import { mayRestart } from './membership.ts';

async function ownMember(at: Attempt, site: Site) {
  const [etcd] = await Promise.all([etcdOf(at, site), assertClaim(at)]);
  return etcd(at.contact.address);
}

export async function compactEtcd(at: Attempt, site: Site): Promise<void> {
  await (await ownMember(at, site)).compact();
  at.did('compacted etcd');
}

/** A member serves nothing while it is defragmented, so this counts as taking it down. It writes a second database. */
export async function defragmentEtcd(at: Attempt, site: Site, node: Node): Promise<EtcdSpace> {
  const etcd = await ownMember(at, site);
  await assertRoom(at, site.settings.kubeadm.etcd.local.dataDir, (await etcd.status()).usedBytes, 'A defragmentation');
  await mayRestart(at, site, node, { etcd: true });
  at.waiting('Defragmenting etcd.');
  await etcd.defragment();
  at.did('defragmented etcd');
  await awaitInstance(at, site, node, 'etcd');
  const quotaBytes = Math.min(quotaIn(flagIn(await readManifest(at, 'etcd'), QUOTA_FLAG)), Number.MAX_SAFE_INTEGER);
  return { name: node.name, dbBytes: (await etcd.status()).dbBytes, quotaBytes };
}

export async function disarmEtcd(at: Attempt, site: Site): Promise<void> {
  const etcd = await ownMember(at, site);
  if (!(await etcd.status()).alarms.includes('NOSPACE')) return;
  await etcd.disarm('NOSPACE');
  at.did("lifted etcd's alarm");
}
