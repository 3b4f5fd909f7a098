// Every known cluster.
import { count } from '../../cluster/lists.ts';
import { isOpen } from '../../cluster/operation.ts';
import type { ClusterView } from '../api.ts';
import { sentenceOf, stateOf } from './standing.ts';
import { Alert, Badge, Problems, Title } from './parts.tsx';
import { useLive, useNow } from './server.ts';
import { HealthBadge, Vitals } from './vitals.tsx';
import { KINDS, linkTo, listed, span, TONES } from './words.ts';

function Card({ view, now }: { view: ClusterView; now: number }) {
  const { name, overview, operation, interrupted } = view;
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
      {unwell.length > 0 && <p class="warn">Unwell: {listed(unwell.map(({ name, address }) => name ?? address))}</p>}
      <Problems problems={overview?.problems ?? []} />
      <footer class={open && state ? `open ${TONES[state]}` : 'faint'}>
        {operation && state ? (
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
  const { value: clusters, problems } = useLive('clusters');
  const now = useNow();
  const open = clusters?.filter(({ operation }) => operation && isOpen(operation.state)) ?? [];
  const parked = open.filter(({ operation }) => operation?.steps.some(({ state }) => state === 'parked'));
  return (
    <>
      <div class="heading">
        <Title>Clusters</Title>
        <p role="status" class="faint">
          {clusters && `${count(clusters.length, 'cluster')}, ${count(open.length, 'open operation')}.`}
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
