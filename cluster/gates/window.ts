// Change windows. A window is open whenever the wall clock of its time zone reads a time inside it. So on the night
// that clocks go forward, a window inside the skipped hour does not open and one that starts there opens at the jump;
// on the night they go back, the repeated hour counts both times.
//
// The answer depends on the runtime's time zone data, and on nothing else but the arguments.
import type { ChangeWindow } from '../spec.ts';

const MINUTE = 60_000;
const DAY = 1440;
const WEEK = 7 * DAY;
const WEEKDAYS = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];
/** In minutes. A weekly window can fall into a skipped hour, but not two weeks running. */
const HORIZON = 3 * WEEK;

const sinceWeekly = (from: number, to: number) => (((to - from) % WEEK) + WEEK) % WEEK;

/** Maps minutes since 1970 to minutes since the local start of Sunday. */
function clockOf(timeZone: string): (minute: number) => number {
  const fields = { weekday: 'short', hour: 'numeric', minute: 'numeric', hourCycle: 'h23' } as const;
  const format = new Intl.DateTimeFormat('en-US', { timeZone, ...fields });
  return (minute) => {
    const parts = format.formatToParts(minute * MINUTE);
    const part = (wanted: string) => parts.find(({ type }) => type === wanted)?.value ?? '';
    return WEEKDAYS.indexOf(part('weekday')) * DAY + Number(part('hour')) * 60 + Number(part('minute'));
  };
}

/** The first minute from `first` on in which the window is open. */
function firstOpenMinute({ days, start, end, timeZone }: ChangeWindow, first: number): number {
  const clock = clockOf(timeZone);
  const length = end > start ? end - start : end + DAY - start;
  const openings = days.map((day) => day * DAY + start);
  for (let minute = first; minute < first + HORIZON;) {
    const reading = clock(minute);
    if (openings.some((opening) => sinceWeekly(opening, reading) < length)) return minute;
    // Stride to the next opening, but never across a change of the clocks: close in on that and take it in one minute.
    let stride = Math.min(DAY, ...openings.map((opening) => sinceWeekly(reading, opening)));
    while (stride > 1 && sinceWeekly(reading, clock(minute + stride)) !== stride) stride = Math.floor(stride / 2);
    minute += stride;
  }
  return Infinity;
}

/** No windows means any time. `opensAt` is the first instant after `nowMs` at which one of them is open. */
export function windowAt(windows: ChangeWindow[], nowMs: number): { open: true } | { open: false; opensAt: number } {
  if (windows.length === 0) return { open: true };
  const now = Math.floor(nowMs / MINUTE);
  const opens = Math.min(...windows.map((window) => firstOpenMinute(window, now)));
  if (opens === Infinity) throw new Error('No change window ever opens: each needs at least one day.');
  return opens === now ? { open: true } : { open: false, opensAt: opens * MINUTE };
}
