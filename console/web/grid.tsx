// Hosts by phases.
import { groupedBy } from '../../cluster/lists.ts';
import type { Step } from '../../cluster/operation.ts';
import { foremost, phasesOf, type Row } from './layout.ts';
import { HostTable, type RowsProps } from './tables.tsx';
import { span, TONES } from './words.ts';

/** State is told by shape as well as by colour. */
const MARKS: Record<Step['state'], string> = { done: '✓', running: '●', parked: '!', skipped: '»', stopped: '■' };

export function Mark({ step, label = step.state }: { step: Pick<Step, 'state'>; label?: string }) {
  return (
    <span class={`mark ${TONES[step.state]}`} role="img" aria-label={label} title={label}>
      {MARKS[step.state]}
    </span>
  );
}

function Doing({ row, now }: { row: Row; now: number }) {
  const step = foremost(row.steps);
  if (!step || step.state === 'done') return <td class="doing" />;
  const detail = step.state === 'running' ? `${span(now - step.startedAt)} ${step.waitingFor ?? ''}` : step.state;
  return (
    <td class={`doing ${TONES[step.state]}`} title={step.waitingFor}>
      <b>{step.phase}</b> {detail}
    </td>
  );
}

function Cell({ row, phase, now }: { row: Row; phase: string; now: number }) {
  const step = foremost(row.steps.filter((each) => each.phase === phase));
  if (step)
    return <Mark step={step} label={`${phase}: ${step.state}, ${span((step.endedAt ?? now) - step.startedAt)}`} />;
  const folded = row.steps.some(({ earlier }) => earlier?.phases.includes(phase));
  return folded ? <Mark step={{ state: 'done' }} label={`${phase}: done`} /> : <span class="mark" />;
}

/** The work on the cluster as a whole has phases of its own, which get no columns. */
function Chips({ steps, width }: { steps: Step[]; width: number }) {
  return (
    <td colSpan={width} class="wide">
      {groupedBy(steps, ({ phase }) => phase).map((group) => (
        <span class="chip">
          <Mark step={foremost(group) ?? group[0]} /> {group[0].phase}
        </span>
      ))}
    </td>
  );
}

export function Grid({ all, now, ...table }: RowsProps & { all: Row[]; now: number }) {
  const phases = phasesOf(all.filter(({ host }) => host !== undefined));
  const head = (
    <>
      {phases.map((phase) => (
        <th scope="col" class="phase">
          <span>{phase}</span>
        </th>
      ))}
      <th scope="col" class="doing">
        <span class="unseen">Now</span>
      </th>
    </>
  );
  const cellsOf = (row: Row) =>
    row.host === undefined ? (
      <Chips steps={row.steps} width={phases.length + 1} />
    ) : (
      <>
        {phases.map((phase) => (
          <td>
            <Cell row={row} phase={phase} now={now} />
          </td>
        ))}
        <Doing row={row} now={now} />
      </>
    );
  return <HostTable class="grid" label="Hosts by phases" head={head} cellsOf={cellsOf} {...table} />;
}
