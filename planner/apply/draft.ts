import type { AdoptParams } from '../../cluster/adoption.ts';
import type { ApplyParams } from '../../cluster/inputs.ts';
import type { PlanOptions } from '../../cluster/intent.ts';
import { hasWork } from '../../cluster/plan.ts';
import { draftAdoption } from '../adopt/draft.ts';
import { withAdoptees } from '../adopt/survey.ts';
import type { Draft, Planning } from '../draft.ts';
import { makePlan } from './plan.ts';

export async function draftApply(planning: Planning, options: PlanOptions): Promise<Draft<ApplyParams | AdoptParams>> {
  const { survey, adoptees } = await withAdoptees(planning.read, planning.cluster, await planning.survey());
  const { plan, params } = await makePlan(planning, survey, options, adoptees);
  const invoked = { command: 'apply', options } as const;
  if (plan.adopts && survey.record) return { ...draftAdoption(plan, params, survey.record), invoked };
  return {
    kind: 'apply',
    detail: options,
    summary: [],
    warnings: plan.warnings,
    empty: !hasWork(plan),
    params,
    plan,
    invoked,
  };
}
