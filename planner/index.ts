// From an intent to what its operation would do. It only reads, and knows nothing of Temporal or of who asks.
import type { Intent } from '../cluster/intent.ts';
import type { Survey } from '../cluster/survey.ts';
import { survey } from '../inspect/survey.ts';
import { draftApply } from './apply/draft.ts';
import { digestOf, type Draft, type Planning } from './draft.ts';
import { draftMaintenance } from './maintain.ts';
import { portable } from './portable.ts';
import { draftRemoval } from './remove.ts';
import { draftRenewal } from './renew.ts';
import { draftReset } from './reset.ts';
import { draftRestore } from './restore.ts';
import { draftRollback } from './rollback.ts';
import { draftRotation } from './rotate.ts';

async function draftOf(planning: Planning, intent: Intent): Promise<Draft> {
  switch (intent.command) {
    case 'apply':
      return draftApply(planning, intent.options);
    case 'remove':
      return draftRemoval(planning, await planning.survey(), intent.host);
    case 'reset':
      return draftReset(planning.cluster, await planning.survey());
    case 'rollback':
      return draftRollback(planning);
    case 'renew':
      return draftRenewal(planning, intent.whenDue);
    case 'rotate':
      return draftRotation(planning, intent.options);
    case 'maintain':
      return draftMaintenance(planning, intent.options);
    case 'restore':
      return draftRestore(planning, intent.options);
  }
}

/**
 * `surveyed` may refuse before the closer look begins. The digest is the same on every machine, until the file or the
 * cluster changes in a way that matters to this intent, or another operation runs.
 */
export async function planIntent(
  reader: Omit<Planning, 'survey'>,
  intent: Intent,
  surveyed: (found: Survey) => unknown = () => undefined,
): Promise<Draft & { digest: string }> {
  const { cluster, read } = reader;
  let epoch: number | undefined;
  async function look(): Promise<Survey> {
    const found = await survey(read, cluster);
    await surveyed(found);
    epoch = found.lastClaim?.epoch;
    return found;
  }
  const draft = await draftOf({ ...reader, survey: look }, intent);
  const { kind, detail, summary, plan } = draft;
  return { ...draft, digest: digestOf([kind, detail, summary, plan?.digest, portable(cluster), epoch]) };
}
