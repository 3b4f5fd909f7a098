// The embedded server of one home: shared by its commands, started by the first and stopped by the last.
import type { ConnectionOptions } from '@temporalio/client';
import { existsSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Env } from '../../cluster/env.ts';
import { Failure, type Problem, refusal } from '../../cluster/problem.ts';
import { assertRoom, privateFolder } from '../home/home.ts';
import { announce, exclusively, othersPresent } from '../home/presence.ts';
import { useDatabaseOf } from './database-release.ts';
import {
  DATABASE,
  DATABASE_PARTS,
  failedToStart,
  isAlive,
  kill,
  launch,
  listens,
  LOOPBACK,
  recordedServer,
  STATE,
  USERS,
} from './dev-server.ts';
import { findTemporal } from './temporal-program.ts';
import type { TemporalServer } from './temporal-server.ts';

const FOLDER = 'temporal';
const NAMESPACE = 'default';
const RETENTION_SECONDS = 365 * 24 * 60 * 60;
const ANSWER_PATIENCE_MS = 10_000;
const START_ATTEMPTS = 3;

/** The server makes its tables only in a new file, so one that it did not finish must be thrown away. */
const UNFINISHED = 'unfinished';

const DIRECT: ConnectionOptions['channelArgs'] = { 'grpc.enable_http_proxy': 0 };

export function hasDatabase(home: string): boolean {
  return existsSync(join(home, FOLDER, DATABASE)) && !existsSync(join(home, FOLDER, UNFINISHED));
}

async function discardUnfinished(home: string): Promise<void> {
  if (hasDatabase(home)) return;
  await writeFile(join(home, FOLDER, UNFINISHED), '', { mode: 0o600 });
  for (const suffix of DATABASE_PARTS) await rm(join(home, FOLDER, DATABASE + suffix), { force: true });
}

/** The namespace's id, which is random and made with the database. Undefined if the server does not answer. */
async function greet(address: string): Promise<string | undefined> {
  const { Connection } = await import('@temporalio/client');
  const connection = Connection.lazy({ address, channelArgs: DIRECT });
  const service = connection.workflowService;
  try {
    return await connection.withDeadline(Date.now() + ANSWER_PATIENCE_MS, async () => {
      const { namespaceInfo, config } = await service.describeNamespace({ namespace: NAMESPACE });
      const retention = config?.workflowExecutionRetentionTtl;
      if (retention?.seconds?.lessThan(RETENTION_SECONDS)) {
        const seconds = retention.seconds.multiply(0).add(RETENTION_SECONDS);
        await service.updateNamespace({ namespace: NAMESPACE, config: { workflowExecutionRetentionTtl: { seconds } } });
      }
      return namespaceInfo?.id ?? undefined;
    });
  } catch {
    return undefined;
  } finally {
    await connection.close();
  }
}

/** Adopts the recorded server if it lives and answers, else replaces it. The caller holds the lock. */
async function ensureRunning(home: string, env: Env, meanwhile?: () => Promise<unknown>) {
  const folder = join(home, FOLDER);
  let warning: Problem | undefined;
  let server = await recordedServer(folder);
  if (server && !existsSync(join(folder, DATABASE))) await kill(server);
  for (let attempt = 0; attempt < START_ATTEMPTS; attempt++) {
    if (!server || !(await isAlive(server))) {
      const program = await findTemporal(env);
      warning ??= await useDatabaseOf(program, folder);
      await discardUnfinished(home);
      // On the same port, the workers of commands that are still running find it again.
      server = await launch(program, folder, env, server?.port);
    }
    await meanwhile?.();
    const address = `${LOOPBACK}:${server.port}`;
    const id = (await listens(folder, server)) ? await greet(address) : undefined;
    if (id) {
      await rm(join(folder, UNFINISHED), { force: true });
      return { id, address, warning };
    }
    await kill(server);
  }
  throw await failedToStart(folder);
}

/** `meanwhile` runs while the server starts. */
export async function useEmbedded(home: string, env: Env, meanwhile?: () => Promise<unknown>): Promise<TemporalServer> {
  const folder = await privateFolder(home, FOLDER);
  await assertRoom(home);
  const locked = <T>(work: () => Promise<T>) => exclusively(join(folder, 'lock'), work);
  const user = await announce(join(folder, USERS));
  // Without its record, the folder is not the one this command started with, and is not this command's to touch.
  const stillOurs = () => existsSync(user.path);

  async function release(): Promise<void> {
    if (!stillOurs()) return;
    await locked(async () => {
      await user.withdraw();
      if ((await othersPresent(join(folder, USERS))).length > 0) return;
      const server = await recordedServer(folder);
      if (server) await kill(server);
      await rm(join(folder, STATE), { force: true });
    });
  }

  /** From here its server could be neither seen nor reached, and a second would open the same database. */
  async function assertNoForeigner(): Promise<void> {
    if (!(await othersPresent(join(folder, USERS), user)).some(({ foreign }) => foreign)) return;
    const reason = `A command in another container is using the embedded Temporal server of ${home}.`;
    throw refusal('Home', reason, 'Give each container a home of its own, or both a server in TEMPORAL_ADDRESS.');
  }

  const first = await locked(() => assertNoForeigner().then(() => ensureRunning(home, env, meanwhile))).catch(
    async (error: unknown) => {
      await release();
      throw error;
    },
  );

  async function revive(): Promise<void> {
    const now = stillOurs() && hasDatabase(home) ? await locked(() => ensureRunning(home, env)) : undefined;
    if (now?.id !== first.id) {
      throw new Failure('transient', {
        name: 'TemporalServer',
        reason: `The embedded Temporal server's database in ${folder} was deleted while this command ran.`,
        remedy: "Run `slipway apply --take-over`: it reads the cluster's state from the hosts and goes on.",
      });
    }
    if (now.address !== first.address) {
      throw new Failure('transient', {
        name: 'TemporalServer',
        reason: 'The embedded Temporal server stopped, and came back on another port.',
        remedy: 'Run the command again: the operation resumes.',
      });
    }
  }

  const connection = { address: first.address };
  return {
    id: `embedded/${first.id}`,
    namespace: NAMESPACE,
    connection,
    channelArgs: DIRECT,
    warning: first.warning,
    revive,
    release,
  };
}
