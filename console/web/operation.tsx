// The open or latest operation, and the buttons that steer it.
import { useContext, useRef, useState } from 'preact/hooks';
import { count } from '../../cluster/lists.ts';
import { type Command, isOpen, type Progress, WHOLE_CLUSTER } from '../../cluster/operation.ts';
import type { Problem } from '../../cluster/problem.ts';
import { type Parking, parkingsOf } from '../../inspect/diagnosis/parked.ts';
import type { ClusterView } from '../api.ts';
import { Board } from './board.tsx';
import { Confirmation } from './dialog.tsx';
import { Alert, Badge, Problems, Prose } from './parts.tsx';
import { problemsIn, Rights, steer } from './server.ts';
import { sentenceOf, stateOf } from './standing.ts';
import { KINDS, linkTo, listed, moment, span, whoOf } from './words.ts';

interface Action {
  command: Command;
  /** What a screen reader hears, and what is confirmed. */
  title: string;
  /** Said when it is confirmed. */
  warning?: string;
}

type Act = (action: Action) => void;

const CANCEL: Action = {
  command: { command: 'cancel' },
  title: 'Cancel the operation',
  warning: 'It ends at the next safe point. Nothing is rolled back, and a later apply goes on from there.',
};

/** Hosts that failed in the same way share one panel. */
function Parked({ steps, alike, act }: Parking & { act: Act }) {
  const [{ phase, attempts, problems }] = steps;
  const hosts = steps.flatMap(({ host }) => host ?? []);
  const who = listed(steps.map(whoOf));
  const retry: Action = {
    command: { command: 'retry', hosts: steps.map(({ host = WHOLE_CLUSTER }) => host) },
    title: `Retry ${who}`,
  };
  const warning = 'The operation goes on without it, and leaves it as it is now.';
  const skip: Action = { command: { command: 'skip', hosts }, title: `Skip ${who}`, warning };
  return (
    <section class="notice bad parked" aria-label={`Parked: ${who}`}>
      <header>
        <h3>
          {who} parked in {phase} <small>after {count(attempts, 'attempt')}</small>
        </h3>
        {useContext(Rights).maySteer && (
          <div class="buttons">
            <button class="primary" aria-label={retry.title} onClick={() => act(retry)}>
              Retry
            </button>
            {hosts.length > 0 && (
              <button aria-label={skip.title} onClick={() => act(skip)}>
                Skip
              </button>
            )}
          </div>
        )}
      </header>
      {!alike && <p class="faint">This is what {whoOf(steps[0])} says. Each host's name below opens its own steps.</p>}
      <Problems problems={problems} />
    </section>
  );
}

function Controls({ operation, interrupted, act }: { operation: Progress; interrupted: boolean; act: Act }) {
  const awaited = operation.waiting?.for;
  const button = (command: 'approve' | 'resume' | 'pause', title: string) => (
    <button
      key={command}
      class={command === 'pause' ? undefined : 'primary'}
      onClick={() => act({ command: { command }, title })}
    >
      {title}
    </button>
  );
  return (
    <div class="buttons">
      {awaited === 'approval' && button('approve', 'Approve')}
      {awaited === 'resume' || interrupted ? button('resume', 'Resume') : button('pause', 'Pause')}
      <button key="cancel" class="danger" onClick={() => act(CANCEL)}>
        Cancel
      </button>
    </div>
  );
}

export function Operation({ view, operation, now }: { view: ClusterView; operation: Progress; now: number }) {
  const { id, kind, actor, state, steps, startedAt, endedAt = now, waiting, left } = operation;
  const { maySteer } = useContext(Rights);
  const [asking, setAsking] = useState<Action>();
  const [sent, setSent] = useState<{ title: string; at: number }>();
  const [refusal, setRefusal] = useState<Problem[]>([]);
  const heading = useRef<HTMLHeadingElement>(null);

  function send({ command, title }: Action, reason?: string) {
    // The button is about to disappear, and would take the focus with it.
    heading.current?.focus();
    setRefusal([]);
    steer(view.name, { ...command, operation: id, reason: reason || undefined }).then(
      () => setSent({ title, at: Date.now() }),
      (error: unknown) => setRefusal(problemsIn(error)),
    );
  }
  const act: Act = setAsking;
  const notes = [...(waiting ? [waiting.reason] : []), ...left];

  return (
    <section class="card operation" aria-label="Operation">
      <header>
        <div>
          <h2 ref={heading} tabIndex={-1} aria-live="polite" aria-atomic="true">
            <Badge state={stateOf(operation, view.interrupted)} /> {KINDS[kind]}{' '}
            {sentenceOf(operation, view.interrupted)}
          </h2>
          <p class="faint">
            <a href={linkTo('history', view.name, id)}>{id}</a> · {actor} · {moment(startedAt)} ·{' '}
            {span(Math.max(1000, endedAt - startedAt))}
          </p>
        </div>
        <p role="status" class="busy">
          {sent && now - sent.at < 5000 && `Sent: ${sent.title}`}
        </p>
        {isOpen(state) && maySteer && <Controls operation={operation} interrupted={view.interrupted} act={act} />}
      </header>
      <Alert problems={[...refusal, ...view.problems, ...operation.problems]} />
      {parkingsOf(steps).map((parking) => (
        <Parked key={`${parking.steps[0].host} ${parking.steps[0].phase}`} {...parking} act={act} />
      ))}
      <div class="notice warn">
        {notes.map((text) => (
          <p>
            <Prose text={text} />
          </p>
        ))}
        <Problems problems={operation.warnings} />
      </div>
      <Board steps={steps} hosts={isOpen(state) ? (view.overview?.hosts ?? []) : []} from={startedAt} now={endedAt} />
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
