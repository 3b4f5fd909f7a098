import { type HistoryFilter, ISSUED_KINDS, type OperationRecord, type Outcome } from '../cluster/audit.ts';
import { canonicalIp, isIp } from '../cluster/net.ts';
import { OPERATION_KINDS } from '../cluster/operation.ts';
import { isWork } from '../cluster/plan.ts';
import { refusal } from '../cluster/problem.ts';

const KINDS = [...OPERATION_KINDS, 'create', 'join', 'upgrade', ...ISSUED_KINDS];
const OUTCOMES: Outcome[] = [
  'done',
  'incomplete',
  'failed',
  'refused',
  'held',
  'cancelled',
  'parked',
  'waiting',
  'unfinished',
  'superseded',
];

/** Its kind, then what an `apply` planned. */
export function kindsOf({ kind, plan }: OperationRecord): string[] {
  if (!plan) return [kind];
  const joins = plan.hosts.some(({ action }) => action === 'join');
  return [
    kind,
    ...(plan.create ? ['create'] : joins ? ['join'] : []),
    ...(plan.upgrades.length > 0 ? ['upgrade'] : []),
  ];
}

/** The hosts that it worked on, or planned to. */
function hostsOf({ steps, plan }: OperationRecord): { address: string; name?: string }[] {
  const hosts = new Map<string, string | undefined>();
  for (const { address, name, action } of plan?.hosts ?? []) {
    if (isWork(action)) hosts.set(address, name);
  }
  for (const { host, name } of steps) if (host) hosts.set(host, name ?? hosts.get(host));
  return [...hosts].map(([address, name]) => ({ address, name }));
}

const tidy = (word: string) => word.trim().toLowerCase();

/** A mistyped word must not read as "nothing of the sort happened". */
function among(known: string[], what: string, words: string[] = []): string[] {
  const unknown = words.find((word) => !known.map(tidy).includes(tidy(word)));
  if (unknown === undefined) return words.map(tidy);
  const reason = `There is no ${what} ${JSON.stringify(unknown)}.`;
  throw refusal('History', reason, `Choose from ${known.join(', ')}.`);
}

export function matcherOf(filter: HistoryFilter): (record: OperationRecord) => boolean {
  const { since = -Infinity, until = Infinity } = filter;
  const id = tidy(filter.id ?? '');
  const kinds = among(KINDS, 'kind', filter.kinds);
  const outcomes = among(OUTCOMES, 'outcome', filter.outcomes);
  const hosts = (filter.hosts ?? []).map(tidy).map((host) => (isIp(host) ? canonicalIp(host) : host));
  const actors = (filter.actors ?? []).map(tidy);
  const any = (wanted: string[], holds: (word: string) => boolean) => wanted.length === 0 || wanted.some(holds);
  return (record) =>
    (record.id.startsWith(id) || record.id.endsWith(id)) &&
    record.startedAt < until &&
    record.updatedAt >= since &&
    any(kinds, (kind) => kindsOf(record).map(tidy).includes(kind)) &&
    any(outcomes, (outcome) => outcome === record.outcome) &&
    any(hosts, (host) => hostsOf(record).some(({ address, name }) => host === address || host === name)) &&
    any(actors, (part) => [record, ...record.commands].some(({ actor }) => actor?.name.toLowerCase().includes(part)));
}
