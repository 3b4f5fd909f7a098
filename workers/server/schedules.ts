// A cluster's Temporal Schedules, as anyone with the key can read them.
import { WorkflowFailedError } from '@temporalio/client';
import { z } from 'zod';
import { NOT_FOUND } from '../../access/net/grpc.ts';
import { scheduledIdOf } from '../../cluster/request.ts';
import type { Cluster } from '../../cluster/spec.ts';
import { SCHEDULES, type ScheduleStanding } from '../../cluster/upkeep.ts';
import { SealError } from '../codec/seal.ts';
import { grpcErrorOf, TemporalConnection } from './connection.ts';
import { describe } from './workflow-run.ts';

/** A Schedule that never runs. Its note says whose task queue serves a cluster that shares one with its fleet. */
export const SERVED_BY = 'served-by';

/** Nothing of it is decoded, so it is read whatever key it was sealed with. */
export async function describeSchedule(temporal: TemporalConnection, cluster: string, name: string) {
  const request = { namespace: temporal.server.namespace, scheduleId: scheduledIdOf(cluster, name) };
  return temporal.call(() =>
    temporal.workflows.workflowService.describeSchedule(request).catch((error: unknown) => {
      if (grpcErrorOf(error)?.code === NOT_FOUND) return undefined;
      throw error;
    }),
  );
}

/** What the cluster's task queue is named after. A credential that may not read Schedules still reaches a lone cluster's. */
export async function queueKeyFor(temporal: TemporalConnection, cluster: string): Promise<string> {
  const found = await describeSchedule(temporal, cluster, SERVED_BY).catch(() => undefined);
  return found?.schedule?.state?.notes?.split(' ')[0] || cluster;
}

const outcome = z.object({ state: z.string(), problems: z.array(z.object({ reason: z.string() })).default([]) });
const resultSchema = z.union([z.object({ operation: outcome }).transform(({ operation }) => operation), outcome]);

async function endOf(temporal: TemporalConnection, workflowId: string): Promise<ScheduleStanding['last']> {
  const run = await describe(temporal, workflowId);
  if (run?.endedAt === undefined) return undefined;
  const result: unknown = await temporal.call(() =>
    temporal.workflows
      .getHandle(workflowId)
      .result()
      .catch((error: unknown) => {
        if (error instanceof WorkflowFailedError || error instanceof SealError) return undefined;
        throw error;
      }),
  );
  const { state = 'unknown', problems = [] } = resultSchema.safeParse(result).data ?? {};
  return { at: run.endedAt, state, reason: problems[0]?.reason };
}

/** One that no worker has made yet has no next time. */
export function scheduleStandings(
  temporal: TemporalConnection,
  { name: cluster, schedules = {} }: Cluster,
): Promise<ScheduleStanding[]> {
  const standings = SCHEDULES.filter((name) => name in schedules).map(async (name): Promise<ScheduleStanding> => {
    const { recentActions, futureActionTimes } = (await describeSchedule(temporal, cluster, name))?.info ?? {};
    const seconds = futureActionTimes?.[0]?.seconds;
    let last;
    for (const action of recentActions?.slice(-2).reverse() ?? [])
      last ??= await endOf(temporal, action.startWorkflowResult?.workflowId ?? '');
    return { name, next: seconds ? Number(seconds) * 1000 : undefined, last };
  });
  return Promise.all(standings);
}
