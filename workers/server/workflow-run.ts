// What the server knows of one operation's workflow. Only `ask` needs a worker.
import {
  WorkflowExecutionAlreadyStartedError,
  WorkflowFailedError,
  WorkflowNotFoundError,
  type WorkflowStartOptions,
} from '@temporalio/client';
import {
  ApplicationFailure,
  CancelledFailure,
  defaultPayloadConverter,
  type Payload,
  rootCause,
  type SerializationContext,
  TerminatedFailure,
} from '@temporalio/common';
import { callIdOf } from '../../cluster/calls.ts';
import { FAILED, type Heartbeat, INTENT, PROGRESS, type Progress } from '../../cluster/operation.ts';
import type { Problem } from '../../cluster/problem.ts';
import { SealError } from '../codec/codec.ts';
import { grpcErrorOf, INVALID_ARGUMENT, NOT_FOUND, type TemporalConnection } from './connection.ts';

/** How the reason for a termination starts when another operation took this one's place. */
export const SUPERSEDED = 'Superseded by';

export interface RunId {
  workflowId: string;
  runId: string;
}

export interface WorkflowRun extends RunId {
  open: boolean;
  taskQueue: string;
  endedAt?: number;
  /** From the memo. Both are absent if this keyring or this version cannot read it. */
  progress?: Progress;
  intent?: string;
  /** Of the key that it started with. */
  keyId: string;
  /** By the index of the step. */
  waitingFor: Map<number, string>;
  /** How often the pending workflow task has been tried. */
  taskAttempts: number;
  /** The ids of the activities that an executor has begun, without those of host workers. */
  begun: string[];
  batches: RunId[];
}

/** The seal proves that Slipway wrote it, so its shape is not checked again. */
async function unsealed<T>(
  temporal: TemporalConnection,
  payload: Payload | undefined,
  place?: SerializationContext,
): Promise<T | undefined> {
  try {
    const [plain] = await temporal.codec.decode(payload ? [payload] : [], place);
    return plain && defaultPayloadConverter.fromPayload<T>(plain);
  } catch (error) {
    if (error instanceof SealError) return undefined;
    throw error;
  }
}

const isKnownFormat = (value: { format: number } | undefined) => value?.format === 1;

/** Without a run id, the latest run. */
export async function describe(
  temporal: TemporalConnection,
  workflowId: string,
  runId?: string,
): Promise<WorkflowRun | undefined> {
  const request = { namespace: temporal.server.namespace, execution: { workflowId, runId } };
  const found = await temporal.call(() =>
    temporal.workflows.workflowService.describeWorkflowExecution(request).catch((error: unknown) => {
      const status = grpcErrorOf(error);
      if (status?.code === NOT_FOUND && !/^namespace /i.test(status.details)) return undefined;
      throw error;
    }),
  );
  const info = found?.workflowExecutionInfo;
  if (!found || !info) return undefined;

  const waitingFor = new Map<number, string>();
  for (const { activityId, heartbeatDetails } of found.pendingActivities) {
    const place = {
      type: 'activity',
      namespace: request.namespace,
      workflowId,
      activityId: activityId ?? '',
      isLocal: false,
    } as const;
    const heartbeat = await unsealed<Heartbeat | null>(temporal, heartbeatDetails?.payloads?.[0], place);
    if (typeof heartbeat?.waitingFor === 'string')
      waitingFor.set(Number.parseInt(activityId ?? ''), heartbeat.waitingFor);
  }
  const progress = await unsealed<Progress>(temporal, info.memo?.fields?.[PROGRESS]);
  return {
    workflowId,
    runId: info.execution?.runId ?? '',
    open: !info.closeTime,
    taskQueue: info.taskQueue ?? '',
    endedAt: info.closeTime
      ? Number(info.closeTime.seconds) * 1000 + Math.ceil((info.closeTime.nanos ?? 0) / 1e6)
      : undefined,
    ...(isKnownFormat(progress) && { progress, intent: await unsealed<string>(temporal, info.memo?.fields?.[INTENT]) }),
    keyId: Buffer.from(info.memo?.fields?.[INTENT]?.metadata?.keyId ?? []).toString(),
    waitingFor,
    taskAttempts: found.pendingWorkflowTask?.attempt ?? 0,
    begun: found.pendingActivities.flatMap(({ activityId, lastStartedTime }) =>
      activityId && lastStartedTime && callIdOf(activityId).queue === undefined ? activityId : [],
    ),
    batches: found.pendingChildren.flatMap(({ workflowId, runId }) =>
      workflowId && runId ? { workflowId, runId } : [],
    ),
  };
}

/** The SDK leaves a listener on the signal of each call, so each has a signal of its own. */
function unless<T>({ workflows }: TemporalConnection, signal: AbortSignal | undefined, request: () => Promise<T>) {
  return signal ? workflows.withAbortSignal(AbortSignal.any([signal]), request) : request();
}

/**
 * The full Progress, with every earlier signal taken into account. Undefined if no worker gives it in time.
 *
 * Whoever stops a worker withdraws its queries with `signal`. For a query that is left over, the next worker would
 * replay a workflow task that the stopped one never completed, and go on from a state that the history does not give.
 */
export function ask(
  temporal: TemporalConnection,
  { workflowId, runId }: RunId,
  milliseconds: number,
  signal?: AbortSignal,
): Promise<Progress | undefined> {
  const handle = temporal.workflows.getHandle(workflowId, runId);
  const query = () => temporal.within(milliseconds, () => handle.query<Progress>(PROGRESS));
  return unless(temporal, signal, query).catch(() => undefined);
}

export function withHeartbeats(progress: Progress, { waitingFor }: WorkflowRun): Progress {
  const steps = progress.steps.map(({ index, ...step }, place) => {
    const reason = step.state === 'running' && !step.batched ? waitingFor.get(index ?? place) : undefined;
    return reason === undefined ? step : { ...step, waitingFor: reason };
  });
  return { ...progress, steps };
}

function whyCutOff(cause: Error | undefined): [Progress['state'], Problem] {
  const reason = rootCause(cause) ?? cause?.message ?? 'no reason was recorded';
  if (cause instanceof TerminatedFailure && reason.startsWith(SUPERSEDED)) {
    return ['held', { name: 'Superseded', reason, remedy: 'Watch that operation with `slipway status`.' }];
  }
  const remedy = 'Run the command again: it looks at the hosts afresh and goes on.';
  if (cause instanceof CancelledFailure) {
    return ['cancelled', { name: 'Workflow', reason: 'The workflow was cancelled in Temporal.', remedy }];
  }
  const how = cause instanceof TerminatedFailure ? 'was terminated' : 'failed';
  return ['failed', { name: 'Workflow', reason: `The workflow ${how}: ${reason}`, remedy }];
}

/** How a closed run ended. `last` stands in for the result of one that was cut off. */
export async function outcome(temporal: TemporalConnection, run: WorkflowRun, last: Progress): Promise<Progress> {
  const handle = temporal.workflows.getHandle<() => Promise<Progress>>(run.workflowId, run.runId);
  const ending = await temporal.call(() =>
    handle.result().catch((error: unknown) => {
      if (error instanceof WorkflowFailedError) return error;
      throw error;
    }),
  );
  if (!(ending instanceof WorkflowFailedError)) return ending;
  const { cause } = ending;
  // The seal proves that the workflow wrote it.
  if (cause instanceof ApplicationFailure && cause.type === FAILED.type) return cause.details?.[0] as Progress;
  const [state, problem] = whyCutOff(cause);
  const steps = last.steps.map(({ waitingFor, ...step }) =>
    step.state === 'running' ? { ...step, state: 'stopped' as const } : step,
  );
  return { ...last, state, steps, endedAt: run.endedAt, waiting: undefined, problems: [...last.problems, problem] };
}

const CLOSE_EVENT = 2;

/** Aborts when the run is seen to close. It only spares a watcher its pause, so after any fault it stays silent. */
export function whenClosed(
  temporal: TemporalConnection,
  { workflowId, runId }: RunId,
  signal: AbortSignal,
): AbortSignal {
  const closed = new AbortController();
  const { workflows, server } = temporal;
  const request = {
    namespace: server.namespace,
    execution: { workflowId, runId },
    waitNewEvent: true,
    historyEventFilterType: CLOSE_EVENT,
  };
  // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the client does not export this enum
  const poll = () => workflows.workflowService.getWorkflowExecutionHistory(request);
  async function polls(): Promise<void> {
    while (!signal.aborted && !(await unless(temporal, signal, poll)).history?.events?.length);
    closed.abort();
  }
  polls().catch(() => undefined);
  return closed.signal;
}

/** `user@machine`, which the server holds in the clear. */
export async function startedBy(temporal: TemporalConnection, { workflowId, runId }: RunId): Promise<string> {
  const request = { namespace: temporal.server.namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
  const { history } = await temporal.call(() =>
    temporal.workflows.workflowService.getWorkflowExecutionHistory(request),
  );
  return history?.events?.[0]?.workflowExecutionStartedEventAttributes?.identity || 'an unknown operator';
}

/**
 * Why the workflow cannot go on, if it cannot. Temporal retries a failing workflow task for ever: after a bug in the
 * workflow, say, or a signal that is not sealed.
 */
export async function whyStuck(
  temporal: TemporalConnection,
  { workflowId, runId, taskAttempts }: WorkflowRun,
): Promise<string | undefined> {
  if (taskAttempts < 3) return undefined;
  const request = { namespace: temporal.server.namespace, execution: { workflowId, runId }, maximumPageSize: 100 };
  const { history } = await temporal.call(() =>
    temporal.workflows.workflowService.getWorkflowExecutionHistoryReverse(request),
  );
  const last = history?.events?.find(
    (event) => event.workflowTaskFailedEventAttributes ?? event.workflowTaskCompletedEventAttributes,
  );
  const failure = last?.workflowTaskFailedEventAttributes?.failure;
  if (!failure) return undefined;
  const sealed = await unsealed<{ message: string }>(temporal, failure.encodedAttributes ?? undefined);
  return sealed?.message ?? failure.message ?? 'no reason was recorded';
}

/** The reason is stored in the clear. A run that has closed in the meantime is left as it is. */
export async function terminate(
  temporal: TemporalConnection,
  { workflowId, runId }: RunId,
  reason: string,
): Promise<void> {
  const handle = temporal.workflows.getHandle(workflowId, runId);
  await temporal.call(() =>
    handle.terminate(reason).catch((error: unknown) => {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    }),
  );
}

/** The new run's id. Undefined if a workflow with this id is open. */
export function startWorkflow(
  temporal: TemporalConnection,
  type: string,
  options: WorkflowStartOptions,
): Promise<string | undefined> {
  async function start(given: WorkflowStartOptions): Promise<string | undefined> {
    try {
      return (await temporal.workflows.start(type, { ...given, workflowIdConflictPolicy: 'FAIL' })).firstExecutionRunId;
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
      // Listing a server's attributes takes rights that starting a workflow does not.
      if (!given.typedSearchAttributes || grpcErrorOf(error)?.code !== INVALID_ARGUMENT) throw error;
      return start({ ...given, typedSearchAttributes: undefined });
    }
  }
  return temporal.call(() => start(options));
}
