// Progress as one screen: a row for each host, those in trouble first.
import { count, groupedBy } from '../../cluster/lists.ts';
import { OPERATIONS, type Progress, type Step, tally } from '../../cluster/operation.ts';
import { reasonOf, whoOf } from './journal.ts';
import { columns, type Line, oneLine, reworded, span, type Tone, toned } from './text.ts';

/** In the order of the rows. */
const STANDINGS = ['parked', 'retrying', 'running', 'stopped', 'skipped', 'done'] as const;
type Standing = (typeof STANDINGS)[number];
const TONES: Partial<Record<Standing, Tone>> = { parked: 'bad', retrying: 'notice', skipped: 'notice', done: 'faint' };
const LONGEST_NAME = 24;
/** Room for most phases, so that the columns seldom jump. */
const LEAST_WIDTHS = [0, 8, 18, 5];

const standingOf = (step: Step): Standing =>
  step.state === 'running' && step.problems.length > 0 ? 'retrying' : step.state;
const rankOf = (step: Step) => STANDINGS.indexOf(standingOf(step));

function clipped(text: string, width: number): string {
  const characters = Array.from(text);
  return characters.length > width ? `${characters.slice(0, Math.max(0, width - 1)).join('')}…` : text;
}

/** A host is shown by its most urgent open step, or else by its last. */
function rowOf(steps: [Step, ...Step[]]) {
  const open = steps.filter(({ endedAt }) => endedAt === undefined).sort((a, b) => rankOf(a) - rankOf(b));
  const step = open[0] ?? steps.at(-1) ?? steps[0];
  return { step, steps, standing: standingOf(step) };
}

function detailOf({ step, steps, standing }: ReturnType<typeof rowOf>): string {
  if (standing === 'parked') return reasonOf(step);
  if (standing === 'retrying') return `attempt ${step.attempts}: ${step.waitingFor ?? reasonOf(step)}`;
  if (standing === 'running') return step.waitingFor ?? '';
  const all = tally(steps);
  return `${count(all.steps, 'step')}, ${count(all.changes, 'change')}`;
}

export function boardLines(
  progress: Progress,
  now: number,
  { width, height }: { width: number; height: number },
): Line[] {
  const { kind, id, startedAt, endedAt = now, steps, waiting } = progress;
  const rows = groupedBy(steps, ({ host }) => host ?? '')
    .map(rowOf)
    .sort((a, b) => rankOf(a.step) - rankOf(b.step));
  const done = count(tally(steps.filter(({ state }) => state === 'done')).steps, 'step');
  const head = [
    toned('strong', oneLine(`${OPERATIONS[kind]} ${id}: ${span(endedAt - startedAt)}, ${done} done`)),
    ...(waiting ? [toned('notice', oneLine(waiting.reason))] : []),
  ];
  const room = height - head.length;
  const shown = rows.length <= room ? rows : rows.slice(0, Math.max(0, room - 1));
  const table = columns(
    shown.map((row) => [
      clipped(whoOf(row.steps.findLast(({ name }) => name) ?? row.step), LONGEST_NAME),
      row.standing,
      row.step.phase,
      span((row.step.endedAt ?? now) - row.step.startedAt),
      detailOf(row),
    ]),
    LEAST_WIDTHS,
  );
  const hidden = groupedBy(rows.slice(shown.length), ({ standing }) => standing);
  const rest = hidden.map((group) => `${group.length} ${group[0].standing}`).join(', ');
  return [
    ...head,
    ...shown.map(({ standing }, index) => toned(TONES[standing], `  ${table[index] ?? ''}`)),
    ...(rest ? [toned('faint', `  and ${rest}`)] : []),
  ]
    .slice(0, Math.max(1, height))
    .map((line) => reworded(line, (text) => clipped(text, width)));
}
