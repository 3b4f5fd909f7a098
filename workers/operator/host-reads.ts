// Reads from hosts that run a worker. Each read is a small workflow, run by an executor that serves nothing else.
import { WorkflowExecutionAlreadyStartedError, WorkflowFailedError } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import type { Args, Name, Result } from '../../activities/runtime/contract.ts';
import type { Env } from '../../cluster/env.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import { type Contact, contactOf } from '../../cluster/site.ts';
import type { ReadResult, ReadRequest } from '../../workflows/runtime/read.ts';
import { SealError, sealingConverter } from '../codec/codec.ts';
import { openKeyring } from '../codec/keyring.ts';
import { homeOf, privateFolder } from '../home/home.ts';
import { hostProgram } from '../host/program.ts';
import { sharedServer } from '../server/choose.ts';
import { executorFailure, TemporalConnection } from '../server/connection.ts';
import { workflowBundle } from './bundle.ts';
import { type Executor, startExecutor } from './executor.ts';

/** A plan makes each host download the kubelet. This also clears away the reads of a command that was killed. */
const READ_PATIENCE_MS = 15 * 60_000;

export class HostReads {
  readonly #temporal: TemporalConnection;
  readonly #cluster: string;
  readonly #home: string;
  readonly #taskQueue = `slipway-read/${randomUUID()}`;
  /** The ids of the workflows whose answer is awaited. */
  readonly #awaited = new Set<string>();
  #executor?: Promise<Executor>;

  static async open(cluster: string, env: Env): Promise<HostReads> {
    const [server, keyring] = await Promise.all([sharedServer(env), openKeyring(homeOf(env))]);
    return new HostReads(new TemporalConnection(server, keyring, `slipway-read@${hostname()}`), cluster, homeOf(env));
  }

  private constructor(temporal: TemporalConnection, cluster: string, home: string) {
    this.#temporal = temporal;
    this.#cluster = cluster;
    this.#home = home;
  }

  async read<K extends Name>(contact: Contact, name: K, args: Args<K>): Promise<Result<K>> {
    const workflowId = `slipway-read/${this.#cluster}/${randomUUID()}`;
    this.#awaited.add(workflowId);
    try {
      const answer = await this.#ask(workflowId, { format: 1, contact: contactOf(contact), name, args });
      if ('problems' in answer) throw new Failure(answer.kind, ...answer.problems);
      return answer.value;
    } catch (error) {
      if (!(error instanceof WorkflowFailedError || error instanceof SealError)) throw error;
      throw this.#temporal.failure('transient', `a read of ${contact.address} was cut off (${messageOf(error)})`);
    } finally {
      this.#awaited.delete(workflowId);
    }
  }

  async close(): Promise<void> {
    await (await this.#executor?.catch(() => undefined))?.stop();
    await this.#temporal.close();
    await this.#temporal.server.release();
  }

  async #ask<K extends Name>(workflowId: string, question: ReadRequest<K>): Promise<ReadResult<K>> {
    const { workflows } = this.#temporal;
    const options = { workflowId, taskQueue: this.#taskQueue, workflowExecutionTimeout: READ_PATIENCE_MS };
    await this.#temporal.call(() =>
      workflows
        .start('read', { ...options, args: [question], workflowIdReusePolicy: 'REJECT_DUPLICATE' })
        .catch((error: unknown) => {
          if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
        }),
    );
    await (this.#executor ??= this.#start());
    const handle = workflows.getHandle<() => Promise<ReadResult<K>>>(workflowId);
    return this.#temporal.call(() => handle.result(), 2 * READ_PATIENCE_MS);
  }

  async #start(): Promise<Executor> {
    const { server, codec, keyring, workflows } = this.#temporal;
    // A question that was copied out of a history finds nobody to ask it again.
    const awaitedOnly: PayloadCodec = {
      encode: (payloads, context) => codec.encode(payloads, context),
      decode: (payloads, context) =>
        context && 'workflowId' in context && this.#awaited.has(context.workflowId ?? '')
          ? codec.decode(payloads, context)
          : Promise.reject(new SealError('Nobody here has asked this.')),
    };
    try {
      const [bundle, logs] = await Promise.all([workflowBundle(), privateFolder(this.#home, 'logs'), hostProgram()]);
      return await startExecutor({
        server,
        taskQueue: this.#taskQueue,
        identity: `${workflows.options.identity}:${process.pid}`,
        dataConverter: { ...sealingConverter(keyring), payloadCodecs: [awaitedOnly] },
        bundle,
        activities: {},
        log: join(logs, 'executor.log'),
      });
    } catch (error) {
      this.#executor = undefined;
      throw executorFailure(error);
    }
  }
}
