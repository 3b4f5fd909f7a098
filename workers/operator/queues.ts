// The task queues of the long-lived workers.
import { createHash } from 'node:crypto';
import manifest from '../../package.json' with { type: 'json' };
import type { WorkflowRun } from '../server/workflow-run.ts';
import type { WorkflowBundle } from './bundler.ts';

export const digest = (...parts: string[]) =>
  createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 12);

const WORKERS_PREFIX = 'slipway-workers-';

/** The queue of the long-lived workers of a cluster or a fleet. It holds nothing of a machine, so all who have the key and the code find it. */
export function workersQueue(queueKey: string, keyId: string, bundle: WorkflowBundle): string {
  return WORKERS_PREFIX + digest(keyId, manifest.version, bundle.hash, queueKey);
}

/** Whether long-lived workers run it. Commands then only steer and watch. */
export const isDetached = ({ taskQueue }: WorkflowRun) => taskQueue.startsWith(WORKERS_PREFIX);
