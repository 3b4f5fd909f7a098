import { executeChild, workflowInfo } from '@temporalio/workflow';

/** Runs each request to its end before the next begins. */
export async function inOrder(requests) {
  const { workflowId, runId } = workflowInfo();
  const results = [];
  for (const { taskQueue, input } of requests) {
    const args = [{ ...input, authority: { parent: runId } }];
    results.push(await executeChild('request', { workflowId: `${workflowId}/${input.cluster}`, taskQueue, args }));
  }
  return results;
}
