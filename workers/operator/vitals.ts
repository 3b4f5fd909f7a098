// How the served clusters stand, for the worker's metrics.
import type { ClusterReader } from '../../activities/runtime/contract.ts';
import { checkCertificates } from '../../inspect/certificates.ts';
import { hasDrifted, type Health } from '../../inspect/overview.ts';
import { statusOf } from '../../inspect/status.ts';
import { survey } from '../../inspect/survey.ts';
import { TemporalConnection } from '../server/connection.ts';
import { scheduleStandings } from '../server/schedules.ts';

export interface Vitals {
  checkedAt: number;
  health: Health;
  /** When the first of each kind expires. */
  expiries: Partial<Record<'authority' | 'other', number>>;
  lastBackup?: number;
  /** Absent without a schedule. */
  backupOverdue?: boolean;
  /** Absent until a check has told. */
  drifted?: boolean;
}

/** What cannot be read is left out, and so is never shown as well. */
export async function vitalsOf(reader: ClusterReader, temporal: TemporalConnection): Promise<Vitals> {
  const { cluster, read } = reader;
  const found = survey(read, cluster);
  const orNothing = <T>(work: Promise<T>) => work.catch(() => undefined);
  const [status, report, schedules] = await Promise.all([
    orNothing(statusOf({ ...reader, current: () => Promise.resolve(undefined) }, found)),
    orNothing(checkCertificates(reader, found)),
    orNothing(scheduleStandings(temporal, cluster)),
  ]);
  const expiries: Vitals['expiries'] = {};
  for (const { type, expiresAt } of report?.hosts.flatMap(({ certificates }) => certificates) ?? []) {
    const kind = type === 'authority' ? type : 'other';
    if (expiresAt !== undefined) expiries[kind] = Math.min(expiresAt, expiries[kind] ?? Infinity);
  }

  const isKnown = cluster.schedules?.backup && status?.stage === 'running';
  return {
    checkedAt: Date.now(),
    health: status?.health ?? 'unknown',
    expiries,
    lastBackup: status?.lastBackup,
    backupOverdue: isKnown ? status.findings.some(({ name }) => name === 'BackupOverdue') : undefined,
    drifted: hasDrifted({ schedules }),
  };
}
