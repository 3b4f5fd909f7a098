// An operation's steps, as a grid or as a timeline. It serves both a live operation and a record.
import { useState } from 'preact/hooks';
import { count } from '../../cluster/lists.ts';
import type { Step } from '../../cluster/operation.ts';
import { Dialog } from './dialog.tsx';
import { Grid, Mark } from './grid.tsx';
import { phasesOf, type Row, rowsOf, STATES } from './layout.ts';
import { PAGE, usePage } from './paging.tsx';
import { Problems } from './parts.tsx';
import { Timeline } from './timeline.tsx';
import { span, TONES, whoOf } from './words.ts';

const VIEWS = ['Grid', 'Timeline'];

interface BoardProps {
  steps: Step[];
  hosts: { address: string; name?: string }[];
  from: number;
  /** The end, if there has been one. */
  now: number;
}

function Steps({ row, now }: { row: Row; now: number }) {
  if (row.steps.length === 0) return <p class="faint">This operation has not touched it.</p>;
  return (
    <ol class="steps" tabIndex={0} aria-label="Steps">
      {row.steps.map((step) => (
        <li>
          <Mark step={step} />
          <div>
            <b>{step.phase}</b>{' '}
            <span class="faint">
              {span((step.endedAt ?? now) - step.startedAt)}
              {step.attempts > 1 && `, ${step.attempts} attempts`} {step.waitingFor}
            </span>
            {step.changed.length > 0 && <p class="faint">{step.changed.join(', ')}</p>}
            {step.earlier && <p class="faint">Before it: {step.earlier.phases.join(', ')}. The history has each.</p>}
            <Problems problems={step.problems} />
          </div>
        </li>
      ))}
    </ol>
  );
}

function Tally({ rows }: { rows: Row[] }) {
  // A host with nothing running may have phases still to come.
  const parts = STATES.filter((state) => state !== 'done').flatMap((state) => {
    const amount = rows.filter((row) => row.state === state).length;
    return amount > 0 ? [<b class={TONES[state]}>{`${amount} ${state}`}</b>] : [];
  });
  return (
    <p class="tally">
      <span class="faint">{count(rows.length, 'host')}</span>
      {parts}
    </p>
  );
}

/** A host at rest has the more colour, the further it has come. */
function Mosaic({ rows }: { rows: Row[] }) {
  const phases = phasesOf(rows);
  const reach = ({ steps }: Row) => Math.max(...steps.map(({ phase }) => phases.indexOf(phase) + 1)) / phases.length;
  return (
    <div class="mosaic" aria-hidden="true">
      {rows.map((row) => (
        <span
          class={row.state === 'idle' ? undefined : TONES[row.state]}
          style={{ opacity: row.state === 'done' ? 0.1 + 0.7 * reach(row) : 1 }}
          title={whoOf(row)}
        />
      ))}
    </div>
  );
}

export function Board({ steps, hosts, from, now }: BoardProps) {
  const [view, setView] = useState('Grid');
  const [filter, setFilter] = useState('');
  const [picked, setPicked] = useState<Row>();
  const all = rowsOf(steps, hosts, PAGE);
  const machines = all.filter(({ host }) => host !== undefined);
  const many = machines.length > PAGE;
  const matching = machines.filter((row) => `${row.name} ${row.host}`.includes(filter.trim().toLowerCase()));
  const { shown, more } = usePage(matching);
  const rows = [...shown, ...all.filter(({ host }) => host === undefined)];
  const current = picked && (all.find(({ host }) => host === picked.host) ?? picked);
  return (
    <div class="board">
      <div class="toolbar">
        <Tally rows={machines} />
        {many && (
          <input
            type="search"
            aria-label="Find a host"
            placeholder="Find a host"
            onInput={(event) => setFilter(event.currentTarget.value)}
          />
        )}
        <div class="switch" role="group" aria-label="View">
          {VIEWS.map((name) => (
            <button aria-pressed={view === name} onClick={() => setView(name)}>
              {name}
            </button>
          ))}
        </div>
      </div>
      {many && <Mosaic rows={machines} />}
      <div class="scroll">
        {view === 'Grid' ? (
          <Grid rows={rows} all={all} now={now} onPick={setPicked} />
        ) : (
          <Timeline rows={rows} from={from} now={now} onPick={setPicked} />
        )}
      </div>
      {more}
      {current && (
        <Dialog title={whoOf(current)} onClose={() => setPicked(undefined)}>
          <Steps row={current} now={now} />
          <div class="buttons">
            <button>Close</button>
          </div>
        </Dialog>
      )}
    </div>
  );
}
