// Starts, watches and steers operations. Importing this file loads nothing of Temporal.
import { login } from '../../audit/origin.ts';
import type { Env } from '../../cluster/env.ts';
import type { Problem } from '../../cluster/problem.ts';
import { openKeyring } from '../../workers/codec/keyring.ts';
import { homeOf } from '../../workers/home/home.ts';
import type { WorkflowBundle } from '../../workers/operator/bundler.ts';
import { useServer } from '../../workers/server/choose.ts';
import type { Operations } from './cluster-operations.ts';

export { hasHistory } from '../../workers/server/choose.ts';
export type { Operations, Purpose, StartOptions } from './cluster-operations.ts';
export type { FollowOptions } from './follow.ts';

export interface ConnectOptions {
  /** The cluster's name. */
  cluster: string;
  env: Env;
  /** A command that will not `follow` leaves these out, and so saves loading the worker. */
  activities?: object;
  /** Workflows to run in place of Slipway's own. */
  bundle?: WorkflowBundle;
  warn?: (problem: Problem) => void;
}

/** Starts the embedded server if need be. The caller must `close` the result. */
export async function connectOperations({
  cluster,
  env,
  activities = {},
  bundle,
  warn,
}: ConnectOptions): Promise<Operations> {
  const home = homeOf(env);
  const keyring = await openKeyring(home);
  const load = () =>
    Promise.all([
      import('./cluster-operations.ts'),
      import('../../workers/server/connection.ts'),
      import('./executors.ts'),
      Object.keys(activities).length > 0 && import('../../workers/operator/executor.ts'),
    ]);
  const server = await useServer(env, load);
  try {
    if (server.warning) warn?.(server.warning);
    const [{ Operations }, { TemporalConnection }, { Executors }] = await load();
    const temporal = new TemporalConnection(server, keyring, login());
    const serverId = await temporal.serverId().catch(async (error: unknown) => {
      await temporal.close();
      throw error;
    });
    const executors = await Executors.of(temporal, { cluster, home, serverId, activities, bundle });
    return new Operations(cluster, serverId, temporal, executors);
  } catch (error) {
    await server.release();
    throw error;
  }
}
