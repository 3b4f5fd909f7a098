import { setTimeout as sleep } from 'node:timers/promises';
import type { Changes, Host } from '../../access/host.ts';
import type { Addon } from '../../cluster/addons.ts';
import { withCause } from '../../cluster/cause.ts';
import { Failure, messageOf, type Verdict } from '../../cluster/problem.ts';
import type { Contact } from '../../cluster/site.ts';
import type { Settings } from '../../cluster/spec.ts';

/** One try of one activity on one host. */
export interface Attempt {
  host: Host;
  contact: Contact;
  /** Fenced with this attempt's token. Absent from a survey, where touching it is a bug and throws. */
  readonly change: Changes;
  /** How often `change` has been used. */
  changesBegun: number;
  epoch: number;
  operation: string;
  signal: AbortSignal;
  pollMs: number;
  /** Where downloads are kept on the executor's machine. */
  cache: string;
  /** The same settings, with the places where the executor's machine has their artifacts and secrets. */
  locate(settings: Settings): Settings;
  locateAddon(addon: Addon): Addon;
  /** Tells the operator what a wait is for. */
  waiting(reason: string | undefined): void;
  /** Tells the operator what was changed. */
  did(what: string): void;
  /**
   * Runs work that must not be left half done, such as a restart. An executor that is told to stop lets it finish, and
   * begins no other. `what` completes "Waiting to finish ...". Sections may nest, and `work` uses this same attempt.
   */
  uninterrupted<T>(what: string, work: () => Promise<T>): Promise<T>;
}

/** Much ends within a second, and what does not is asked ever less often. */
export const pauseAfter = (round: number, pollMs: number) => pollMs * Math.min(4, 0.25 + round / 10);

/** Asks a gate until it says go. `evidence` is gathered only when it refuses or the time is up. */
export async function until(
  at: Attempt,
  seconds: number,
  gate: () => Promise<Verdict>,
  evidence?: () => Promise<string[]>,
): Promise<void> {
  const deadline = Date.now() + seconds * 1000;
  for (let round = 1; ; round++) {
    const answer = await gate();
    if (answer.verdict === 'go') break;
    const { verdict, ...problem } = answer;
    if (verdict === 'refuse' || Date.now() >= deadline) {
      const lines = await evidence?.().catch((error: unknown) => [`No log could be read: ${messageOf(error)}`]);
      throw new Failure(verdict === 'refuse' ? 'refused' : 'not-ready', {
        ...problem,
        reason: verdict === 'refuse' ? problem.reason : `After ${seconds} s: ${problem.reason}`,
        evidence: [...(problem.evidence ?? []), ...(lines ?? [])],
      });
    }
    at.waiting(problem.reason);
    await sleep(pauseAfter(round, at.pollMs), undefined, { signal: at.signal });
  }
  at.waiting(undefined);
}

/** As `until`, for a program that has a log. A refusal means that it keeps exiting. */
export async function untilUp(
  at: Attempt,
  seconds: number,
  gate: () => Promise<Verdict>,
  log: () => Promise<string[]>,
): Promise<void> {
  let last: Verdict | undefined;
  await until(at, seconds, async () => (last = await gate().finally(() => (last = undefined)))).catch(
    async (error: unknown) => {
      if (!(error instanceof Failure) || !last) throw error;
      const lines = await log().catch(() => []);
      const fate = error.kind === 'refused' ? 'exited' : 'running';
      throw new Failure(error.kind, ...error.problems.map((problem) => withCause(problem, lines, fate)));
    },
  );
}

/** Lets time pass in which something that has just started may yet fail. */
export async function soak(at: Attempt, polls: number, what: string): Promise<void> {
  at.waiting(`Watching that ${what} stays up.`);
  await sleep(polls * at.pollMs, undefined, { signal: at.signal });
  at.waiting(undefined);
}

export function wait(name: string, reason: string, remedy: string): Verdict {
  return { verdict: 'wait', name, reason, remedy };
}

export async function readFile(at: Attempt, path: string): Promise<string | undefined> {
  return (await at.host.read([path])).get(path)?.content;
}

/** Whether a health endpoint answers 200; if not, what it said. */
export async function complaintOf(at: Attempt, url: string): Promise<string | undefined> {
  try {
    const { status, body } = await at.host.get(url);
    if (status === 200) return undefined;
    const failing = body.split('\n').filter((line) => line.startsWith('[-]'));
    return `${url} answers ${status} ${(failing.length > 0 ? failing.join(', ') : body).slice(0, 200)}`.trim();
  } catch (error) {
    // Such as forwarding being off: waiting cannot help, and it says nothing of the endpoint.
    if (error instanceof Failure && error.kind === 'refused') throw error;
    return `${url} does not answer`;
  }
}
