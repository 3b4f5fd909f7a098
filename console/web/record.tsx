// One record of the audit trail.
import type { ComponentChildren } from 'preact';
import { kindsOf } from '../../audit/filter.ts';
import type { Actor, OperationRecord } from '../../cluster/audit.ts';
import { Board } from './board.tsx';
import { versionsOf } from './history.tsx';
import { usePage } from './paging.tsx';
import { Alert, Badge, Fact, Problems, Prose, Title } from './parts.tsx';
import { PlanView } from './plan.tsx';
import { useLive } from './server.ts';
import { linkTo, listed, moment, span, titleOf, whoOf } from './words.ts';

const signed = ({ name, source, claimed }: Actor) => `${name} (${source}${claimed ? ', unverified' : ''})`;

function eventsOf({ steps, commands, waits }: OperationRecord): { at: number; body: ComponentChildren }[] {
  const nameOf = (host: string) => steps.find((step) => step.host === host && step.name)?.name ?? host;
  return [
    ...steps.flatMap((step) =>
      step.failures.map(({ at, attempt, problems }) => ({
        at,
        body: (
          <>
            <b class="bad">
              {whoOf(step)} failed in {step.phase}, attempt {attempt}
            </b>
            <Problems problems={problems} />
          </>
        ),
      })),
    ),
    ...commands.map(({ at, command, hosts, actor, reason }) => ({
      at,
      body: (
        <>
          <b class="busy">
            {command} {listed(hosts.map(nameOf))}
          </b>{' '}
          {actor && `by ${signed(actor)}`}
          {reason && <p>{reason}</p>}
        </>
      ),
    })),
    ...waits.map(({ at, reason }) => ({ at, body: <b class="warn">{reason}</b> })),
  ].sort((a, b) => a.at - b.at);
}

function Body({ record }: { record: OperationRecord }) {
  const { actor, reason, source, versions, details, startedAt, endedAt, updatedAt, plan, supersededBy } = record;
  const steps = record.steps.map((step) => ({ ...step, problems: step.failures.at(-1)?.problems ?? [] }));
  const { shown: events, more } = usePage(eventsOf(record));
  return (
    <>
      <section class="card" aria-label="Summary">
        <dl class="facts">
          <Fact name="Asked by">{signed(actor)}</Fact>
          <Fact name="Started">{moment(startedAt)}</Fact>
          {endedAt !== undefined && <Fact name="Took">{span(endedAt - startedAt)}</Fact>}
          <Fact name="Kubernetes">{versionsOf(versions)}</Fact>
          {source?.commit && <Fact name="Commit">{source.commit.slice(0, 12) + (source.dirty ? ', edited' : '')}</Fact>}
          {supersededBy && <Fact name="Superseded by">{supersededBy}</Fact>}
          {Object.entries(details).map(([name, value]) => (
            <Fact name={name}>{value}</Fact>
          ))}
          {reason && <Fact name="Reason">{reason}</Fact>}
        </dl>
        {[...record.summary, ...record.left].map((text) => (
          <p>
            <Prose text={text} />
          </p>
        ))}
        <Alert problems={record.problems} />
        <Alert problems={record.warnings} tone="warn" />
        {steps.length > 0 && <Board steps={steps} hosts={[]} from={startedAt} now={endedAt ?? updatedAt} />}
      </section>
      {events.length > 0 && (
        <section class="card" aria-label="Failures and decisions">
          <h2>Failures and decisions</h2>
          <ol class="events">
            {events.map(({ at, body }) => (
              <li>
                <time class="faint">{moment(at)}</time>
                <div>{body}</div>
              </li>
            ))}
          </ol>
          {more}
        </section>
      )}
      {plan && <PlanView plan={plan} />}
    </>
  );
}

export function RecordPage({ cluster, id }: { cluster: string; id: string }) {
  const { value, problems } = useLive('record', { cluster, id });
  const { record, damage = [] } = value ?? {};
  return (
    <>
      <div class="heading">
        <Title>{id}</Title>
        {record && <Badge state={record.outcome} />}
        <p class="faint">
          {record && titleOf(record.kind, kindsOf(record))} on <a href={linkTo('clusters', cluster)}>{cluster}</a>
        </p>
      </div>
      <Alert problems={[...problems, ...damage]} />
      {record && <Body record={record} />}
    </>
  );
}
