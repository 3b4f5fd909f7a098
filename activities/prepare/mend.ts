// What the resources of preparation share: one look at the host, and a way to run a command there.
import { readSecret } from '../../access/secret.ts';
import type { Groundwork } from '../../cluster/preparation.ts';
import { Failure, type FailureKind, type Problem } from '../../cluster/problem.ts';
import type { Settings } from '../../cluster/spec.ts';
import type { Attempt } from '../attempt.ts';
import type { Resource } from '../converge.ts';

const TIMEOUT_MS = 20 * 60_000;
const EVIDENCE_LINES = 12;

/** A resource, given what the host looks like now. Undefined where there is nothing to do. */
export type Mend = (found: Groundwork) => Resource | undefined | Promise<Resource | undefined>;

export interface Command {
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

/** With the proxy's password in its URL. Only letters, digits and `-_.~%` come of it, so no quoting can go wrong. */
export async function proxyVariables(at: Attempt, settings: Settings): Promise<Record<string, string>> {
  const { variables = {}, login } = at.locate(settings).proxy ?? {};
  if (!login) return variables;
  const encoded = (text: string) =>
    encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  const user = `${encoded(login.username)}:${encoded(await readSecret(login.password))}`;
  return Object.fromEntries(
    Object.entries(variables).map(([name, value]) => [name, value.replace('://', `://${user}@`)]),
  );
}
