// Keeps a cluster's Temporal Schedules equal to its file.
import { ScheduleAlreadyRunning, type ScheduleOptions } from '@temporalio/client';
import { NOT_FOUND } from '../../access/net/grpc.ts';
import { canonical } from '../../cluster/json.ts';
import { type RequestInput, scheduledIdOf, SCHEDULER, type UnattendedInput } from '../../cluster/request.ts';
import type { Cluster } from '../../cluster/spec.ts';
import { type ScheduleName, SCHEDULES } from '../../cluster/upkeep.ts';
import { grpcErrorOf, TemporalConnection } from '../server/connection.ts';
import { describeSchedule, SERVED_BY } from '../server/schedules.ts';
import { terminate } from '../server/workflow-run.ts';
import { digest } from './queues.ts';

/** However long no worker or server ran, one run is made up: the others would overlap it, and are skipped. */
const POLICIES = { overlap: 'SKIP', catchupWindow: '365 days' } as const;

function inputOf(cluster: string, name: ScheduleName): UnattendedInput | RequestInput {
  const common = { format: 1, cluster, authority: { schedule: true } } as const;
  if (name !== 'renewCertificates') return { ...common, workflow: name };
  const intent = { command: 'renew', whenDue: true } as const;
  return { ...common, workflow: 'request', intent, terms: { actor: SCHEDULER }, ifBusy: 'wait' };
}

type Wanted = Omit<ScheduleOptions, 'scheduleId'> & { state: { note: string } };

function wantedOf(cluster: Cluster, queueKey: string, taskQueue: string): Record<string, Wanted | undefined> {
  const { name, schedules = {} } = cluster;
  const action = (of: string, workflowType: string, ...args: unknown[]) =>
    ({ type: 'startWorkflow', workflowType, workflowId: scheduledIdOf(name, of), taskQueue, args }) as const;
  const timed = SCHEDULES.map((each): [string, Wanted | undefined] => {
    const timetable = schedules[each];
    if (!timetable) return [each, undefined];
    const input = inputOf(name, each);
    // By its name, so that the clusters of a fleet do not all begin in the same second.
    const offset = (every: number) => (Number.parseInt(digest(name, each), 16) % every) * 1000;
    const spec =
      'cron' in timetable
        ? { cronExpressions: [timetable.cron], timezone: timetable.timeZone }
        : { intervals: [{ every: timetable.seconds * 1000, offset: offset(timetable.seconds) }] };
    // Replacing a Schedule forgets what it had missed, so a new one runs once at once.
    const state = { note: digest(canonical(timetable), taskQueue), triggerImmediately: true };
    return [each, { spec, action: action(each, input.workflow, input), policies: POLICIES, state }];
  });
  const pointer = { spec: {}, action: action(SERVED_BY, 'probe'), state: { note: queueKey, paused: true } };
  return { ...Object.fromEntries(timed), [SERVED_BY]: queueKey === name ? undefined : pointer };
}

/** Changes whenever `keepSchedules` would have something to do. */
export const schedulesDigest = ({ schedules }: Cluster, taskQueue: string) =>
  digest(canonical(schedules ?? {}), taskQueue);

/** Gives the names of those that it has changed. */
export async function keepSchedules(
  temporal: TemporalConnection,
  cluster: Cluster,
  queueKey: string,
  taskQueue: string,
): Promise<string[]> {
  const changed: string[] = [];
  for (const [name, wanted] of Object.entries(wantedOf(cluster, queueKey, taskQueue))) {
    const scheduleId = scheduledIdOf(cluster.name, name);
    const found = await describeSchedule(temporal, cluster.name, name);
    // Pausing one in Temporal replaces its note, and that pause is left alone.
    const paused = name !== SERVED_BY && found?.schedule?.state?.paused && wanted;
    if (paused || (found ? found.schedule?.state?.notes === wanted?.state.note && wanted : !wanted)) continue;
    // A run that waits for a change window, or for a worker of an earlier build.
    for (const { workflowId, runId } of found?.info?.runningWorkflows ?? [])
      await terminate(temporal, { workflowId: workflowId ?? '', runId: runId ?? '' }, 'Its Schedule has changed.');
    const { workflowService } = temporal.workflows;
    // Another worker may be doing the same.
    await temporal.call(async () => {
      if (found)
        await workflowService
          .deleteSchedule({ namespace: temporal.server.namespace, scheduleId })
          .catch((error: unknown) => {
            if (grpcErrorOf(error)?.code !== NOT_FOUND) throw error;
          });
      if (wanted)
        await temporal.schedules.create({ scheduleId, ...wanted }).catch((error: unknown) => {
          if (!(error instanceof ScheduleAlreadyRunning)) throw error;
        });
    });
    changed.push(name);
  }
  return changed;
}
