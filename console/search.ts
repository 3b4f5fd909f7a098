// Searches the history of several clusters at once.
import { z } from 'zod';
import { kindsOf, matcherOf } from '../audit/filter.ts';
import { problemsOf } from '../client/problems.ts';
import type { OperationRecord } from '../cluster/audit.ts';
import type { HistoryPage, HistoryRow } from './api.ts';
import type { ClusterWatcher } from './watcher.ts';

export const searchQuery = z.object({
  q: z.string().max(500).default(''),
  cluster: z.string().optional(),
  outcome: z.string().optional(),
  actor: z.string().max(500).optional(),
  host: z.string().max(500).optional(),
  since: z.coerce.number().default(0),
  until: z.coerce.number().default(Infinity),
  limit: z.coerce.number().int().positive().default(50),
});

function wordsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(wordsIn) : [];
}

const texts = new WeakMap<OperationRecord, string>();

/** All that a record says: names, reasons, errors, log lines and diffs. */
function textOf(record: OperationRecord): string {
  const planned = [record.plan?.create && 'create', record.plan?.upgrades.length && 'upgrade'];
  const text = texts.get(record) ?? wordsIn([record, planned]).join('\n').toLowerCase();
  texts.set(record, text);
  return text;
}

function rowOf(cluster: string, record: OperationRecord): HistoryRow {
  const { id, kind, actor, reason, versions, startedAt, endedAt, outcome, steps } = record;
  const hosts = new Set(steps.flatMap(({ host }) => host ?? [])).size;
  return { cluster, kinds: kindsOf(record), id, kind, actor, reason, versions, startedAt, endedAt, outcome, hosts };
}

export async function search(watchers: ClusterWatcher[], query: z.infer<typeof searchQuery>): Promise<HistoryPage> {
  const words = query.q.toLowerCase().split(/\s+/);
  const concerns = matcherOf({ actors: query.actor ? [query.actor] : [], hosts: query.host ? [query.host] : [] });
  const matches = (record: OperationRecord) =>
    concerns(record) &&
    (query.outcome ?? record.outcome) === record.outcome &&
    record.startedAt < query.until &&
    (record.endedAt ?? record.updatedAt) >= query.since &&
    words.every((word) => textOf(record).includes(word));

  const unread: HistoryPage['unread'] = [];
  const chosen = watchers.filter(({ known }) => (query.cluster ?? known.name) === known.name);
  const found = await Promise.all(
    chosen.map(async (watcher) => {
      const cluster = watcher.known.name;
      try {
        const { records, damage } = await watcher.history();
        if (damage.length > 0) unread.push({ cluster, problems: damage });
        return records.filter(matches).map((record) => rowOf(cluster, record));
      } catch (error) {
        unread.push({ cluster, problems: problemsOf(error) });
        return [];
      }
    }),
  );
  const rows = found.flat().sort((a, b) => b.startedAt - a.startedAt);
  return { rows: rows.slice(0, query.limit), total: rows.length, unread };
}
