// One cluster: how it stands, its operation and its hosts.
import type { HostOverview } from '../../inspect/overview.ts';
import { Operation } from './operation.tsx';
import { usePage } from './paging.tsx';
import { Alert, Title } from './parts.tsx';
import { Proposal } from './proposal.tsx';
import { current, useLive, useNow } from './server.ts';
import { List } from './tables.tsx';
import { HealthBadge, Vitals } from './vitals.tsx';
import { linkTo } from './words.ts';

function Hosts({ hosts }: { hosts: HostOverview[] }) {
  const sorted = hosts.toSorted((a, b) => Math.sign(b.troubles.length) - Math.sign(a.troubles.length));
  const { shown, more } = usePage(sorted);
  return (
    <>
      <List columns={['Host', 'Address', 'Role', 'Kubelet', 'State']}>
        {shown.map(({ name, address, role, version, ready, troubles }) => (
          <tr key={address}>
            <th scope="row">{name ?? '–'}</th>
            <td>{address}</td>
            <td>{role}</td>
            <td>{version ?? '–'}</td>
            <td class={troubles.length > 0 ? 'bad' : ready ? 'good' : 'faint'}>
              {troubles.join(' ') || (ready ? 'Ready' : '–')}
            </td>
          </tr>
        ))}
      </List>
      {more}
    </>
  );
}

export function ClusterPage({ name }: { name: string }) {
  const { value, problems, stale } = useLive('cluster', { cluster: name });
  const view = value && current(value, stale);
  const now = useNow();
  const { overview, operation } = view ?? {};
  // The operation's own reading says the same, and sooner.
  const unknown = overview?.problems.filter((problem) => problem.name !== 'Operation') ?? [];
  const unread = operation
    ? []
    : (view?.problems.filter(({ reason }) => !unknown.some((p) => p.reason === reason)) ?? []);
  return (
    <>
      <div class="heading">
        <Title>{name}</Title>
        {view && <HealthBadge overview={overview} />}
        <a href={linkTo('history', name)}>History of {name}</a>
        <Vitals overview={overview} now={now} />
      </div>
      <Alert problems={[...problems, ...unread]} />
      <Alert problems={unknown} tone="warn" />
      {view?.known === false && !operation && <p class="faint">Whether an operation is open is unknown.</p>}
      {view && operation && <Operation key={operation.id} view={view} operation={operation} now={now} />}
      {overview && overview.hosts.length > 0 && (
        <section class="card" aria-label="Hosts">
          <header>
            <h2>Hosts</h2>
            <p class="faint">{overview.file}</p>
          </header>
          <Hosts hosts={overview.hosts} />
        </section>
      )}
      {view && <Proposal subject={{ cluster: name }} />}
    </>
  );
}
