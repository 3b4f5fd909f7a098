// How a plan will roll.
import { count, some } from '../../cluster/lists.ts';
import type { Plan } from '../../cluster/plan.ts';
import type { ChangeWindow } from '../../cluster/spec.ts';
import { indented, type Line, span, toned } from './text.ts';

const DAYS = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];

const clock = (minutes: number) =>
  [Math.floor(minutes / 60), minutes % 60].map((part) => String(part).padStart(2, '0')).join(':');

function windowText({ days, start, end, timeZone }: ChangeWindow): string {
  const when = new Set(days).size === DAYS.length ? 'daily' : days.map((day) => DAYS[day]).join(', ');
  return `${when} ${clock(start)}-${clock(end)} ${timeZone}`;
}

/** A hook's text is shown at its first stage only. */
export function rolloutLines({ rollout = [], upgrades }: Plan): Line[] {
  const shown = new Map<string, number>();
  const stages = rollout.flatMap(({ title, hosts, atOnce, maxFailures, approveAfter, windows, hooks }, index) => {
    const scripts = Object.entries(hooks).flatMap(([when, { run, timeoutSeconds }]) => {
      const first = shown.get(run);
      shown.set(run, first ?? index + 1);
      const head = `${when} each host, as root, for at most ${span(timeoutSeconds * 1000)}:`;
      return first
        ? [`${head} as in ${first}`]
        : [
            head,
            ...run
              .trimEnd()
              .split('\n')
              .map((line) => `  | ${line}`),
          ];
    });
    const after = approveAfter
      ? `after ${some(hosts.slice(0, approveAfter), 8)}`
      : 'first, as an earlier canary still owes one';
    const details = [
      ...(approveAfter === undefined ? [] : [toned('notice', `stops for approval ${after}`)]),
      ...(maxFailures > 0 ? [`goes on with up to ${count(maxFailures, 'host')} parked`] : []),
      ...(windows.length > 0 ? [`only within ${windows.map(windowText).join('; ')}`] : []),
      ...scripts,
    ];
    const name = title.charAt(0).toUpperCase() + title.slice(1);
    return [`${index + 1}. ${name}, ${atOnce} at a time: ${some(hosts, 12)}`, ...indented(details, '   ')];
  });
  return stages.length > 0
    ? [toned('strong', `Rollout${upgrades.length > 1 ? ', for each upgrade' : ''}`), ...indented(stages)]
    : [];
}
