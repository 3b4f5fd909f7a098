// Takes a run back from an executor that is known to be dead, where Temporal would wait for its timeouts.
import type { TemporalConnection } from '../../workers/server/connection.ts';
import { describe, type WorkflowRun } from '../../workers/server/workflow-run.ts';

const PATIENCE_MS = 2000;

/** It only saves time, so whatever fails is left to those timeouts. An attempt that does still run is fenced out. */
export async function reclaim(
  temporal: TemporalConnection,
  { workflowId, runId, begun, batches }: WorkflowRun,
): Promise<void> {
  const service = temporal.workflows.workflowService;
  const { namespace } = temporal.server;
  const attempt = (request: () => Promise<unknown>) => temporal.within(PATIENCE_MS, request).catch(() => undefined);
  const failure = { message: 'Its executor is gone.', applicationFailureInfo: { type: 'Interrupted' } };

  await attempt(() => service.resetStickyTaskQueue({ namespace, execution: { workflowId, runId } }));
  await Promise.all([
    ...begun.map((activityId) =>
      attempt(() => service.respondActivityTaskFailedById({ namespace, workflowId, runId, activityId, failure })),
    ),
    ...batches.map(async (batch) => {
      const run = await describe(temporal, batch.workflowId, batch.runId);
      if (run?.open) await reclaim(temporal, run);
    }),
  ]);
}
