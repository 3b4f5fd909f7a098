// Each host's steps along one axis of time.
import { RowHead, type RowsProps } from './grid.tsx';
import { span, TONES } from './words.ts';

const TICKS = [0, 0.25, 0.5, 0.75];

export function Timeline({ rows, from, now, onPick }: RowsProps & { from: number }) {
  const share = (ms: number) => `${(100 * ms) / Math.max(1, now - from)}%`;
  return (
    <table class="timeline" aria-label="Timeline">
      <thead>
        <tr>
          <th scope="col">Host</th>
          <th scope="col" class="axis">
            {TICKS.map((tick) => (
              <span>{span(tick * (now - from))}</span>
            ))}
          </th>
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={row.host ?? ''} class={row.state}>
            <RowHead row={row} onPick={onPick} />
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
          </tr>
        ))}
      </tbody>
    </table>
  );
}
