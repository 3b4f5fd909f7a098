// The audit trail for a spreadsheet: a row for each record, followed by one for each thing that happened in it.
import { stringify } from 'csv-stringify/sync';
import { kindsOf } from '../../audit/filter.ts';
import { timelineOf } from '../../audit/timeline.ts';
import type { Actor, OperationRecord } from '../../cluster/audit.ts';
import { oneLine } from './text.ts';

const COLUMNS = [
  ...['id', 'time', 'kind', 'outcome', 'event', 'host', 'name', 'phase', 'attempt', 'seconds'],
  ...['actor', 'actor_source', 'actor_claimed', 'actor_detail', 'confirmation', 'reason'],
  ...['commit', 'dirty', 'version_before', 'version_after', 'detail'],
];

const time = (at: number) => new Date(at).toISOString();
const seconds = (from: number, to: number | undefined) =>
  to === undefined ? undefined : Math.max(0, to - from) / 1000;
const who = (actor: Actor | undefined) =>
  actor && { actor: actor.name, actor_source: actor.source, actor_claimed: actor.claimed, actor_detail: actor.detail };

function rowsOf(record: OperationRecord): object[] {
  const { id, outcome, startedAt, confirmation, reason, source, versions, details, summary, problems } = record;
  const common = { id, kind: kindsOf(record).join(' '), outcome };
  const facts = Object.entries(details).map(([name, value]) => `${name}: ${value}`);
  const first = {
    ...common,
    time: time(startedAt),
    event: 'record',
    seconds: seconds(startedAt, record.endedAt),
    ...who(record.actor),
    confirmation,
    reason,
    commit: source?.commit,
    dirty: source?.layers?.some(({ dirty }) => dirty !== false) ? true : source?.dirty,
    version_before: versions.before,
    version_after: versions.after,
    detail: [...facts, ...summary, ...problems.map((problem) => problem.reason)].join('; '),
  };
  const moments = timelineOf(record).map(({ at, step, event, attempt, actor, text }) => ({
    ...common,
    time: time(at),
    event,
    host: step?.host,
    name: step?.name,
    phase: step?.phase,
    attempt,
    seconds: step && event === step.state ? seconds(step.startedAt, step.endedAt) : undefined,
    ...who(actor),
    [actor ? 'reason' : 'detail']: text,
  }));
  return [first, ...moments];
}

export function historyCsv(records: OperationRecord[]): string {
  return stringify(records.flatMap(rowsOf), {
    columns: COLUMNS,
    header: true,
    bom: true,
    record_delimiter: 'windows',
    escape_formulas: true,
    quoted_string: true,
    // A spreadsheet may split cells at semicolons instead of commas, and then takes no notice of the quotes.
    cast: { string: (text) => oneLine(text).replace(/;(?=[ "]*[=+@-])/g, ";'"), boolean: String },
  });
}
