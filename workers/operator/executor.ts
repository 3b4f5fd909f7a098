// The Temporal worker, inside a command or `slipway worker`, which runs an operation's workflow and activities.
import type { Context } from '@temporalio/activity';
import { ApplicationFailure, type DataConverter } from '@temporalio/common';
import {
  type ActivityInterceptors,
  type ActivityInterceptorsFactory,
  NativeConnection,
  Worker,
} from '@temporalio/worker';
import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { isShutdown, type Sections, sectionsOf } from '../../activities/runtime/uninterrupted.ts';
import { callIdOf } from '../../cluster/calls.ts';
import type { TemporalServer } from '../server/temporal-server.ts';
import type { WorkflowBundle } from './bundler.ts';
import { logSdkTo, type SdkLog } from './sdk-log.ts';

const STOP_PATIENCE_MS = 2000;

/**
 * Node aborts the whole process when this limit cuts workflow code short, and a starved machine exceeds the SDK's
 * 5 seconds. The SDK honours the option, though its types leave it out.
 */
const PATIENT_SANDBOX = { isolateExecutionTimeout: '10m' };

export interface ExecutorOptions {
  server: TemporalServer;
  taskQueue: string;
  identity: string;
  dataConverter: DataConverter;
  bundle: WorkflowBundle;
  activities: object;
  log: SdkLog;
  /** How long running activities get to finish once it is told to stop. None by default. */
  graceMs?: number;
  /** Sees every attempt. */
  observer?: ActivityInterceptorsFactory;
}

export interface Executor {
  /** Why it stopped by itself, if it did. */
  failure(): unknown;
  /** Takes no more work. After the grace time it aborts the running activities, but lets a begun restart finish. */
  stop(): Promise<void>;
}

/** Reports an attempt as failed as soon as a shutdown aborts it, so that the next command need not wait for a timeout. */
function abandonOnShutdown(context: Context, running: Set<Sections>): ActivityInterceptors {
  const sections = sectionsOf(context);
  const abandoned = () =>
    new Promise<never>((_, reject) => {
      sections.signal.addEventListener('abort', () => {
        if (!isShutdown(sections.signal.reason)) return;
        reject(ApplicationFailure.retryable('Its executor was stopped.', 'Interrupted'));
      });
    });
  return {
    inbound: {
      execute(input, next) {
        running.add(sections);
        return Promise.race([abandoned(), next(input)]).finally(() => running.delete(sections));
      },
    },
  };
}

/** Under the id of a call to a host worker, the codec opens what that host sealed. No activity here may be given that. */
function refuseHostCalls({ info }: Context): ActivityInterceptors {
  if (callIdOf(info.activityId).queue === undefined) return {};
  const refusal = ApplicationFailure.nonRetryable("The call is a host worker's.", 'NotAdmitted');
  return { inbound: { execute: () => Promise.reject(refusal) } };
}

/** The SDK leaves a closed connection's AsyncLocalStorage enabled, and on Node 20 each of those slows every later promise. */
async function close(connection: NativeConnection): Promise<void> {
  await connection.close();
  for (const field of Object.values(connection)) if (field instanceof AsyncLocalStorage) field.disable();
}

export async function startExecutor(setup: ExecutorOptions): Promise<Executor> {
  return (await prepareExecutor(setup))();
}

/** The slow part of a start. It takes no work until the result is called, and keeps the process alive until it has stopped. */
export async function prepareExecutor(setup: ExecutorOptions): Promise<() => Executor> {
  const { server, bundle, log, graceMs = 0, observer, ...options } = setup;
  logSdkTo(log);
  const connection = await NativeConnection.connect(server.connection);
  const running = new Set<Sections>();
  const abandoning = (context: Context) => abandonOnShutdown(context, running);
  const worker = await Worker.create({
    ...options,
    ...PATIENT_SANDBOX,
    connection,
    namespace: server.namespace,
    workflowBundle: { codePath: bundle.codePath },
    interceptors: { activity: [refuseHostCalls, ...(observer ? [observer] : []), abandoning] },
    // After `kill -9`, this is how long the server keeps offering work to the dead worker.
    stickyQueueScheduleToStartTimeout: '1s',
    // Heartbeats carry what a step is waiting for to the screen, and cancellation to the step.
    maxHeartbeatThrottleInterval: '1s',
    defaultHeartbeatThrottleInterval: '1s',
    // Four batches, and room for the control plane's work beside them.
    maxConcurrentActivityTaskExecutions: 128,
    shutdownGraceTime: graceMs,
  }).catch(async (error: unknown) => {
    await close(connection);
    throw error;
  });

  return () => run(worker, connection, graceMs, running);
}

function run(worker: Worker, connection: NativeConnection, graceMs: number, running: Set<Sections>): Executor {
  let failure: unknown;
  const ended = worker
    .run()
    .finally(() => close(connection))
    .catch((error: unknown) => {
      failure = error;
    });

  return {
    failure: () => failure,
    async stop() {
      if (worker.getState() === 'RUNNING') worker.shutdown();
      // A worker whose server is gone keeps trying to report to it.
      const patience = (ms: number) => Promise.race([ended, sleep(ms, undefined, { ref: false })]);
      await patience(graceMs + STOP_PATIENCE_MS);
      if (running.size === 0) return;
      await Promise.all([...running].map((sections) => sections.ended()));
      await patience(STOP_PATIENCE_MS);
    },
  };
}
