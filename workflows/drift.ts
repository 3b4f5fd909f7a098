// Whether the cluster still matches the worker's file. It only reports.
import { EVERYTHING } from '../cluster/intent.ts';
import { isPartial, type Plan } from '../cluster/plan.ts';
import type { Problem } from '../cluster/problem.ts';
import type { NotStarted, UnattendedInput } from '../cluster/request.ts';
import { assertAuthority, planRequest } from './runtime/unattended.ts';

export type Drift = { state: 'same' } | { state: 'drifted' | 'unknown'; plan?: Plan; problems: Problem[] } | NotStarted;

export async function drift(input: UnattendedInput): Promise<Drift> {
  assertAuthority(input);
  const terms = { actor: { name: 'drift', source: 'local-user', claimed: true } } as const;
  const planned = await planRequest({
    cluster: input.cluster,
    intent: { command: 'apply', options: EVERYTHING },
    terms,
  });
  if (planned.state !== 'planned') return planned.state === 'empty' ? { state: 'same' } : planned;
  const { plan } = planned.input.audit;
  return { state: plan && isPartial(plan) ? 'unknown' : 'drifted', plan, problems: planned.warnings };
}
