// How an operation is left to the long-lived workers: their queue, and whether one of them can take it.
import { WorkflowFailedError } from '@temporalio/client';
import { randomUUID } from 'node:crypto';
import type { Needs, Probe } from '../cluster/probe.ts';
import { Failure } from '../cluster/problem.ts';
import manifest from '../package.json' with { type: 'json' };
import type { Link } from './link.ts';

const PROBE_PATIENCE_SECONDS = 15;

/** Changes nothing on any host. */
export async function assertServed(link: Link, cluster: string, taskQueue: string, needs: Needs): Promise<void> {
  const handle = await link.call(() =>
    link.workflows.start<Probe>('probe', {
      workflowId: `slipway-probe/${cluster}/${randomUUID()}`,
      workflowExecutionTimeout: `${PROBE_PATIENCE_SECONDS}s`,
      taskQueue,
      args: [needs],
    }),
  );
  const lacks = await link.call(
    () =>
      handle.result().catch((error: unknown) => {
        if (error instanceof WorkflowFailedError) return undefined;
        throw error;
      }),
    2 * PROBE_PATIENCE_SECONDS * 1000,
  );
  if (!lacks) {
    throw new Failure('refused', {
      name: 'NoWorker',
      reason:
        `No worker with sealing key ${link.keyring[0].id} and this build of Slipway serves cluster ${cluster} ` +
        `at ${link.server.connection.address} (namespace ${link.server.namespace}).`,
      remedy:
        `Start \`slipway worker\` ${manifest.version} with the cluster's file. If one runs, compare the version and ` +
        'key in its log, and share the newer key with `slipway keys export`. Or leave out --detach.',
    });
  }
  if (lacks.length > 0) throw new Failure('refused', ...lacks);
}
