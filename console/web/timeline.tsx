// Each host's steps along one axis of time.
import type { Row } from './layout.ts';
import { HostTable, type RowsProps } from './tables.tsx';
import { span, TONES } from './words.ts';

const TICKS = [0, 0.25, 0.5, 0.75];

export function Timeline({ from, now, ...table }: RowsProps & { from: number; now: number }) {
  const share = (ms: number) => `${(100 * ms) / Math.max(1, now - from)}%`;
  const head = (
    <th scope="col" class="axis">
      {TICKS.map((tick) => (
        <span>{span(tick * (now - from))}</span>
      ))}
    </th>
  );
  const cellsOf = (row: Row) => (
    <td>
      <div class="track">
        {row.steps.map(({ phase, state, attempts, startedAt, endedAt = now }) => {
          const tries = attempts > 1 ? `, ${attempts} attempts` : '';
          const label = `${phase}: ${state}, at ${span(startedAt - from)} for ${span(endedAt - startedAt)}${tries}`;
          const style = { left: share(startedAt - from), width: share(endedAt - startedAt) };
          const tone = state === 'done' && attempts > 1 ? 'warn' : TONES[state];
          return (
            <span class={`bar ${tone}`} style={style} role="img" aria-label={label} title={label}>
              <span>{phase}</span>
            </span>
          );
        })}
      </div>
    </td>
  );
  return <HostTable class="timeline" label="Timeline" head={head} cellsOf={cellsOf} {...table} />;
}
