// What the planner makes of an intent, and what all its parts share.
import { createHash } from 'node:crypto';
import type { ClusterReader } from '../activities/runtime/contract.ts';
import { whyNoMajority } from '../cluster/gates/lifecycle.ts';
import type { OperationParams } from '../cluster/inputs.ts';
import type { Intent } from '../cluster/intent.ts';
import { canonical } from '../cluster/json.ts';
import { movesIn } from '../cluster/move.ts';
import { canonicalIp, isIp } from '../cluster/net.ts';
import type { OperationKind } from '../cluster/operation.ts';
import type { Plan } from '../cluster/plan.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import type { ClusterRecord } from '../cluster/records.ts';
import type { Cluster } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';

export interface Planning extends ClusterReader {
  survey(): Promise<Survey>;
  /** Where this machine keeps downloads. */
  cache: string;
  /** Another machine, which has their files, has found that the addons need no change. */
  addonsUnchanged?: boolean;
}

/** What an operation would do. */
export interface Draft<P extends OperationParams = OperationParams> {
  kind: OperationKind;
  /** What, beside the file, tells this request from another of its kind. */
  detail: unknown;
  summary: string[];
  warnings: Problem[];
  empty: boolean;
  params: Omit<P, 'backoffMs' | 'audit'>;
  plan?: Plan;
  /** Without it, no other home can carry the operation on. */
  invoked?: Intent;
}

/** The record of a cluster that runs, read from a majority. */
export function runningRecord(cluster: Cluster, survey: Survey): ClusterRecord {
  const problems = whyNoMajority(survey);
  if (problems.length > 0) throw new Failure('refused', ...problems);
  if (survey.record?.stage === 'running') return survey.record;
  const next = survey.record?.stage === 'restoring' ? 'restore' : 'apply';
  const reason = `No cluster ${cluster.name} runs on these hosts yet.`;
  throw refusal('NoCluster', reason, `Check the file, or run \`slipway ${next}\` first.`);
}

/** As `runningRecord`, for work that would restart a member with the address that it has left. */
export function settledRecord(cluster: Cluster, survey: Survey): ClusterRecord {
  const record = runningRecord(cluster, survey);
  const [move] = movesIn(record);
  if (move) throw refusal('Moved', `${move.name} has moved from ${move.from}.`, 'Run `slipway apply` first.', move.to);
  return record;
}

export function digestOf(value: unknown): string {
  return createHash('sha256').update(canonical(value)).digest('hex');
}

/** The same fault, such as a missing kubelet, is found once for each host. */
export const distinct = (errors: Problem[]) => [
  ...new Map(errors.map((problem) => [canonical(problem), problem])).values(),
];

export function refuseIfAny(errors: Problem[]): void {
  if (errors.length > 0) throw new Failure('refused', ...distinct(errors));
}

/** `word` is an address or a node name, as a user types it. */
export function memberNamed<M extends { address: string; name?: string }>(members: M[], word: string): M | undefined {
  const text = word.trim().toLowerCase();
  return members.find(({ address, name }) => name === text || (isIp(text) && address === canonicalIp(text)));
}
