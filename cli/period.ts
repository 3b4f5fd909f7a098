// --since and --until.
import { parseDuration } from '../cluster/duration.ts';
import { refusal } from '../cluster/problem.ts';

const DAY_MS = 24 * 3600_000;
const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/;

/** Times are shown in UTC, so one with no zone is read in UTC. */
function momentOf(flag: 'since' | 'until', given: string, now: number): number {
  const text = given.trim();
  const ago = parseDuration(text.toLowerCase().replace(/^(\d+)d/, (_, days: string) => `${Number(days) * 24}h`));
  if (ago !== undefined && ago >= 0) return now - ago * 1000;
  const [, date, time, zone = 'Z'] = MOMENT.exec(text.toUpperCase()) ?? [];
  const at = Date.parse(`${date}T${time ?? '00:00'}${zone}`);
  // Date.parse takes 30 February for a day in March.
  if (date && !Number.isNaN(at) && new Date(date).toISOString().startsWith(date)) {
    return flag === 'until' && !time ? at + DAY_MS : at;
  }
  const remedy = 'Give a date such as 2026-04-01, a time such as 2026-04-01T14:30Z, or an age such as 30d or 12h.';
  throw refusal('History', `--${flag} ${JSON.stringify(given)} is not a time.`, remedy);
}

export function periodOf(flags: { since?: string; until?: string }, now: number): { since?: number; until?: number } {
  const [since, until] = (['since', 'until'] as const).map((flag) => {
    const text = flags[flag];
    return text === undefined ? undefined : momentOf(flag, text, now);
  });
  if (since !== undefined && until !== undefined && since >= until) {
    throw refusal('History', `--since ${flags.since} is not before --until ${flags.until}.`, 'Swap them.');
  }
  return { since, until };
}
