// A connection to Temporal on which every call ends, with an answer or with a Failure.
import { Connection, isGrpcServiceError, WorkflowClient } from '@temporalio/client';
import type { DataConverter, PayloadCodec } from '@temporalio/common';
import { setTimeout as sleep } from 'node:timers/promises';
import { Failure } from '../cluster/problem.ts';
import { sealingCodec, sealingConverter } from '../workers/codec.ts';
import type { Keyring } from '../workers/keyring.ts';
import type { TemporalServer } from '../workers/server.ts';

const CALL_PATIENCE_MS = 10_000;
const OUTAGE_PATIENCE_MS = 10_000;

/** gRPC's CANCELLED, UNKNOWN, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, ABORTED, INTERNAL and UNAVAILABLE. */
const PASSING_CODES: number[] = [1, 2, 4, 8, 10, 13, 14];
export const NOT_FOUND = 5;

export function grpcErrorOf(error: unknown): { code: number; details: string } | undefined {
  if (isGrpcServiceError(error)) return error;
  return error instanceof Error ? grpcErrorOf(error.cause) : undefined;
}

export class Link {
  readonly server: TemporalServer;
  readonly codec: PayloadCodec;
  readonly dataConverter: DataConverter;
  readonly workflows: WorkflowClient;
  readonly #connection: Connection;
  #closed = false;

  constructor(server: TemporalServer, keyring: Keyring, identity: string) {
    this.server = server;
    this.codec = sealingCodec(keyring);
    this.dataConverter = sealingConverter(keyring);
    this.#connection = Connection.lazy({
      ...server.connection,
      // `call` does the retrying, so that it can restart an embedded server in between.
      interceptors: [],
      channelArgs: {
        ...server.channelArgs,
        'grpc.initial_reconnect_backoff_ms': 100,
        'grpc.max_reconnect_backoff_ms': 500,
      },
    });
    this.workflows = new WorkflowClient({
      connection: this.#connection,
      namespace: server.namespace,
      dataConverter: this.dataConverter,
      identity,
      // A terminated workflow would answer with the state in which it was cut off.
      queryRejectCondition: 'NOT_OPEN',
    });
  }

  /** One try. */
  within<T>(milliseconds: number, request: () => Promise<T>): Promise<T> {
    return this.#connection.withDeadline(Date.now() + milliseconds, request);
  }

  /** Rides out a short outage, so `request` must be safe to repeat. */
  async call<T>(request: () => Promise<T>): Promise<T> {
    let deadline: number | undefined;
    for (;;) {
      try {
        return await this.within(CALL_PATIENCE_MS, request);
      } catch (error) {
        const status = grpcErrorOf(error);
        if (!status || this.#closed) throw error;
        if (!PASSING_CODES.includes(status.code)) throw this.failure('refused', status.details);
        if (deadline !== undefined && performance.now() > deadline) throw this.failure('transient', status.details);
        await this.server.revive();
        deadline ??= performance.now() + OUTAGE_PATIENCE_MS;
        await sleep(250);
      }
    }
  }

  failure(kind: 'refused' | 'transient', details: string): Failure {
    const { connection, namespace } = this.server;
    const verb = kind === 'refused' ? 'refused a request' : 'does not answer';
    return new Failure(kind, {
      name: 'TemporalServer',
      reason: `Temporal at ${connection.address} (namespace ${namespace}) ${verb}: ${details}`,
      remedy: 'Check the server and any TEMPORAL_* settings, then run the command again: an open operation resumes.',
    });
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#connection.close();
  }
}
