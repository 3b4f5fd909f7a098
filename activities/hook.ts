import { setTimeout as sleep } from 'node:timers/promises';
import { GO } from '../cluster/problem.ts';
import type { Site } from '../cluster/site.ts';
import type { Hook, Node } from '../cluster/spec.ts';
import { type Attempt, until } from './attempt.ts';

const OUTPUT_LINES = 15;

/** Runs the operator's script until it exits 0. */
export async function runHook(
  at: Attempt,
  site: Site,
  node: Node,
  when: 'before' | 'after',
  hook: Hook,
): Promise<void> {
  const env = {
    SLIPWAY_NODE: node.name,
    SLIPWAY_ADDRESS: node.address,
    SLIPWAY_ROLE: node.role,
    SLIPWAY_VERSION: site.settings.version,
  };
  await until(at, hook.timeoutSeconds, async () => {
    const { code, output } = await at.change.script(hook.run, env, hook.timeoutSeconds * 1000);
    if (code === 0) return GO;
    await sleep(at.pollMs * 4, undefined, { signal: at.signal });
    return {
      verdict: 'wait',
      name: 'Hook',
      reason: `The ${when} hook exits with ${code}.`,
      remedy: 'Bring about what it waits for, then retry.',
      evidence: output.trimEnd().split('\n').filter(Boolean).slice(-OUTPUT_LINES),
    };
  });
}
