/** What was found and what to do about it. Never holds a secret. */
export interface Problem {
  /** Stable, in kubeadm's style: `Swap`, `Port-6443`, `Quorum`. */
  name: string;
  reason: string;
  remedy: string;
  /** The address of the host it concerns. */
  host?: string;
  /** Log lines and the like. */
  evidence?: string[];
  /** What a user's script or chart printed, which may be anything. It is for the terminal alone. */
  output?: string[];
  /** Something could not be looked at, and may be as well as ever. */
  unknown?: true;
}

/**
 * transient: try again with back-off. not-ready: a wait ran past its deadline. refused: trying again cannot help.
 * held: another operation has the cluster. outdated: the plan no longer fits, so the operation ends.
 */
export type FailureKind = 'transient' | 'not-ready' | 'refused' | 'held' | 'outdated';

export class Failure extends Error {
  readonly kind: FailureKind;
  readonly problems: Problem[];
  /** What an activity had changed when it failed. */
  changed: string[] = [];

  constructor(kind: FailureKind, ...problems: Problem[]) {
    super(problems.map((problem) => problem.reason).join('\n'));
    this.name = 'Failure';
    this.kind = kind;
    this.problems = problems;
  }
}

export function refusal(name: string, reason: string, remedy: string, host?: string): Failure {
  return new Failure('refused', { name, reason, remedy, ...(host !== undefined && { host }) });
}

/** A gate's answer. */
export type Verdict = { verdict: 'go' } | ({ verdict: 'wait' | 'refuse' } & Problem);
export const GO: Verdict = { verdict: 'go' };

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The name of the problem when a kubelet or a runtime did not come up, and its host runs as it did before. */
export const PUT_BACK = 'PutBack';

/** A copy of anything that may hold problems, for the audit trail, the console or a bug report. */
export function withoutOutput<T>(value: T): T {
  const text = JSON.stringify([value], (key, inner: unknown) =>
    key === 'output' && Array.isArray(inner) ? undefined : inner,
  );
  return (JSON.parse(text) as [T])[0];
}

/** For what has not answered. It may be as well as ever, so nothing that destroys is ever advised for it. */
export const SILENCE_REMEDY = 'Find out why they do not answer, and bring them back.';

const FRAMES = 12;

/** Without the message, which the reason has. */
export function stackOf(error: unknown): string[] {
  const lines = error instanceof Error ? (error.stack ?? '').split('\n') : [];
  return lines.flatMap((line) => (/^\s+at /.test(line) ? line.trim() : [])).slice(0, FRAMES);
}

/** An error for which no code has words of its own. */
export function unforeseen(name: string, error: unknown): Problem {
  const remedy = 'This is a fault in Slipway; please report it. Running the command again is safe.';
  return { name, reason: messageOf(error), remedy, evidence: stackOf(error) };
}
