import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { readSuppliedCas } from '../../activities/pki/supplied.ts';
import type { AdoptParams } from '../../cluster/adoption.ts';
import type { ApplyParams } from '../../cluster/inputs.ts';
import type { PlanOptions } from '../../cluster/intent.ts';
import { hasWork } from '../../cluster/plan.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Cluster } from '../../cluster/spec.ts';
import type { Survey } from '../../cluster/survey.ts';
import { hashOfCa } from '../../render/pki/x509.ts';
import { draftAdoption } from '../adopt/draft.ts';
import { withAdoptees } from '../adopt/survey.ts';
import { digestOf, type Draft, type Planning } from '../draft.ts';
import { makePlan } from './plan.ts';

/** The same command may be run again once the hosts have them, even if the folder is gone. */
async function suppliedCas({ settings }: Cluster, { record }: Survey, { caFrom }: PlanOptions) {
  if (caFrom === undefined || (record?.ca !== undefined && !existsSync(caFrom))) return undefined;
  const found = await readSuppliedCas(resolve(caFrom), settings);
  if (record?.ca === undefined) return found;
  if (hashOfCa(record.ca) === hashOfCa(found.ca)) return undefined;
  const remedy = `Leave --ca-from out. \`slipway certs rotate ca --from ${caFrom}\` moves the cluster to it.`;
  throw refusal('SuppliedCa', 'The cluster has another CA already.', remedy);
}

export async function draftApply(planning: Planning, options: PlanOptions): Promise<Draft<ApplyParams | AdoptParams>> {
  const { survey, adoptees } = await withAdoptees(planning.read, planning.cluster, await planning.survey());
  const { plan, params } = await makePlan(planning, survey, options, adoptees);
  const { supplied, lines = [] } = (await suppliedCas(planning.cluster, survey, options)) ?? {};
  // A saved plan holds only for the CAs that it showed.
  if (supplied) plan.digest = digestOf([plan.digest, supplied.digest]);
  const withCas = { ...params, supplied };
  const invoked = { command: 'apply', options } as const;
  if (plan.adopts && survey.record) return { ...draftAdoption(plan, params, survey.record), invoked };
  return {
    kind: 'apply',
    detail: options,
    summary: supplied ? ['With your own CAs:', ...lines] : [],
    warnings: plan.warnings,
    empty: !hasWork(plan),
    params: withCas,
    plan,
    invoked,
  };
}
