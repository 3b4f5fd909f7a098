// The audit trail of all clusters, searchable.
import { useState } from 'preact/hooks';
import type { OperationRecord, Outcome } from '../../cluster/audit.ts';
import { count } from '../../cluster/lists.ts';
import type { HistoryRow } from '../api.ts';
import { Alert, Badge, Title } from './parts.tsx';
import { useLive } from './server.ts';
import { List } from './tables.tsx';
import { linkTo, moment, span, titleOf } from './words.ts';

const PAGE = 50;
const OUTCOMES: Outcome[] = [
  ...(['done', 'incomplete', 'failed', 'refused', 'cancelled', 'held'] as const),
  ...(['parked', 'waiting', 'unfinished', 'superseded'] as const),
];

const FIELDS = ['q', 'actor', 'host', 'outcome', 'from', 'to'] as const;
type Search = Partial<Record<(typeof FIELDS)[number], string>>;

/** The search is in the address, so that it can be linked, and coming back from a record finds it as it was. */
function useSearch(): [Search, (search: Search) => void] {
  const [path = '', query] = location.hash.split('?');
  const [search, setSearch] = useState<Search>(Object.fromEntries(new URLSearchParams(query)));
  return [
    search,
    (next) => {
      const text = new URLSearchParams(FIELDS.flatMap((name) => (next[name] ? [[name, next[name]]] : []))).toString();
      history.replaceState(null, '', text ? `${path}?${text}` : path);
      setSearch(next);
    },
  ];
}

export function versionsOf({ before, after }: OperationRecord['versions']): string {
  return before && after && before !== after ? `${before} → ${after}` : (after ?? before ?? '–');
}

/** Local midnight, `later` days after a date field's day. */
function midnight(day: string, later = 0): string {
  const date = new Date(`${day}T00:00`);
  return String(date.setDate(date.getDate() + later) || '');
}

function Entry({ row }: { row: HistoryRow }) {
  const { cluster, id, kind, actor, reason, versions, startedAt, endedAt, outcome, hosts } = row;
  return (
    <tr>
      <th scope="row">
        <a href={linkTo('history', cluster, id)}>{moment(startedAt)}</a>
      </th>
      <td>{cluster}</td>
      <td>{titleOf(kind, row.kinds)}</td>
      <td>
        <Badge state={outcome} />
      </td>
      <td>{versionsOf(versions)}</td>
      <td>{hosts || '–'}</td>
      <td>{endedAt === undefined ? '–' : span(endedAt - startedAt)}</td>
      <td>{actor.name}</td>
      <td class="reason">{reason}</td>
    </tr>
  );
}

export function HistoryPage({ cluster = '' }: { cluster?: string }) {
  const [search, setSearch] = useSearch();
  const [limit, setLimit] = useState(PAGE);
  const { q = '', actor = '', host = '', outcome = '', from = '', to = '' } = search;
  const query = {
    q,
    actor,
    host,
    outcome,
    cluster,
    since: midnight(from),
    until: midnight(to, 1),
    limit: String(limit),
  };
  const given = Object.entries(query).filter(([, value]) => value !== '');
  const { value: page, problems } = useLive('history', Object.fromEntries(given));
  const field = (name: keyof typeof search) => ({
    value: search[name] ?? '',
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
      setSearch({ ...search, [name]: currentTarget.value }),
  });
  const unread = page?.unread.flatMap((each) =>
    each.problems.map((problem) => ({ ...problem, name: [each.cluster, problem.host].join(' ').trim() })),
  );
  return (
    <>
      <div class="heading">
        <Title>{cluster ? `History of ${cluster}` : 'History'}</Title>
        <p role="status" class="faint">
          {page ? count(page.total, 'record') : 'Reading the hosts…'}
        </p>
      </div>
      <Alert problems={[...problems, ...(unread ?? [])]} />
      <section class="card" aria-label="Records">
        <div class="search" role="search">
          <label>
            Search
            <input
              type="search"
              maxLength={500}
              placeholder="A host, person, reason, error or line of a diff"
              {...field('q')}
            />
          </label>
          <label>
            Person <input maxLength={500} size={12} {...field('actor')} />
          </label>
          <label>
            Host <input maxLength={500} size={12} {...field('host')} />
          </label>
          <label>
            Outcome
            <select {...field('outcome')}>
              <option value="">any</option>
              {OUTCOMES.map((name) => (
                <option>{name}</option>
              ))}
            </select>
          </label>
          <label>
            From
            <input type="date" {...field('from')} />
          </label>
          <label>
            To
            <input type="date" {...field('to')} />
          </label>
        </div>
        <List columns={['Started', 'Cluster', 'Kind', 'Outcome', 'Version', 'Hosts', 'Took', 'By', 'Reason']}>
          {page?.rows.map((row) => (
            <Entry key={`${row.cluster} ${row.id}`} row={row} />
          ))}
        </List>
        {page?.total === 0 && <p class="empty">No record matches.</p>}
        {page && page.total > page.rows.length && (
          <button onClick={() => setLimit(limit * 4)}>Show older records</button>
        )}
      </section>
    </>
  );
}
