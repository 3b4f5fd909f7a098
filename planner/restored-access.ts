// Which credentials a restore brings back.
import type { Backup } from '../activities/backup/archive.ts';
import { readSheet } from '../audit/chain.ts';
import { unpack } from '../audit/copy.ts';
import { Trail } from '../audit/history.ts';
import { recordsOf } from '../audit/reports.ts';
import { type IssuedKubeconfig, kubeconfigsIn, revokedIn } from '../cluster/grants.ts';
import type { ClusterRecord } from '../cluster/records.ts';
import { commandFor, ROTATED_KEYS, titlesOf } from '../cluster/rotation.ts';
import { listOf } from '../cluster/words.ts';
import { hashOfCa } from '../render/pki/x509.ts';
import type { Planning } from './draft.ts';

export async function restoredAccess(planning: Planning, backup: Backup, present: ClusterRecord | undefined) {
  const { record, writtenAt, trail } = backup;
  const kept = recordsOf(trail === undefined ? [] : readSheet(unpack(trail)).entries).records;
  const later = await Trail.of(planning).then(
    (found) => found.records().filter(({ startedAt }) => startedAt > writtenAt),
    () => [],
  );
  const now = Date.now();
  const revoked = new Set(revokedIn([...kept, ...later]));
  const names = (grants: IssuedKubeconfig[]) => listOf(grants.map(({ id, user }) => `${id} of ${user}`));
  const held = kubeconfigsIn(kept, now);
  const working = held.filter(({ id }) => !revoked.has(id));
  const lost = kubeconfigsIn(later, now).filter(({ state }) => state === 'unbound');
  const again = held.filter(({ id, state }) => revoked.has(id) && state !== 'revoked');
  const lines = [
    `  bring back the keys of that time, with the CA ${hashOfCa(record.ca ?? '')}`,
    ...(record.rotation
      ? [
          `  return to the stage ${record.rotation.stage} of a rotation, which \`${commandFor(record.rotation)}\` finishes`,
        ]
      : []),
    ...(working.length > 0
      ? [`  these kubeconfigs work, even if a trail that is lost has them as revoked: ${names(working)}`]
      : []),
    ...(again.length > 0 ? [`  revoke again ${names(again)}`] : []),
    ...(lost.length > 0 ? [`  these later kubeconfigs lose their rights: ${names(lost)}`] : []),
  ];
  const since = ROTATED_KEYS.filter((key) => (present?.rotatedAt?.[key] ?? 0) > (record.rotatedAt?.[key] ?? 0));
  const warning = {
    name: 'RetiredKeys',
    reason: `The backup is from before the rotation of ${titlesOf(since)}. All that the former keys signed or encrypted is valid again, and what the new ones signed is not.`,
    remedy: `Afterwards run \`${commandFor({ keys: since })} --restart-pods\`.`,
  };
  // Also those that were revoked before the backup: a snapshot from before an upgrade is older than its file.
  const unexpired = kubeconfigsIn([...kept, ...later], now).filter(({ state }) => state === 'revoked');
  return { lines, warnings: since.length > 0 ? [warning] : [], revoked: unexpired.map(({ id }) => id) };
}
