// What a long-lived worker does for a cluster by itself.
import type { SecretRef } from './secret.ts';

export type Timetable = { cron: string; timeZone: string } | { seconds: number };

export interface S3Store {
  bucket: string;
  /** Empty, or with a slash at its end. */
  prefix: string;
  endpoint?: string;
  region?: string;
  /** Without them, those that AWS's own tools would find. */
  credentials?: { accessKeyId: SecretRef; secretAccessKey: SecretRef };
}

export type StoreSpec = { folder: string } | S3Store;

export type Retention = Partial<Record<'last' | 'daily' | 'weekly' | 'monthly', number>>;

export interface Backups {
  to: StoreSpec;
  recipients: string[];
  /** Absent: all are kept. */
  keep?: Retention;
}

export const SCHEDULES = ['backup', 'renewCertificates', 'drift'] as const;
export type ScheduleName = (typeof SCHEDULES)[number];

/** What a Temporal Schedule has done, and will do. */
export interface ScheduleStanding {
  name: ScheduleName;
  next?: number;
  /** The latest run that has ended. */
  last?: { at: number; state: string; reason?: string };
}

export const titleOfStore = (store: StoreSpec) =>
  'folder' in store ? store.folder : `s3://${store.bucket}/${store.prefix}`.replace(/\/$/, '');

const DAY_MS = 86_400_000;

/** In UTC. Weeks begin on Monday. */
const PERIODS: Record<keyof Retention, (time: number, index: number) => number | string> = {
  last: (_, index) => index,
  daily: (time) => Math.floor(time / DAY_MS),
  weekly: (time) => Math.floor((time / DAY_MS + 3) / 7),
  monthly: (time) => new Date(time).toISOString().slice(0, 7),
};

/**
 * Each rule keeps the newest backup of that many periods. Only periods that have a backup count, so a long outage
 * costs no old one. The newest is always kept.
 */
export function expiredAmong<B extends { writtenAt: number }>(backups: B[], keep: Retention): B[] {
  const sorted = backups.toSorted((a, b) => b.writtenAt - a.writtenAt);
  const kept = new Set(sorted.slice(0, 1));
  for (const rule of ['last', 'daily', 'weekly', 'monthly'] as const) {
    const periods = new Set<number | string>();
    for (const [index, backup] of sorted.entries()) {
      const period = PERIODS[rule](backup.writtenAt, index);
      if (!periods.has(period) && periods.add(period).size <= (keep[rule] ?? 0)) kept.add(backup);
    }
  }
  return sorted.filter((backup) => !kept.has(backup));
}
