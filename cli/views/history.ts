// The audit trail: a table of records, one record as a timeline, and the result of a check.
import { kindsOf } from '../../audit/filter.ts';
import { timelineOf } from '../../audit/timeline.ts';
import type { Actor, Confirmation, OperationRecord, Outcome, Source, Verification } from '../../cluster/audit.ts';
import { count } from '../../cluster/lists.ts';
import { moment } from '../../cluster/words.ts';
import { planLines } from './plan.ts';
import { detailLines, problemLines } from './problem.ts';
import { columns, indented, type Line, oneLine, paragraphs, span, type Tone, toned } from './text.ts';

const SOURCES: Record<Actor['source'], string> = {
  'local-user': 'local user',
  ci: 'CI variables',
  'temporal-certificate': 'Temporal client certificate',
  console: 'console credential',
};
const CONFIRMATIONS: Record<Confirmation, string> = {
  prompt: 'at the prompt',
  flag: 'with --yes',
  'saved-plan': 'as a saved plan',
  program: 'by a program',
};
const REASON_WIDTH = 60;

const toneOf = (outcome: Outcome): Tone | undefined =>
  outcome === 'done' ? undefined : outcome === 'failed' || outcome === 'parked' ? 'bad' : 'notice';

function actorText({ name, source, claimed, detail }: Actor): string {
  return `${name} (${SOURCES[source]}, ${claimed ? 'claimed' : 'checked'}${detail ? `; ${detail}` : ''})`;
}

function kindText(record: OperationRecord): string {
  const [kind = '', ...planned] = kindsOf(record);
  return planned.length > 0 ? `${kind} (${planned.join(', ')})` : kind;
}

function versionText({ versions: { before = 'none', after = 'none' } }: OperationRecord): string {
  return before === after ? before : `${before} -> ${after}`;
}

export function historyLines(records: (OperationRecord & { cluster?: string })[]): Line[] {
  if (records.length === 0) return ['No records.'];
  const rows = records.map((record) => {
    const reason = oneLine(record.reason ?? '');
    return [
      ...(record.cluster === undefined ? [] : [record.cluster]),
      record.id,
      kindText(record),
      record.outcome,
      record.endedAt === undefined ? '-' : span(record.endedAt - record.startedAt),
      versionText(record),
      record.actor.name,
      reason.length > REASON_WIDTH ? `${reason.slice(0, REASON_WIDTH - 3)}...` : reason,
    ];
  });
  const owner = records[0]?.cluster === undefined ? [] : ['CLUSTER'];
  return columns([[...owner, 'ID', 'KIND', 'OUTCOME', 'TOOK', 'VERSION', 'ACTOR', 'REASON'], ...rows]).map(
    (text, index) => {
      const record = records[index - 1];
      return toned(record ? toneOf(record.outcome) : 'strong', text);
    },
  );
}

function sourceText({ path, commit, dirty }: Source): string {
  return `${path} (${commit ? `commit ${commit}${dirty ? ', with uncommitted changes' : ''}` : 'no commit'})`;
}

export function recordLines(record: OperationRecord): Line[] {
  const { id, outcome, supersededBy, actor, confirmation, reason, source, plan, startedAt, endedAt } = record;
  const facts = {
    'Asked by': actorText(actor),
    Confirmed: confirmation && CONFIRMATIONS[confirmation],
    Reason: reason,
    File: source && sourceText(source),
    Extends: source?.layers?.map(sourceText).join(', '),
    Kubernetes: versionText(record),
    Slipway: record.release,
    Started: moment(startedAt),
    ...(endedAt === undefined
      ? { 'Last heard': moment(record.updatedAt) }
      : { Ended: `${moment(endedAt)}, after ${span(endedAt - startedAt)}` }),
    ...record.details,
  };
  const timeline = timelineOf(record).flatMap(({ at, step, event, attempt, actor, text, problems }): Line[] => {
    const where = step ? `${step.name ?? step.host ?? 'cluster'} ${step.phase}: ` : '';
    const took = step?.endedAt !== undefined && event === 'done' ? ` in ${span(step.endedAt - step.startedAt)}` : '';
    const what = `${attempt ? `attempt ${attempt} ` : ''}${event}${took}${actor ? ` by ${actorText(actor)}` : ''}`;
    const tone = event === 'failed' || event === 'parked' ? 'bad' : step ? undefined : 'notice';
    const line = toned(tone, `${moment(at)} ${oneLine(`${where}${what}${text ? `: ${text}` : ''}`)}`);
    return [line, ...problems.flatMap(detailLines)];
  });
  return paragraphs(
    [
      toned('strong', `${id} ${kindText(record)}: ${outcome}${supersededBy ? ` by ${supersededBy}` : ''}`),
      ...indented(columns(Object.entries(facts).flatMap(([name, value]) => (value ? [[`${name}:`, value]] : [])))),
    ],
    plan ? planLines(plan, [...new Set(plan.hosts.flatMap(({ pool }) => pool ?? []))]) : record.summary,
    timeline,
    [...problemLines('error', record.problems), ...problemLines('warning', record.warnings), ...record.left],
  );
}

export function verificationLines({ ok, entries, heads, copies }: Verification): Line[] {
  const table = columns([
    ['COPY', 'STATE', 'ENTRIES'],
    ...copies.map((copy) => [copy.name, copy.state, `${copy.entries}`]),
  ]);
  if (!ok) return paragraphs(table, [toned('bad', 'The audit trail fails the check.')]);
  if (entries === 0) return paragraphs(table, ['The audit trail is empty.']);
  const unread = copies.filter(({ state }) => state === 'unreachable').length;
  return paragraphs(table, [
    toned(
      'good',
      `The audit trail is intact${unread > 0 ? `, but ${count(unread, 'host')} could not be checked` : ''}.`,
    ),
    `Head: ${heads.join(',')}`,
    'Keep it off these hosts. Giving it to --head later shows that nothing up to here was rewritten.',
  ]);
}
