// Whether the cluster still matches the worker's file. It only reports.
import { workflowInfo } from '@temporalio/workflow';
import { causeAmong } from '../cluster/alerts.ts';
import { EVERYTHING } from '../cluster/intent.ts';
import { isPartial, isWork, type Plan, UNCOMPARED } from '../cluster/plan.ts';
import type { Problem } from '../cluster/problem.ts';
import { type NotStarted, SCHEDULER, type UnattendedInput } from '../cluster/request.ts';
import { assertAuthority, planRequest, raiseFor, unfinished } from './runtime/unattended.ts';

/** `alerted` is the digest of the drift that has been told, which the Schedule hands on to its next run. */
export type Drift = {
  state: 'same' | 'drifted' | 'unknown' | NotStarted['state'];
  problems: Problem[];
  alerted?: string;
};

function differencesIn({ hosts, changes, upgrades }: Plan): Problem[] {
  const differing = hosts.filter(({ action }) => isWork(action) && action !== 'unreachable');
  return [
    ...upgrades.slice(-1).map((version) => ({ reason: `The file asks for Kubernetes ${version}.` })),
    ...differing.map(({ name, address, action, changes: [first] }) => ({
      host: name ?? address,
      reason: first ? `${first.what}: ${first.reason}.` : `It has yet to ${action}.`,
    })),
    ...changes.map(({ what, reason }) => ({ reason: `${what}: ${reason}.` })),
  ].map((each) => ({ name: 'Drift', remedy: '`slipway plan` shows it, and `slipway apply` mends it.', ...each }));
}

export async function drift(input: UnattendedInput): Promise<Drift> {
  assertAuthority(input);
  const { cluster } = input;
  const { alerted } = (workflowInfo().lastResult ?? {}) as Partial<Drift>;
  const intent = { command: 'apply', options: EVERYTHING } as const;
  const planned = await planRequest({ cluster, intent, terms: { actor: SCHEDULER } }).catch(unfinished);
  if (planned.state === 'empty') return { state: 'same', problems: [] };
  if (planned.state !== 'planned') return { ...planned, alerted };
  const { plan } = planned.input.audit;
  const problems = plan ? differencesIn(plan) : [];
  const [first] = problems;
  if (!plan || !first || (isPartial(plan) && plan.changes.some(({ reason }) => reason === UNCOMPARED)))
    return { state: 'unknown', problems: planned.warnings.slice(0, 3), alerted };
  if (plan.digest !== alerted) {
    const told = {
      title: 'it differs from its file',
      host: first.host,
      cause: causeAmong(problems),
      next: first.remedy,
    };
    await raiseFor({ cluster, event: 'drift', ...told });
  }
  return { state: 'drifted', problems: problems.slice(0, 10), alerted: plan.digest };
}
