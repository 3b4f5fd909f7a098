// What the resources of preparation share: one look at the host, and a way to run a command there.
import type { HostBaseline } from '../../cluster/preparation.ts';
import { Failure, type FailureKind, type Problem } from '../../cluster/problem.ts';
import type { Resource } from '../resources/converge.ts';
import type { Attempt } from '../runtime/attempt.ts';

const TIMEOUT_MS = 20 * 60_000;
const EVIDENCE_LINES = 12;

/** A resource, given what the host looks like now. Undefined where there is nothing to do. */
export type LazyResource = (found: HostBaseline) => Resource | undefined | Promise<Resource | undefined>;

interface Command {
  script: string;
  /** Values travel here, never in the script's text. */
  env?: Record<string, string>;
  /** What to say if it fails. */
  failure: Problem;
  kind?: FailureKind;
}

export async function runCommand(
  at: Attempt,
  { script, env = {}, failure, kind = 'transient' }: Command,
): Promise<void> {
  const { code, output } = await at.change.script(`set -e\n${script}`, env, TIMEOUT_MS);
  if (code !== 0)
    throw new Failure(kind, { ...failure, evidence: output.trimEnd().split('\n').slice(-EVIDENCE_LINES) });
}
