import { Cron } from 'croner';
import type { Timetable } from '../../cluster/upkeep.ts';
import { moment } from '../../cluster/words.ts';
import type { ClusterState, Symptom } from './examination.ts';

/** For the backup itself to be taken. */
const GRACE_MS = 3600_000;

function dueAfter(time: number, timetable: Timetable): number {
  if ('seconds' in timetable) return time + timetable.seconds * 1000;
  return new Cron(timetable.cron, { timezone: timetable.timeZone }).nextRun(new Date(time))?.getTime() ?? Infinity;
}

/** One has been missed, and an hour or a further turn has passed. */
export function backupSigns({ backups, now }: ClusterState): Symptom[] {
  if (!backups) return [];
  const { timetable, last } = backups;
  const remedy = 'See that `slipway worker` runs with this file, and read its log. `slipway backup` takes one now.';
  const sign = (reason: string): Symptom[] => [{ name: 'BackupOverdue', reason, remedy, warning: true }];
  if (last === undefined) return sign('Backups are scheduled, and none has been taken.');
  const due = dueAfter(last, timetable);
  if (now < Math.min(due + GRACE_MS, dueAfter(due, timetable))) return [];
  return sign(`A backup was due at ${moment(due)}, and the last is from ${moment(last)}.`);
}
