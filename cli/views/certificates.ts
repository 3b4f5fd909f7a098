import { count } from '../../cluster/lists.ts';
import { moment } from '../../cluster/words.ts';
import type { CertificateReport, Expiry } from '../../inspect/certificates.ts';
import { noticeOf } from '../../inspect/overview.ts';
import type { Spell } from './outcome.ts';
import { problemLines } from './problem.ts';
import { columns, type Line, paragraphs, span, type Tone, toned } from './text.ts';

/** A longer list gives way to the most urgent few. */
const [MOST_ROWS, URGENT_ROWS] = [100, 20];

function standingOf({ expiresAt, type, fault = 'unreadable' }: Expiry, now: number): [string, Tone | undefined] {
  if (expiresAt === undefined) return [fault.toUpperCase(), 'bad'];
  if (expiresAt <= now) return [`EXPIRED ${span(now - expiresAt)} ago`, 'bad'];
  return [span(expiresAt - now), expiresAt - now < noticeOf(type) ? 'notice' : undefined];
}

export function certificateLines({ hosts, checkedAt }: CertificateReport, spell: Spell): Line[] {
  const rows = hosts.flatMap(({ name, address, certificates }) =>
    certificates.map((certificate) => {
      const [left, tone] = standingOf(certificate, checkedAt);
      return { ...certificate, host: name ?? address, left, tone };
    }),
  );
  const byUrgency = rows.toSorted((a, b) => (a.expiresAt ?? 0) - (b.expiresAt ?? 0));
  const shown = rows.length > MOST_ROWS ? byUrgency.slice(0, URGENT_ROWS) : rows;
  const table = columns([
    ['HOST', 'CERTIFICATE', 'TYPE', 'EXPIRES', 'LEFT'],
    ...shown.map(({ host, name, type, expiresAt, left }) => [
      host,
      name,
      type,
      expiresAt ? moment(expiresAt) : '-',
      left,
    ]),
  ]);
  const unread = hosts.filter(({ problems }) => problems.length > 0);
  const unfit = rows.filter(({ tone }) => tone === 'bad');
  const due = rows.filter(({ tone, fault }) => tone && !fault);
  const [first] = byUrgency;
  const verdict = [
    shown !== rows && `The other ${rows.length - shown.length} expire no sooner. -o json lists all.`,
    unfit.length > 0 &&
      toned('bad', `Expired, missing or unreadable: ${unfit.length} of ${count(rows.length, 'certificate')}.`),
    unfit.length === 0 &&
      first &&
      `Of ${count(rows.length, 'certificate')}, the first to expire is ${first.name} on ${first.host}, in ${first.left}.`,
    unread.length > 0 && toned('bad', `${count(unread.length, 'host')} could not be read.`),
    due.some(({ type }) => type !== 'authority') && `Renew with \`${spell('certs', 'renew')}\`.`,
    due.some(({ type }) => type === 'authority') && `Replace the CAs with \`${spell('certs', 'rotate', 'ca')}\`.`,
    rows.some(({ fault }) => fault) && `\`${spell('apply')}\` replaces what is missing or unreadable.`,
  ];
  return paragraphs(
    rows.length > 0 ? table.map((text, index) => toned(index === 0 ? 'strong' : shown[index - 1]?.tone, text)) : [],
    problemLines(
      'error',
      unread.flatMap(({ problems }) => problems),
    ),
    verdict.flatMap((line) => line || []),
  );
}
