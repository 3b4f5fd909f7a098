// A fleet: its rollout, and its clusters by wave with the troubled ones first.
import { useContext, useState } from 'preact/hooks';
import { clustersIn, type ClusterTurn, type RolloutCommand, type RolloutProgress } from '../../cluster/fleet.ts';
import { isOpen } from '../../cluster/operation.ts';
import type { Problem } from '../../cluster/problem.ts';
import type { ClusterView, FleetView } from '../api.ts';
import { urgencyOf } from './clusters.tsx';
import { Confirmation } from './dialog.tsx';
import { usePage } from './paging.tsx';
import { Alert, Badge, Problems, Title } from './parts.tsx';
import { Proposal } from './proposal.tsx';
import { current, problemsIn, Rights, steerFleet, useLive, useNow } from './server.ts';
import { List } from './tables.tsx';
import { backupOf, driftOf, HealthBadge, nextRunsOf } from './vitals.tsx';
import { linkTo, moment, span } from './words.ts';

interface Action extends Pick<RolloutCommand, 'command' | 'clusters'> {
  title: string;
  warning?: string;
  /** As it was when the button was pressed. */
  waiting?: string;
}

const CANCEL = 'Its open operations end at their next safe point, and nothing is rolled back.';

function Rollout({ rollout }: { rollout: RolloutProgress }) {
  const { id, fleet, actor, state, startedAt, waiting } = rollout;
  const mayAct = useContext(Rights).maySteer && isOpen(state);
  const [asking, setAsking] = useState<Action>();
  const [refusal, setRefusal] = useState<Problem[]>([]);
  const button = (command: Action['command'], title: string, clusters: string[] = [], warning?: string) => (
    <button
      key={title}
      class={warning ? 'danger' : command === 'pause' ? undefined : 'primary'}
      onClick={() => setAsking({ command, title, clusters, warning, waiting: waiting?.reason })}
    >
      {title}
    </button>
  );
  function send({ command, clusters, waiting }: Action, reason?: string) {
    setRefusal([]);
    steerFleet(fleet, { command, clusters, waiting, rollout: id, reason: reason || undefined }).catch(
      (error: unknown) => setRefusal(problemsIn(error)),
    );
  }
  const { shown, more } = usePage(clustersIn(rollout).filter((turn) => turn.state === 'parked'));

  return (
    <section class="card operation" aria-label="Rollout">
      <header>
        <div>
          <h2 aria-live="polite" aria-atomic="true">
            <Badge state={state} /> Rollout{waiting && `: ${waiting.reason}`}
          </h2>
          <p class="faint">
            {id} · {actor} · {moment(startedAt)}
          </p>
        </div>
        {mayAct && (
          <div class="buttons">
            {waiting?.for === 'approval' && button('approve', 'Approve')}
            {waiting?.for === 'resume' ? button('resume', 'Resume') : button('pause', 'Pause')}
            {button('cancel', 'Cancel the rollout', [], CANCEL)}
          </div>
        )}
      </header>
      <Alert problems={refusal} />
      {shown.map(({ name, problems }) => (
        <section key={name} class="notice bad parked" aria-label={`Parked: ${name}`}>
          <header>
            <h3>
              <a href={linkTo('clusters', name)}>{name}</a> is parked
            </h3>
            {mayAct && (
              <div class="buttons">
                {button('retry', `Retry ${name}`, [name])}
                {button('skip', `Skip ${name}`, [name], 'The rollout goes on without it, and leaves it as it is now.')}
              </div>
            )}
          </header>
          <Problems problems={problems} />
        </section>
      ))}
      {more}
      {asking && (
        <Confirmation
          action={asking}
          onClose={(yes, reason) => {
            setAsking(undefined);
            if (yes) send(asking, reason);
          }}
        />
      )}
    </section>
  );
}

function Row({ view: { name, overview }, turn, now }: { view: ClusterView; turn?: ClusterTurn; now: number }) {
  const [backup, drift] = [backupOf(overview, now), driftOf(overview)];
  return (
    <tr>
      <th scope="row">
        <a href={linkTo('clusters', name)}>{name}</a>
      </th>
      <td>
        <HealthBadge overview={overview} />
      </td>
      <td>
        {overview?.version ?? '–'}
        {overview?.upgradingTo && ` → ${overview.upgradingTo}`}
        {overview?.trial && `, trial of ${overview.trial.to}`}
      </td>
      <td>{turn ? <Badge state={turn.state} /> : '–'}</td>
      <td class={drift.tone}>{drift.text}</td>
      <td class={backup.tone}>{backup.text}</td>
      <td class="faint">{nextRunsOf(overview, now)}</td>
    </tr>
  );
}

function Wave({
  wave,
  views,
  rollout,
}: {
  wave: FleetView['waves'][number];
  views: ClusterView[];
  rollout?: RolloutProgress;
}) {
  const { name, approve, parallel, soakSeconds, clusters } = wave;
  const progress = rollout?.waves.find((each) => each.name === name);
  const turnOf = (cluster: string) => progress?.clusters.find((turn) => turn.name === cluster);
  const rank = (view: ClusterView) => (turnOf(view.name)?.state === 'parked' ? -1 : urgencyOf(view));
  const { shown, more } = usePage(
    views.filter((view) => clusters.includes(view.name)).sort((a, b) => rank(a) - rank(b)),
  );
  const terms = [
    approve && 'after an approval',
    `${parallel} at a time`,
    soakSeconds > 0 && `soaks ${span(soakSeconds * 1000)}`,
  ];
  const now = useNow();
  return (
    <section class="card" aria-label={`Wave ${name}`}>
      <header>
        <h2>
          {name} {progress && <Badge state={progress.state} />}
        </h2>
        <p class="faint">{terms.filter(Boolean).join(' · ')}</p>
      </header>
      <List columns={['Cluster', 'Health', 'Kubernetes', 'Rollout', 'Drift', 'Last backup', 'Next runs']}>
        {shown.map((view) => (
          <Row key={view.name} view={view} turn={turnOf(view.name)} now={now} />
        ))}
      </List>
      {more}
    </section>
  );
}

export function FleetPage({ name }: { name: string }) {
  const [fleet, clusters] = [useLive('fleet', { fleet: name }), useLive('clusters')];
  const views = clusters.value?.map((view) => current(view, clusters.stale)) ?? [];
  const rollout = fleet.stale ? undefined : fleet.value?.rollout;
  return (
    <>
      <div class="heading">
        <Title>{`Fleet ${name}`}</Title>
      </div>
      <Alert problems={[...fleet.problems, ...(fleet.value?.problems ?? [])]} />
      {rollout && <Rollout key={rollout.id} rollout={rollout} />}
      {fleet.value?.waves.map((wave) => (
        <Wave key={wave.name} wave={wave} views={views} rollout={rollout} />
      ))}
      <Proposal subject={{ fleet: name }} />
    </>
  );
}
