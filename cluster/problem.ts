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
}

/**
 * transient: try again with back-off. not-ready: a wait ran past its deadline. refused: trying again cannot help.
 * held: another operation has the cluster. outdated: the plan no longer fits, so the operation ends.
 */
export type FailureKind = 'transient' | 'not-ready' | 'refused' | 'held' | 'outdated';

export class Failure extends Error {
  readonly kind: FailureKind;
  readonly problems: Problem[];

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
