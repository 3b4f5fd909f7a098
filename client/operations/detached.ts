// Leaving an operation to the long-lived workers.
import { WorkflowFailedError } from '@temporalio/client';
import { rootCause } from '@temporalio/common';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { searchAttributesOf } from '../../cluster/operation.ts';
import type { Needs, Probe } from '../../cluster/probe.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import type { RequestInput, RequestResult } from '../../cluster/request.ts';
import manifest from '../../package.json' with { type: 'json' };
import type { TemporalConnection } from '../../workers/server/connection.ts';
import { startWorkflow } from '../../workers/server/workflow-run.ts';

/** Long enough for a worker to take up a key that it was just given. */
const POLLER_PATIENCE_MS = 5000;
/** For a worker that the server has seen lately. It may be busy, or may have died in the last few minutes. */
const ANSWER_PATIENCE_MS = 60_000;

/** A plan makes each host download the kubelet. */
const PLAN_PATIENCE_MS = 20 * 60_000;

async function wasPolled({ server, workflows }: TemporalConnection, name: string): Promise<boolean> {
  const request = { namespace: server.namespace, taskQueue: { name } };
  return (await workflows.workflowService.describeTaskQueue(request)).pollers.length > 0;
}

/** What the worker lacks. Undefined if none answers. */
export async function probe(
  temporal: TemporalConnection,
  cluster: string,
  taskQueue: string,
  needs: Needs,
  patienceMs = ANSWER_PATIENCE_MS,
): Promise<Problem[] | undefined> {
  const handle = await temporal.call(() =>
    temporal.workflows.start<Probe>('probe', {
      workflowId: `slipway-probe/${cluster}/${randomUUID()}`,
      workflowExecutionTimeout: patienceMs,
      taskQueue,
      args: [needs],
    }),
  );
  const result = () =>
    handle.result().catch((error: unknown) => {
      if (error instanceof WorkflowFailedError) return undefined;
      throw error;
    });
  const answer = temporal.call(result, 2 * ANSWER_PATIENCE_MS);
  const early = await Promise.race([answer, sleep(POLLER_PATIENCE_MS, undefined, { ref: false })]);
  return early ?? ((await temporal.call(() => wasPolled(temporal, taskQueue))) ? answer : undefined);
}

/** Changes nothing on any host. */
export async function assertServed(
  temporal: TemporalConnection,
  cluster: string,
  taskQueue: string,
  needs: Needs,
): Promise<void> {
  const lacks = await probe(temporal, cluster, taskQueue, needs);
  if (lacks?.length === 0) return;
  if (lacks) throw new Failure('refused', ...lacks);
  throw new Failure('refused', {
    name: 'NoWorker',
    reason:
      `No worker with sealing key ${temporal.keyring[0].id} and this build of Slipway serves cluster ${cluster} ` +
      `at ${temporal.server.connection.address} (namespace ${temporal.server.namespace}).`,
    remedy:
      `Start \`slipway worker\` ${manifest.version} with the cluster's file. If one runs, compare the version and ` +
      'key in its log, and share the newer key with `slipway keys export`. Or leave out --detach.',
  });
}

/** The id of the operation's run. Undefined if another operation was started first. */
export async function runRequest(
  temporal: TemporalConnection,
  taskQueue: string,
  input: RequestInput,
  typedSearchAttributes: ReturnType<typeof searchAttributesOf>,
): Promise<string | undefined> {
  const workflowId = `slipway-request/${input.cluster}/${randomUUID()}`;
  const options = { workflowId, taskQueue, workflowExecutionTimeout: PLAN_PATIENCE_MS, typedSearchAttributes };
  await startWorkflow(temporal, 'request', { ...options, args: [input] });
  const handle = temporal.workflows.getHandle<() => Promise<RequestResult>>(workflowId);
  const result = await temporal
    .call(() => handle.result(), 2 * PLAN_PATIENCE_MS)
    .catch((error: unknown) => {
      if (!(error instanceof WorkflowFailedError)) throw error;
      const reason = `No worker finished planning the operation: ${rootCause(error.cause) ?? error.message}`;
      throw new Failure('transient', {
        name: 'NoWorker',
        reason,
        remedy: "Read the worker's log, and run the command again.",
      });
    });
  if ('problems' in result && result.state !== 'busy')
    throw new Failure(result.state === 'failed' ? 'transient' : 'refused', ...result.problems);
  return result.state === 'started' ? result.runId : undefined;
}
