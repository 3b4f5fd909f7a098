// How an operation stands, and what to type next.
import { count, groupedBy, some } from '../../cluster/lists.ts';
import { OPERATIONS, type OperationState, type Progress, type Step, tally } from '../../cluster/operation.ts';
import { kindOf, type Parking, parkingsOf } from '../../inspect/diagnosis/parked.ts';
import { detailLines, problemLines } from './problem.ts';
import { hostTitle, indented, type Line, paragraphs, span, type Tone, toned } from './text.ts';

/** Turns the words of a command into one that can be pasted. */
export type Spell = (...words: string[]) => string;

export const STANDINGS: Record<OperationState, [Tone, string]> = {
  running: ['strong', 'is under way'],
  parked: ['bad', 'is parked, and needs you'],
  waiting: ['notice', 'is waiting'],
  done: ['good', 'is done'],
  incomplete: ['notice', 'ended with hosts skipped'],
  refused: ['bad', 'was refused, and changed nothing'],
  held: ['bad', 'gave way to another operation'],
  failed: ['bad', 'failed'],
  cancelled: ['notice', 'was cancelled'],
};

const CAUSES_IN_FULL = 10;

const placeOf = ({ name, host }: Step) => (host === undefined ? 'The cluster' : hostTitle({ name, address: host }));
const hostsOf = (steps: Step[]) => [...new Set(steps.flatMap(({ host }) => host ?? []))];

export function outcomeLines(progress: Progress, spell: Spell, details: Line[] = []): Line[] {
  const { id, kind, state, steps, startedAt, endedAt, waiting, problems, left } = progress;
  const [tone, standing] = STANDINGS[state];
  const took = endedAt === undefined ? '' : ` after ${span(endedAt - startedAt)}`;
  const changed = hostsOf(steps.filter((step) => tally([step]).changes > 0)).length;
  const commands = nextCommands(progress, spell);
  const width = Math.max(...commands.map(([command]) => command.length));
  const next = commands.map(([command, why]) => `${command.padEnd(width)}  # ${why}`);
  const parked = parkingsOf(steps);
  const inFull = parked.filter(({ alike }) => alike).slice(0, CAUSES_IN_FULL);
  const others = parked.filter((each) => !inFull.includes(each)).flatMap((each) => each.steps);
  return paragraphs(
    ...inFull.map(parkedLines),
    otherParkedLines(others, spell),
    problemLines('error', problems),
    [
      toned(tone, `Operation ${id} (${OPERATIONS[kind]}) ${standing}${took}.`),
      ...indented([
        ...details,
        ...(waiting ? [waiting.reason] : []),
        ...(endedAt !== undefined && changed > 0 ? [`It changed ${count(changed, 'host')}.`] : []),
        ...left,
      ]),
    ],
    next.length > 0 ? ['Next:', ...indented(next)] : [],
  );
}

function parkedLines({ steps }: Parking): Line[] {
  const [{ phase, attempts, problems }] = steps;
  const tries = attempts > 1 ? ` after ${attempts} attempts` : '';
  return [
    toned('bad', `${some(steps.map(placeOf), 20)} parked in ${phase}${tries}:`),
    ...indented(problems.flatMap((problem) => [`[${problem.name}] ${problem.reason}`, ...detailLines(problem)])),
  ];
}

function otherParkedLines(steps: Step[], spell: Spell): Line[] {
  if (steps.length === 0) return [];
  const kinds = groupedBy(steps, kindOf);
  return [
    toned('bad', `Also parked (\`${spell('status', '--output', 'json')}\` gives each reason):`),
    ...indented(
      kinds.map((kind) => `[${kind[0].problems[0]?.name}] in ${kind[0].phase}: ${some(kind.map(placeOf), 8)}`),
    ),
  ];
}

function nextCommands({ kind, state, steps, waiting }: Progress, spell: Spell): [string, string][] {
  const cancel: [string, string] = [spell('cancel'), 'end the operation here'];
  const next: [string, string][] = [];
  if (state === 'parked') {
    const parked = steps.filter((step) => step.state === 'parked');
    const hosts = hostsOf(parked);
    const all = hosts.length > 1 || parked.some(({ host }) => host === undefined);
    next.push([spell('retry', ...(all ? [] : hosts)), 'try again, once the cause is fixed']);
    if (hosts.length > 0) {
      const named = hosts.length > 5 ? hosts.slice(0, 1) : hosts;
      next.push([spell('skip', ...named), `go on without ${named.length > 1 ? 'these hosts' : 'this host'}`]);
    }
    if (kind === 'apply') next.push([spell('apply'), 'if the fix is a change to the cluster file']);
  }
  if (waiting?.trial)
    next.push([spell('approve'), 'commit the upgrade now: the point of no return'], [spell('rollback'), 'go back']);
  else if (waiting?.for === 'approval')
    next.push([spell('approve'), kind === 'rotateKeys' ? 'go on' : 'go on to the other hosts']);
  if (waiting?.for === 'resume') next.push([spell('resume'), 'go on']);
  if (waiting?.until !== undefined)
    next.push([spell('resume', '--wait-for-window'), `stay, and go on when it ${waiting.trial ? 'ends' : 'opens'}`]);
  if ((state === 'parked' || state === 'waiting') && !waiting?.trial) next.push(cancel);
  if (kind === 'apply' && state === 'done')
    next.push([spell('kubeconfig', '--out', 'admin.conf'), 'get credentials for kubectl']);
  if (kind === 'apply' && ['incomplete', 'cancelled', 'failed'].includes(state))
    next.push([spell('plan'), 'see what remains']);
  return next;
}
