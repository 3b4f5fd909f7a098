// `backups`, `schedules` and `notify`: what a long-lived worker does by itself, and whom it tells.
import { Cron } from 'croner';
import { z } from 'zod';
import { ALERT_EVENTS } from '../cluster/alerts.ts';
import { parseDuration } from '../cluster/duration.ts';
import type { Cluster } from '../cluster/spec.ts';
import type { ScheduleName, StoreSpec, Timetable } from '../cluster/upkeep.ts';
import { type FileContext, resolvePath } from './context.ts';
import type { Located, Place } from './diagnostic.ts';
import * as is from './formats.ts';
import { timeZone } from './rollout.ts';
import { resolveSecretRef, secretRef } from './secret.ts';

const SHORTEST_SECONDS = 10;

/** Only what Temporal and `status` read alike. Crons disagree on a day of the month together with a day of the week. */
function isCron(text: string): boolean {
  const fields = text.split(' ');
  const term = /^(\*|(\d+|[A-Z]{3})(-(\d+|[A-Z]{3}))?)$|^(\*|\d+-\d+)\/\d+$/;
  if (fields.length !== 5 || !fields.every((field) => field.split(',').every((each) => term.test(each)))) return false;
  try {
    return (fields[2] === '*' || fields[4] === '*') && new Cron(text, { timezone: 'UTC' }).nextRun() !== null;
  } catch {
    return false;
  }
}

const timetable = is.format(
  'a schedule',
  `Give a duration of ${SHORTEST_SECONDS}s or more, such as 6h, or five fields of cron, such as '0 2 * * *', that name days of the month or of the week but not both.`,
  (text): string | number | undefined => {
    const seconds = parseDuration(text.toLowerCase());
    if (seconds !== undefined) return seconds >= SHORTEST_SECONDS ? Math.round(seconds) : undefined;
    const cron = text.toUpperCase().split(/\s+/).join(' ');
    return isCron(cron) ? cron : undefined;
  },
);

const S3_URL = /^s3:\/\/([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])(?:\/([^\p{C}]*))?$/iu;

const store = is.format(
  'a folder or an S3 URL',
  'Write s3://BUCKET/PREFIX, or a path on the machine of the worker.',
  (text) => ((/^\w+:/.test(text) ? S3_URL : /^\P{C}+$/u).test(text) ? text : undefined),
);

const recipient = is.format(
  'an age public key',
  'Give the public half that `slipway backup --new-key` printed, which starts with age1.',
  (text) => (/^age1[02-9ac-hj-np-z]{58}$/.test(text.toLowerCase()) ? text.toLowerCase() : undefined),
  // It may be the secret half.
  () => 'This',
);

const endpoint = is.format('a URL', 'Write one such as https://s3.example.com:9000, without a login.', (text) => {
  const url = URL.parse(text);
  return url && /^https?:$/.test(url.protocol) && url.username === '' ? url.href : undefined;
});

const periods = z.int().min(1);

export const upkeepFields = {
  backups: z
    .strictObject({
      to: store.describe('A folder, or s3://BUCKET/PREFIX.'),
      recipients: z.array(recipient).describe('The age public keys that can open the backups.'),
      schedule: timetable.optional().describe('Cron, or a duration. Without it, only `slipway backup` takes one.'),
      timeZone: timeZone.optional().describe('That of the cron. Default: UTC.'),
      keep: is
        .section({ last: periods, daily: periods, weekly: periods, monthly: periods })
        .optional()
        .describe('Default: all.'),
      s3: is
        .section({ endpoint, region: is.word, accessKeyId: secretRef, secretAccessKey: secretRef })
        .optional()
        .describe("Default: as AWS's own tools find them."),
    })
    .optional(),
  schedules: is
    .section({ renewCertificates: timetable, drift: timetable, timeZone })
    .optional()
    .describe('How often `slipway worker` renews what is due, and looks for drift.'),
  notify: z
    .array(
      z.strictObject({
        url: secretRef,
        events: z.array(z.enum(ALERT_EVENTS)).optional().describe('Default: all.'),
        for: z.enum(['teams']).optional().describe('Post a card, for Microsoft Teams.'),
      }),
    )
    .optional()
    .describe('Webhooks to alert.'),
};

type Fields = z.output<z.ZodObject<typeof upkeepFields>>;

function storeOf({ to, s3 }: NonNullable<Fields['backups']>, place: Place, context: FileContext): StoreSpec {
  const [, bucket, path = ''] = S3_URL.exec(to) ?? [];
  if (bucket === undefined) {
    if (s3) place.at('s3').warn('Not used, as `to` is a folder.', 'Remove it, or write `to` as s3://BUCKET/PREFIX.');
    return { folder: resolvePath(to, place.at('to'), context) };
  }
  const { accessKeyId, secretAccessKey, ...where } = s3 ?? {};
  if (!accessKeyId !== !secretAccessKey)
    place.at('s3').error('accessKeyId and secretAccessKey go together.', 'Give both, or neither.');
  const credentials = accessKeyId &&
    secretAccessKey && {
      accessKeyId: resolveSecretRef(accessKeyId, place.at('s3', 'accessKeyId'), context),
      secretAccessKey: resolveSecretRef(secretAccessKey, place.at('s3', 'secretAccessKey'), context),
    };
  const prefix = path
    .split('/')
    .flatMap((part) => (part ? `${part}/` : []))
    .join('');
  return { bucket: bucket.toLowerCase(), prefix, ...where, credentials };
}

export function readUpkeep(
  { value, place }: Located<Fields>,
  context: FileContext,
): Pick<Cluster, 'backups' | 'schedules' | 'notify'> {
  const { backups, schedules, notify } = value;
  const given = [
    ['backup', backups?.schedule, backups?.timeZone],
    ['renewCertificates', schedules?.renewCertificates, schedules?.timeZone],
    ['drift', schedules?.drift, schedules?.timeZone],
  ] as const;
  const timetables = given.flatMap(([name, when, timeZone = 'UTC']): [ScheduleName, Timetable][] =>
    when === undefined ? [] : [[name, typeof when === 'number' ? { seconds: when } : { cron: when, timeZone }]],
  );
  if (backups?.recipients.length === 0)
    place
      .at('backups', 'recipients')
      .error('No key could open the backups.', 'Make one with `slipway backup --new-key FILE`.');
  // A section whose lines are all commented out must not come to mean "keep one".
  const keep = Object.keys(backups?.keep ?? {}).length > 0 ? backups?.keep : undefined;
  const webhooks = notify?.map(({ url, events = [...ALERT_EVENTS], ...rest }, index) => ({
    ...rest,
    url: resolveSecretRef(url, place.at('notify', index, 'url'), context),
    events,
  }));
  return {
    ...(backups && {
      backups: { to: storeOf(backups, place.at('backups'), context), recipients: backups.recipients, keep },
    }),
    ...(timetables.length > 0 && { schedules: Object.fromEntries(timetables) }),
    ...(webhooks && { notify: webhooks }),
  };
}
