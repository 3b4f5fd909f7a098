// From a draft to the input of its operation.
import { planToKeep } from '../audit/origin.ts';
import { withEncryptionDefault } from '../cluster/encryption.ts';
import type { HandOver } from '../cluster/hand-over.ts';
import type { OperationParams, StartTerms } from '../cluster/inputs.ts';
import type { Cluster } from '../cluster/spec.ts';
import manifest from '../package.json' with { type: 'json' };
import { digestOf, type Draft } from './draft.ts';
import { portable } from './portable.ts';

/** An open operation with the same intent is resumed. The portable one holds nothing that belongs to one machine. */
export function purposeOf(file: Cluster, { kind, detail }: Pick<Draft, 'kind' | 'detail'>) {
  return { kind, intent: digestOf([file, detail]), portableIntent: digestOf([portable(file), detail]) };
}

/** The same on every machine. */
export const fileDigestOf = (file: Cluster) => digestOf(portable(file));

export function paramsOf(file: Cluster, draft: Draft, terms: StartTerms, handOver?: HandOver): OperationParams {
  const { kind, summary, plan, params, invoked } = draft;
  const { actor, reason, confirmation, source, backoffMs = 500, batchSize, displaces, rollout } = terms;
  const shown = { summary, plan: plan && planToKeep(plan), versionBefore: params.basis.version };
  const details: Record<string, string> = {
    ...(handOver && { 'Carries on': handOver.operation }),
    ...(rollout && { Rollout: `${rollout.id} of fleet ${rollout.fleet}` }),
    ...(rollout?.approver !== undefined && { 'Wave approved by': rollout.approver }),
  };
  return {
    ...params,
    ...{ backoffMs, batchSize, displaces, handOver, rollout },
    cluster: withEncryptionDefault(params.cluster, params.basis.encrypted),
    audit: { kind, actor, reason, confirmation, source, release: manifest.version, ...shown, details },
    stored: invoked && { file: fileDigestOf(file), invoked, skipped: handOver?.skipped ?? [] },
  };
}
