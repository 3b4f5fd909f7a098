// `rollout:` as people write it, and its defaults.
import { z } from 'zod';
import { parseDuration } from '../cluster/duration.ts';
import type { ChangeWindow, Hook, Rollout } from '../cluster/spec.ts';
import * as is from './formats.ts';

const DAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const HOOK_SECONDS = 300;

export const DEFAULT_ROLLOUT: Rollout = {
  maxUnavailable: 1,
  canary: 0,
  maxFailures: 0,
  drain: { timeoutSeconds: 300, emptyDir: 'refuse', barePods: 'refuse', daemonSets: 'ignore' },
  hooks: {},
  windows: [],
};

const day = is.format('a day', 'Use one of: mon, tue, wed, thu, fri, sat, sun.', (text) => {
  const index = DAYS.findIndex((name) => text.length >= 3 && name.startsWith(text.toLowerCase()));
  return index < 0 ? undefined : index;
});

const time = is.format('a time of day', 'Use the 24-hour clock, such as "22:00".', (text) => {
  const match = /^([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)$/.exec(text);
  return match ? Number(match[1]) * 60 + Number(match[2]) : undefined;
});

export const timeZone = is.format('a time zone', 'Give its IANA name, such as Europe/Berlin or UTC.', (text) => {
  // Abbreviations are ambiguous: to Intl, BST is Bangladesh.
  if (!text.includes('/') && !/^(utc|gmt)$/i.test(text)) return undefined;
  try {
    const known = new Intl.DateTimeFormat('en', { timeZone: text }).resolvedOptions().timeZone;
    // Intl's own spelling of an alias differs between Node releases, so it only corrects the case.
    return known.toLowerCase() === text.toLowerCase() ? known : text;
  } catch {
    return undefined;
  }
});

const window = z
  .strictObject({ days: z.array(day).optional(), from: time, to: time, timeZone })
  .transform(({ days = [...DAYS.keys()], from, to, timeZone }): ChangeWindow => {
    // A window that opens at 24:00 opens at the start of the next day.
    const opening = days.map((day) => (day + Math.floor(from / 1440)) % 7);
    return { days: [...new Set(opening)].sort(), start: from % 1440, end: to % 1440, timeZone };
  });

const script = is.exact('a script', 'Give the shell commands to run.', (text) => text.trim() !== '');
const hook = z.union([
  script.transform((run): Hook => ({ run, timeoutSeconds: HOOK_SECONDS })),
  z
    .strictObject({ run: script, timeout: is.seconds.optional() })
    .transform(({ run, timeout = HOOK_SECONDS }): Hook => ({ run, timeoutSeconds: timeout })),
]);

const percentage = is.format(
  'a count or a percentage',
  'Use 1 or more, or 1% to 100%.',
  (text): `${number}%` | undefined => {
    const digits = /^(100|[1-9]\d?) ?%$/.exec(text)?.[1];
    return digits === undefined ? undefined : `${Number(digits)}%`;
  },
);

export const rollout = is.section({
  maxUnavailable: z.union([z.int().min(1), percentage]).describe('How many hosts change at once. Default: 1.'),
  canary: is.count.describe('How many hosts change before the operation waits for approval. Default: 0, no canary.'),
  maxFailures: is.count.describe('How many hosts may fail before no further one is started. Default: 0.'),
  drain: is.section({
    timeout: is.seconds,
    emptyDir: z.enum(['refuse', 'delete']),
    barePods: z.enum(['refuse', 'delete']),
    daemonSets: z.enum(['ignore', 'refuse']),
  }),
  hooks: is.section({ before: hook, after: hook }),
  windows: z.array(window).describe('When changes may start. Default: at any time.'),
});

const trial = is.format('a duration, or approve', 'Write it as 24h, or as approve.', (text) => {
  const seconds = parseDuration(text) ?? 0;
  return text.toLowerCase() === 'approve' ? ('approve' as const) : seconds >= 1 ? seconds : undefined;
});

/** A pool has no control-plane host, and so no trial. */
export const clusterRollout = is.section({
  ...rollout.shape,
  trial: trial.describe('How long a new minor is tried, during which `rollback` works. Default: no trial.'),
});

/** Each setting that is given replaces the base's; a list of windows replaces the whole list. */
export function mergeRollout(base: Rollout, given: z.output<typeof clusterRollout> = {}): Rollout {
  const { timeout = base.drain.timeoutSeconds, ...drain } = given.drain ?? {};
  const hooks = { ...base.hooks, ...given.hooks };
  return { ...base, ...given, drain: { ...base.drain, ...drain, timeoutSeconds: timeout }, hooks };
}
