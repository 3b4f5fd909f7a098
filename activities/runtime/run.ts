// Runs one activity on one host, with or without Temporal.
import type { FencingToken, Host } from '../../access/host.ts';
import type { Addon } from '../../cluster/addons.ts';
import { withoutCredentials } from '../../cluster/log-text.ts';
import { Failure, type Problem, unforeseen } from '../../cluster/problem.ts';
import type { Contact } from '../../cluster/site.ts';
import type { Settings } from '../../cluster/spec.ts';
import * as all from '../all.ts';
import type { Attempt } from './attempt.ts';
import type { Args, Call, Name, Read, Reply, Result } from './contract.ts';
import { assertEnrolled } from './enrolment.ts';

export interface ActivityDeps {
  host(contact: Contact): Host;
  cache: string;
  /** For an executor on another machine than the command: where it keeps what the operation names. */
  locate?: (settings: Settings) => Settings;
  locateAddon?: (addon: Addon) => Addon;
  pollMs: number;
  /** On a host worker, its task queue. */
  queue?: string;
}

export interface Supervision {
  /** Absent for a call that may only read. */
  token?: FencingToken;
  signal: AbortSignal;
  waiting(reason: string | undefined): void;
  uninterrupted?: Attempt['uninterrupted'];
}

const ACTIVITIES: { [K in Name]: (at: Attempt, ...args: Args<K>) => Promise<Result<K>> } = all;
const isName = (name: string): name is Name => name in ACTIVITIES;
export const NAMES = Object.keys(ACTIVITIES).filter(isName);

const EVIDENCE_WIDTH = 400;

/** Whatever went wrong, as a Failure that names the host and holds no secret. */
function failureOf(error: unknown, host: string): Failure {
  const remedy = 'Look at the host for the cause, then retry.';
  const failure =
    error instanceof Failure ? error : new Failure('transient', { ...unforeseen('Error', error), remedy });
  const problems = failure.problems.map((problem): Problem => ({
    host,
    ...problem,
    reason: withoutCredentials(problem.reason),
    output: problem.output?.map((line) => line.slice(0, EVIDENCE_WIDTH)),
    evidence:
      problem.evidence &&
      withoutCredentials(problem.evidence.join('\n'))
        .split('\n')
        .filter(Boolean)
        .map((line) => line.slice(0, EVIDENCE_WIDTH)),
  }));
  return new Failure(failure.kind, ...problems);
}

export async function runActivity<K extends Name>(
  deps: ActivityDeps,
  supervision: Supervision,
  name: K,
  { contact, operation, epoch }: Call,
  args: Args<K>,
): Promise<Reply<Result<K>>> {
  const { token, signal } = supervision;
  const host = deps.host(contact);
  const changed = new Set<string>();
  const at: Attempt = {
    host,
    contact,
    operation,
    epoch,
    signal,
    cache: deps.cache,
    locate: deps.locate ?? ((settings) => settings),
    locateAddon: deps.locateAddon ?? ((addon) => addon),
    pollMs: deps.pollMs,
    changesBegun: 0,
    get change() {
      if (!token) throw new Error(`${name} tried to change a host without a claim on the cluster.`);
      signal.throwIfAborted();
      at.changesBegun++;
      return host.fenced(token);
    },
    waiting: (reason) => supervision.waiting(reason && withoutCredentials(reason)),
    did: (what) => changed.add(what),
    uninterrupted: supervision.uninterrupted ?? ((_what, work) => work()),
  };
  try {
    await assertEnrolled(at, name);
    return { value: await ACTIVITIES[name](at, ...args), changed: [...changed] };
  } catch (error) {
    throw Object.assign(failureOf(error, contact.address), { changed: [...changed] });
  }
}

export function reader(deps: ActivityDeps): Read {
  const supervision = { signal: new AbortController().signal, waiting: () => undefined };
  return async (contact, name, ...args) =>
    (await runActivity(deps, supervision, name, { contact, operation: '', epoch: 0 }, args)).value;
}
