import { setTimeout as sleep } from 'node:timers/promises';
import { LOGS, STATE } from '../../cluster/paths.ts';
import { GO } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Hook, Node } from '../../cluster/spec.ts';
import { type Difference, sha256 } from '../resources/converge.ts';
import { type Attempt, readFile, until } from '../runtime/attempt.ts';

const OUTPUT_LINES = 15;
/** Empty, and there from before a host's change until its after hook has passed. */
export const HOOK_OWED = `${STATE}/hook-owed`;

export function oweHook(at: Attempt): Promise<void> {
  return at.change.write([{ path: HOOK_OWED, content: '', mode: 0o600 }]);
}

export async function owedHook(at: Attempt): Promise<Difference[]> {
  const owed = (await readFile(at, HOOK_OWED)) !== undefined;
  return owed ? [{ what: 'the after hook', reason: 'has not passed since the last change' }] : [];
}

/** It stands for a script wherever its text, which may hold a token, must not. */
export const scriptDigest = (text: string) => `sha256:${sha256(text).slice(0, 12)}`;

/** What hooks and maintenance scripts are told. */
export function scriptEnvironment(site: Site, node: Node): Record<string, string> {
  return {
    SLIPWAY_NODE: node.name,
    SLIPWAY_ADDRESS: node.address,
    SLIPWAY_ROLE: node.role,
    SLIPWAY_VERSION: site.settings.version,
  };
}

/** Runs the operator's script until it exits 0. */
export async function runHook(
  at: Attempt,
  site: Site,
  node: Node,
  when: 'before' | 'after',
  hook: Hook,
): Promise<void> {
  const env = scriptEnvironment(site, node);
  const log = `${LOGS}/${at.operation}-${when}-hook.log`;
  await until(at, hook.timeoutSeconds, async () => {
    const { code, output } = await at.change.script(hook.run, env, hook.timeoutSeconds * 1000);
    if (code === 0) return GO;
    await at.change.write([{ path: log, content: output, mode: 0o600 }]);
    await sleep(at.pollMs * 4, undefined, { signal: at.signal });
    return {
      verdict: 'wait',
      name: 'Hook',
      reason: `The ${when} hook (${scriptDigest(hook.run)}) exits with ${code}.`,
      remedy: `Its output is in ${log} on the host. Bring about what it waits for, then retry.`,
      output: output.trimEnd().split('\n').filter(Boolean).slice(-OUTPUT_LINES),
    };
  });
  if (when === 'after') await at.change.remove([HOOK_OWED]);
}
