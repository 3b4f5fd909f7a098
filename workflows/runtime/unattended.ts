// What the workflows of a long-lived worker share.
import { ApplicationFailure, isCancellation, proxyActivities, rootCause, workflowInfo } from '@temporalio/workflow';
import type { Alert } from '../../cluster/alerts.ts';
import { messageOf } from '../../cluster/problem.ts';
import {
  type NotStarted,
  scheduledIdOf,
  type UnattendedActivities,
  type UnattendedInput,
} from '../../cluster/request.ts';
import { raise } from './alerts.ts';

/** Planning only reads, and a backup has a new name each time, so another worker may take either over. */
export const { planRequest, backUp, healthProblems, webhooksOf } = proxyActivities<UnattendedActivities>({
  startToCloseTimeout: '6h',
  heartbeatTimeout: '15s',
  retry: { maximumAttempts: 5 },
});

/** Whoever has a Temporal credential can copy an input out of a history, and start any workflow with it. */
export function assertAuthority({ workflow, cluster, authority }: UnattendedInput): void {
  const { workflowType, workflowId, parent } = workflowInfo();
  const fits =
    workflow === workflowType &&
    (!('parent' in authority) || authority.parent === parent?.runId) &&
    (!('schedule' in authority) || workflowId.startsWith(scheduledIdOf(cluster, '')));
  if (!fits) throw ApplicationFailure.nonRetryable('It was not started as its input says.', 'NotAdmitted');
}

/** To the webhooks in the worker's file of that cluster. */
export async function raiseFor(news: Omit<Alert, 'id' | 'at'>): Promise<void> {
  await raise(await webhooksOf({ cluster: news.cluster }).catch(() => []), news);
}

/** An activity that no worker could finish is an answer too, so that somebody hears of it. */
export function unfinished(error: unknown): NotStarted {
  if (isCancellation(error)) throw error;
  const reason = `No worker could finish it: ${rootCause(error) ?? messageOf(error)}`;
  return { state: 'failed', problems: [{ name: 'Worker', reason, remedy: "Read the worker's log." }] };
}
