// Every known cluster.
import { count } from '../../cluster/lists.ts';
import { isOpen } from '../../cluster/operation.ts';
import { hasDrifted } from '../../inspect/overview.ts';
import type { ClusterView } from '../api.ts';
import { Alert, Badge, Problems, Title } from './parts.tsx';
import { current, useLive, useNow } from './server.ts';
import { sentenceOf, stateOf } from './standing.ts';
import { HealthBadge, Vitals } from './vitals.tsx';
import { KINDS, linkTo, listed, span, TONES } from './words.ts';

const HOSTS_TOLD = 3;

/** From the most to the least in need of attention. */
export function urgencyOf({ overview, operation, known }: ClusterView): number {
  const health = overview?.health;
  const parked = operation?.steps.some(({ state }) => state === 'parked');
  return [
    health === 'down',
    parked,
    health === 'degraded',
    health === 'unknown' || (overview && !known),
    overview && (overview.backupOverdue ?? hasDrifted(overview)),
    operation && isOpen(operation.state),
    true,
  ].indexOf(true);
}

function Card({ view, now }: { view: ClusterView; now: number }) {
  const { name, overview, operation, interrupted, known, problems } = view;
  const unwell = overview?.hosts.filter(({ troubles }) => troubles.length > 0) ?? [];
  const state = operation && stateOf(operation, interrupted);
  const open = operation && isOpen(operation.state);
  return (
    <li class="card cluster">
      <header>
        <h2>
          <a href={linkTo('clusters', name)}>{name}</a>
        </h2>
        <HealthBadge overview={overview} />
      </header>
      <Vitals overview={overview} now={now} />
      {unwell.slice(0, HOSTS_TOLD).map((host) => (
        <p class="warn">
          <b>{host.name ?? host.address}</b>: {host.troubles[0]}
        </p>
      ))}
      {unwell.length > HOSTS_TOLD && (
        <p class="warn">Also unwell: {listed(unwell.slice(HOSTS_TOLD).map((host) => host.name ?? host.address))}</p>
      )}
      <Problems
        problems={[...(overview?.problems.filter((problem) => problem.name !== 'Operation') ?? []), ...problems]}
      />
      <footer class={open && state ? `open ${TONES[state]}` : 'faint'}>
        {!known ? (
          'Whether an operation is open is unknown.'
        ) : operation && state ? (
          <>
            <Badge state={state} />
            <span>
              <b>{KINDS[operation.kind]}</b>{' '}
              {open ? sentenceOf(operation, interrupted) : `ended ${span(now - (operation.endedAt ?? now))} ago.`}
            </span>
          </>
        ) : (
          'No open operation.'
        )}
      </footer>
    </li>
  );
}

export function ClustersPage() {
  const { value, problems, stale } = useLive('clusters');
  const clusters = value?.map((view) => current(view, stale)).sort((a, b) => urgencyOf(a) - urgencyOf(b));
  const unknown = clusters?.filter(({ known }) => !known).map(({ name }) => name) ?? [];
  const now = useNow();
  const open = clusters?.filter(({ operation }) => operation && isOpen(operation.state)) ?? [];
  const parked = open.filter(({ operation }) => operation?.steps.some(({ state }) => state === 'parked'));
  return (
    <>
      <div class="heading">
        <Title>Clusters</Title>
        <p role="status" class="faint">
          {clusters && count(clusters.length, 'cluster')}
          {clusters &&
            (unknown.length > 0 && open.length === 0
              ? '.'
              : `, ${unknown.length > 0 ? 'at least ' : ''}${count(open.length, 'open operation')}.`)}
          {unknown.length > 0 && <b class="warn"> Operations unknown: {listed(unknown)}.</b>}
          {parked.length > 0 && <b class="bad"> Parked: {listed(parked.map(({ name }) => name))}.</b>}
        </p>
      </div>
      <Alert problems={problems} />
      {clusters?.length === 0 && (
        <p class="card empty">
          No cluster is known yet. <code>slipway apply</code> puts one here, as does <code>slipway console FILE</code>.
        </p>
      )}
      <ul class="clusters">
        {clusters?.map((view) => (
          <Card key={view.name} view={view} now={now} />
        ))}
      </ul>
    </>
  );
}
