// What the workflows of a long-lived worker share.
import { ApplicationFailure, proxyActivities, workflowInfo } from '@temporalio/workflow';
import { scheduledIdOf, type UnattendedActivities, type UnattendedInput } from '../../cluster/request.ts';

/** Planning only reads, and a backup has a new name each time, so another worker may take either over. */
export const { planRequest, backUp } = proxyActivities<UnattendedActivities>({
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
