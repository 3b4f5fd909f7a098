// A connection to Temporal on which every call ends, with an answer or with a Failure.
import { Connection, isGrpcServiceError, ScheduleClient, WorkflowClient } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';
import { setTimeout as sleep } from 'node:timers/promises';
import { Failure, messageOf } from '../../cluster/problem.ts';
import { sealingCodec, sealingConverter } from '../codec/codec.ts';
import { type Keyring, sealingWith } from '../codec/keyring.ts';
import type { TemporalServer } from './temporal-server.ts';

const CALL_PATIENCE_MS = 10_000;
const OUTAGE_PATIENCE_MS = 10_000;

/** gRPC's CANCELLED, UNKNOWN, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, ABORTED, INTERNAL and UNAVAILABLE. */
const PASSING_CODES: number[] = [1, 2, 4, 8, 10, 13, 14];
export const [INVALID_ARGUMENT, NOT_FOUND] = [3, 5];

/** gRPC's PERMISSION_DENIED and UNAUTHENTICATED. */
const DENIED_CODES: number[] = [7, 16];

/** gRPC reports a failed handshake as an outage, in OpenSSL's words. */
const TLS_FAULTS: [found: RegExp, reason: string, remedy: string][] = [
  [
    /alert certificate required/,
    'it demands a client certificate',
    'Set TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH.',
  ],
  [
    /alert (unknown ca|bad certificate|certificate (expired|revoked|unknown))/,
    'it does not accept the client certificate',
    'Point TEMPORAL_TLS_CLIENT_CERT_PATH at a valid one from a CA that the server trusts.',
  ],
  [
    /unable to (verify|get)|self.signed certificate|certificate has expired/,
    'its certificate is not trusted',
    "Point TEMPORAL_TLS_SERVER_CA_CERT_PATH at the server's CA, and check that its certificate is valid.",
  ],
  [
    /does not match certificate/,
    'its certificate is for another name',
    'Set TEMPORAL_TLS_SERVER_NAME to a name in that certificate.',
  ],
];

export function grpcErrorOf(error: unknown): { code: number; details: string } | undefined {
  if (isGrpcServiceError(error)) return error;
  return error instanceof Error ? grpcErrorOf(error.cause) : undefined;
}

export class TemporalConnection {
  readonly server: TemporalServer;
  readonly keyring: Keyring;
  readonly codec: PayloadCodec;
  readonly workflows: WorkflowClient;
  readonly #connection: Connection;
  readonly #identity: string;
  #closed = false;

  constructor(server: TemporalServer, keyring: Keyring, identity: string) {
    this.server = server;
    this.codec = sealingCodec(keyring);
    this.keyring = keyring;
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
    this.#identity = identity;
    this.workflows = this.sealingWith(keyring[0].id);
  }

  /** A client that seals with an operation's own key. */
  sealingWith(keyId: string | undefined): WorkflowClient {
    return new WorkflowClient({
      connection: this.#connection,
      namespace: this.server.namespace,
      dataConverter: sealingConverter(sealingWith(this.keyring, keyId)),
      identity: this.#identity,
      // A terminated workflow would answer with the state in which it was cut off.
      queryRejectCondition: 'NOT_OPEN',
    });
  }

  /** The one with which this process logs in. */
  get certificate(): Uint8Array | undefined {
    const { tls } = this.server.connection;
    return typeof tls === 'object' ? tls?.clientCertPair?.crt : undefined;
  }

  get schedules(): ScheduleClient {
    const { namespace, dataConverter, identity } = this.workflows.options;
    return new ScheduleClient({ connection: this.#connection, namespace, dataConverter, identity });
  }

  /** Not the address: teammates reach one server by several, and every tunnel is at 127.0.0.1. */
  async serverId(): Promise<string> {
    const { id, namespace } = this.server;
    if (id !== undefined) return id;
    const { namespaceInfo } = await this.call(() => this.workflows.workflowService.describeNamespace({ namespace }));
    return `${namespace}/${namespaceInfo?.id ?? ''}`;
  }

  /** One try. */
  within<T>(milliseconds: number, request: () => Promise<T>): Promise<T> {
    return this.#connection.withDeadline(Date.now() + milliseconds, request);
  }

  /** Rides out a short outage, so `request` must be safe to repeat. */
  async call<T>(request: () => Promise<T>, patienceMs = CALL_PATIENCE_MS): Promise<T> {
    let deadline: number | undefined;
    for (;;) {
      try {
        return await this.within(patienceMs, request);
      } catch (error) {
        const status = grpcErrorOf(error);
        if (!status || this.#closed) throw error;
        this.#assertLetIn(status);
        if (!PASSING_CODES.includes(status.code)) throw this.failure('refused', status.details);
        if (deadline !== undefined && performance.now() > deadline) throw this.failure('transient', status.details);
        await this.server.revive();
        deadline ??= performance.now() + OUTAGE_PATIENCE_MS;
        await sleep(250);
      }
    }
  }

  #assertLetIn({ code, details }: { code: number; details: string }): void {
    const denied = [
      '',
      `it does not accept the credentials (${details})`,
      'Check TEMPORAL_API_KEY, and what it may do.',
    ];
    const [, why, remedy] = DENIED_CODES.includes(code)
      ? denied
      : (TLS_FAULTS.find(([found]) => found.test(details)) ?? []);
    if (!why || !remedy) return;
    const reason = `Cannot use Temporal at ${this.server.connection.address}: ${why}.`;
    throw new Failure('refused', { name: 'TemporalAccess', reason, remedy });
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

export function executorFailure(error: unknown): Failure {
  return new Failure('transient', {
    name: 'Executor',
    reason: `This command's Temporal worker failed: ${messageOf(error)}`,
    remedy: 'Run the command again: the operation resumes. The log is logs/executor.log in the home folder.',
  });
}
