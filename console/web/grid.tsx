// Hosts by phases.
import type { Step } from '../../cluster/operation.ts';
import { foremost, phasesOf, type Row } from './layout.ts';
import { span, TONES, whoOf } from './words.ts';

/** State is told by shape as well as by colour. */
const MARKS: Record<Step['state'], string> = { done: '✓', running: '●', parked: '!', skipped: '»', stopped: '■' };

export function Mark({ step, label = step.state }: { step: Pick<Step, 'state'>; label?: string }) {
  return (
    <span class={`mark ${TONES[step.state]}`} role="img" aria-label={label} title={label}>
      {MARKS[step.state]}
    </span>
  );
}

export interface RowsProps {
  rows: Row[];
  now: number;
  onPick: (row: Row) => void;
}

export function RowHead({ row, onPick }: { row: Row } & Pick<RowsProps, 'onPick'>) {
  return (
    <th scope="row">
      <button class="link" onClick={() => onPick(row)}>
        {whoOf(row)}
      </button>
      {row.name && <small>{row.host}</small>}
    </th>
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

export function Grid({ rows, all, now, onPick }: RowsProps & { all: Row[] }) {
  const phases = phasesOf(all.filter(({ host }) => host !== undefined));
  const labelOf = (step: Step) => `${step.phase}: ${step.state}, ${span((step.endedAt ?? now) - step.startedAt)}`;
  return (
    <table class="grid" aria-label="Hosts by phases">
      <thead>
        <tr>
          <th scope="col">Host</th>
          {phases.map((phase) => (
            <th scope="col" class="phase">
              <span>{phase}</span>
            </th>
          ))}
          <th scope="col" class="doing">
            <span class="unseen">Now</span>
          </th>
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={row.host ?? ''} class={row.state}>
            <RowHead row={row} onPick={onPick} />
            {row.host === undefined ? (
              <td colSpan={phases.length + 1} class="wide">
                {[...new Set(row.steps.map(({ phase }) => phase))].map((phase) => {
                  const { state = 'done' } = foremost(row.steps.filter((step) => step.phase === phase)) ?? {};
                  return (
                    <span class="chip">
                      <Mark step={{ state }} /> {phase}
                    </span>
                  );
                })}
              </td>
            ) : (
              <>
                {phases.map((phase) => {
                  const step = foremost(row.steps.filter((each) => each.phase === phase));
                  if (!step && row.steps.some(({ earlier }) => earlier?.phases.includes(phase)))
                    return (
                      <td>
                        <Mark step={{ state: 'done' }} label={`${phase}: done`} />
                      </td>
                    );
                  return <td>{step ? <Mark step={step} label={labelOf(step)} /> : <span class="mark" />}</td>;
                })}
                <Doing row={row} now={now} />
              </>
            )}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
