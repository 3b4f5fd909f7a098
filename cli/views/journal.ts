// Progress as lines for a log: each event once, with its time.
import { posix } from 'node:path';
import { count, some } from '../../cluster/lists.ts';
import { type Progress, type Step, tally } from '../../cluster/operation.ts';
import { moment } from '../../cluster/words.ts';
import { type Line, oneLine, span, type Tone, toned } from './text.ts';

const FIRST_WAIT_MS = 10_000;
const WAIT_EVERY_MS = 30_000;
/** A batch's hosts get lines of their own only for trouble and long waits, and otherwise a count this often. */
const COUNT_EVERY_MS = 10_000;
const FIRST_BATCHED_WAIT_MS = 60_000;

interface Told {
  state: Step['state'];
  reason: string;
  /** The latest attempt that is known to have failed. */
  failed: number;
  nextWaitAt: number;
}

export const whoOf = ({ name, host }: Step) => name ?? host ?? 'cluster';
export const reasonOf = ({ problems }: Step) => problems.map(({ reason }) => reason).join(' ');

const shortName = (what: string) => (/^\/\S+$/.test(what) ? posix.basename(what) : what);
const entry = (at: number, text: string, tone?: Tone) => ({ at, line: toned(tone, `${moment(at)} ${oneLine(text)}`) });

export class Journal {
  readonly #told = new Map<string, Told>();
  #waiting?: string;
  #counted = { text: '', at: -Infinity, done: 0 };

  /** Steps that ended before `since` belong to an earlier command. */
  constructor(readonly since: number) {}

  news({ steps, waiting, state }: Progress, now: number): Line[] {
    const seen = new Map<string, number>();
    const entries = steps.flatMap((step) => {
      // Not the index: a Progress from the memo lacks the steps that are done.
      const key = `${step.host} ${step.phase} ${step.startedAt}`;
      seen.set(key, (seen.get(key) ?? 0) + 1);
      return this.#newsOf(step, `${key} ${seen.get(key)}`, now);
    });
    const reason = state === 'waiting' ? waiting?.reason : undefined;
    if (reason && reason !== this.#waiting) entries.push(entry(now, `waiting: ${reason}`, 'notice'));
    this.#waiting = reason;
    entries.push(...this.#countOf(steps, state === 'running', now));
    return entries.sort((a, b) => a.at - b.at).map(({ line }) => line);
  }

  #countOf(steps: Step[], running: boolean, now: number) {
    if (running && now < this.#counted.at + COUNT_EVERY_MS) return [];
    const batched = steps.filter((step) => step.batched);
    const inState = (wanted: Step['state']) => batched.filter(({ state }) => state === wanted);
    const open = (['parked', 'running'] as const).map((state) => `${inState(state).length} ${state}`);
    const hosts = count(new Set(batched.map(({ host }) => host)).size, 'worker');
    const done = tally(inState('done')).steps;
    // A batch that has just ended no longer answers, and its operation has yet to hear of it.
    if (running && done < this.#counted.done) return [];
    const text = `${hosts} so far: ${open.join(', ')}, ${count(done, 'step')} done`;
    if (batched.length === 0 || text === this.#counted.text) return [];
    this.#counted = { text, at: now, done };
    return [entry(now, text)];
  }

  #newsOf(step: Step, key: string, now: number) {
    const { state, startedAt, endedAt = now, attempts, changed, waitingFor } = step;
    const before = this.#told.get(key);
    const quiet = step.batched && attempts <= 1 && step.problems.length === 0;
    if ((endedAt < this.since && !before) || (quiet && state === 'done')) return [];
    const entries: ReturnType<typeof entry>[] = [];
    const tell = (at: number, text: string, tone?: Tone) =>
      entries.push(entry(at, `${whoOf(step)} ${step.phase}: ${text}`, tone));
    const reason = reasonOf(step);
    const isOld = !before && startedAt < this.since;
    // A step keeps its last failure while it tries again. So a new reason is this attempt's, and an old one may not be.
    const latest = isOld || reason !== before?.reason || state === 'parked' ? attempts : attempts - 1;
    const failed = Math.max(before?.failed ?? 0, reason ? latest : 0);
    const nextWaitAt = before?.nextWaitAt ?? now + (step.batched ? FIRST_BATCHED_WAIT_MS : FIRST_WAIT_MS);
    const told = { state, reason, failed, nextWaitAt };

    if (before) {
      if (state === 'running' && before.state !== 'running') tell(now, 'trying again');
    } else if (!step.batched) {
      if (!isOld) tell(startedAt, 'started');
      else if (state === 'running') tell(now, 'continuing');
    }
    if (state === 'running' && !isOld && failed > (before?.failed ?? 0)) {
      tell(now, `attempt ${failed} failed: ${reason}`, 'notice');
    }
    if (state === 'running' && waitingFor && now >= told.nextWaitAt) {
      tell(now, `waiting (${span(now - startedAt)}): ${waitingFor}`);
      told.nextWaitAt = now + WAIT_EVERY_MS;
    }
    if (state !== before?.state) {
      const what = changed.length > 0 ? `: ${some([...new Set(changed.map(shortName))], 4)}` : '';
      if (state === 'done') tell(endedAt, `done in ${span(endedAt - startedAt)}${what}`);
      else if (state === 'parked') tell(now, `parked: ${reasonOf(step)}`, 'bad');
      else if (state !== 'running') tell(endedAt, state, 'notice');
    }
    this.#told.set(key, told);
    return entries;
  }
}
