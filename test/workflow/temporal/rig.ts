import { Context } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Operations } from '../../../client/operations/operations.ts';
import { sealingConverter } from '../../../workers/codec/codec.ts';
import { openKeyring } from '../../../workers/codec/keyring.ts';
import { bundleWorkflows } from '../../../workers/operator/bundler.ts';
import { startExecutor } from '../../../workers/operator/executor.ts';
import { useServer } from '../../../workers/server/choose.ts';
import { temporalBin } from '../../lab/tools.ts';

export const bundle = await bundleWorkflows(join(import.meta.dirname, 'workflows.ts'));
const program = await temporalBin();
const cleanups = [];

export async function cleanUp() {
  while (cleanups.length > 0) await cleanups.pop()();
}

/** Its path has characters that a shell or a URI would take for their own. */
export async function newEnv(more = {}) {
  const parent = await mkdtemp(join(tmpdir(), 'slipway-temporal-'));
  cleanups.push(() => rm(parent, { recursive: true, force: true }));
  return { SLIPWAY_HOME: join(parent, "it's a $home?#%"), SLIPWAY_TEMPORAL_BIN: program, ...more };
}

export async function connect(env, cluster, work = succeed, more = {}) {
  const server = await useServer(env);
  if (server.warning) more.warn?.(server.warning);
  const operations = await Operations.connect(server, {
    cluster,
    home: env.SLIPWAY_HOME,
    activities: { work },
    bundle,
    ...more,
  });
  cleanups.push(() => operations.close());
  return operations;
}

export const serverOf = async (env) =>
  JSON.parse(await readFile(join(env.SLIPWAY_HOME, 'temporal', 'server.json'), 'utf8'));

export const request = (intent, more = {}) => ({
  kind: 'apply',
  intent,
  input: { note: intent },
  takeOver: false,
  ...more,
});

export const succeed = async (note) => `did ${note}`;
export const refuse = async (note) => {
  throw ApplicationFailure.nonRetryable(`cannot do ${note}`);
};

/** An activity that heartbeats until it is told to finish, and takes no notice of cancellation. */
export function slowWork() {
  let finished = false;
  const finish = () => void (finished = true);
  cleanups.push(finish);
  async function work(note) {
    while (!finished) {
      Context.current().heartbeat({ waitingFor: `the end of ${note}` });
      await sleep(100);
    }
    return `slowly did ${note}`;
  }
  return { work, finish };
}

/** Follows in the background, and returns once the activity's heartbeat has come back through the server. */
export async function underWay(operations, options) {
  let ended;
  await new Promise((resolve, reject) => {
    ended = operations.follow((progress) => progress.steps[0]?.waitingFor && resolve(), options);
    ended.then((progress) => reject(new Error(`Ended early: ${JSON.stringify(progress)}`)), reject);
  });
  return { ended };
}

export const toEnd = (operations, options) => operations.follow(() => {}, options);

/** A worker that no command owns, as a long-lived one is. */
export async function startWorker(env, taskQueue) {
  const [server, keyring] = await Promise.all([useServer(env), openKeyring(env.SLIPWAY_HOME)]);
  cleanups.push(() => server.release());
  const log = join(env.SLIPWAY_HOME, 'logs', 'executor.log');
  const dataConverter = sealingConverter(keyring);
  return startExecutor({ server, taskQueue, identity: 'worker', dataConverter, bundle, activities: {}, log });
}
