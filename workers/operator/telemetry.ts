// What a long-lived worker tells the outside: its log, /healthz and /metrics.
import { ApplicationFailure, CancelledFailure } from '@temporalio/common';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { z } from 'zod';
import { withoutCredentials } from '../../cluster/log-text.ts';
import { hostPort } from '../../cluster/net.ts';
import type { OperationState } from '../../cluster/operation.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import manifest from '../../package.json' with { type: 'json' };
import { clusterOfCall } from './cluster-of-call.ts';
import type { Vitals } from './vitals.ts';

export type Log = (level: 'info' | 'warn' | 'error', message: string, fields?: object) => void;

export function jsonLog(write: (line: string) => unknown): Log {
  return (level, message, fields) => {
    write(`${JSON.stringify({ format: 1, time: new Date(), level, message, ...fields })}\n`);
  };
}

/** All that is logged of an activity's arguments. */
const call = z.object({ operation: z.string(), contact: z.object({ address: z.string() }) });

function outcomeOf(error: unknown): string {
  if (error instanceof CancelledFailure) return 'cancelled';
  return (error instanceof ApplicationFailure && error.type?.toLowerCase()) || 'error';
}

const secondsSince = (time: number | undefined) => time && Math.round((Date.now() - time) / 1000);

/** Each with its label beside `cluster`, and its values with that label's. */
const VITALS: [string, string, string[], (vitals: Vitals) => [number | boolean | undefined, string?][]][] = [
  ['cluster_health', "1 for the cluster's health.", ['health'], ({ health }) => [[1, health]]],
  [
    'cluster_checked_age_seconds',
    'Since the cluster was last looked at.',
    [],
    ({ checkedAt }) => [[secondsSince(checkedAt)]],
  ],
  [
    'certificate_expiry_timestamp_seconds',
    'When the first CA, and the first other certificate, expires.',
    ['kind'],
    ({ expiries }) => Object.entries(expiries).map(([kind, time]) => [time / 1000, kind]),
  ],
  ['backup_age_seconds', 'Since the last backup.', [], ({ lastBackup }) => [[secondsSince(lastBackup)]]],
  ['backup_overdue', '1 if a scheduled backup was missed.', [], ({ backupOverdue }) => [[backupOverdue]]],
  ['drift', '1 if the last check found the cluster to differ from its file.', [], ({ drifted }) => [[drifted]]],
];

export class Telemetry {
  /** Why the worker cannot take work. Undefined while it can. */
  complaint: string | undefined = 'It is starting.';
  readonly #log: Log;
  readonly #registry = new Registry();
  readonly #running;
  readonly #attempts;
  readonly #seconds;
  readonly #states;
  readonly #healthy;
  readonly #rollouts;
  /** By cluster. */
  readonly vitals = new Map<string, Vitals>();

  constructor(log: Log) {
    this.#log = log;
    const metric = (name: string, help: string, ...labelNames: string[]) => {
      return { name: `slipway_${name}`, help, labelNames, registers: [this.#registry] };
    };
    collectDefaultMetrics({ register: this.#registry });
    new Gauge(metric('worker_info', 'Always 1.', 'version')).set({ version: manifest.version }, 1);
    this.#healthy = new Gauge(metric('worker_healthy', '1 while /healthz answers 200.'));
    this.#running = new Gauge(metric('activities_running', 'Attempts under way in this worker.', 'cluster'));
    this.#states = new Gauge(metric('operation_state', "1 for the latest operation's state.", 'cluster', 'state'));
    this.#rollouts = new Gauge(metric('rollout_state', "1 for the latest rollout's state.", 'fleet', 'state'));
    const { vitals } = this;
    for (const [name, help, label, read] of VITALS) {
      new Gauge({
        ...metric(name, help, 'cluster', ...label),
        collect() {
          this.reset();
          for (const [cluster, each] of vitals)
            for (const [value, kind] of read(each))
              if (value !== undefined)
                this.set({ cluster, ...Object.fromEntries(label.map((key) => [key, kind])) }, Number(value));
        },
      });
    }
    this.#attempts = new Counter(
      metric('activity_attempts_total', 'Ended attempts.', 'cluster', 'activity', 'outcome'),
    );
    this.#seconds = new Histogram({
      ...metric('activity_duration_seconds', 'How long attempts took.', 'cluster', 'activity'),
      buckets: [0.1, 1, 5, 15, 60, 300, 1800],
    });
  }

  /** Replaces all that was known. */
  operationsAre(
    states: { cluster: string; state: OperationState }[],
    rollouts: { fleet: string; state: OperationState }[],
  ): void {
    this.#states.reset();
    this.#rollouts.reset();
    for (const rollout of rollouts) this.#rollouts.set(rollout, 1);
    for (const { cluster, state } of states) this.#states.set({ cluster, state }, 1);
  }

  observerFor(clusters: string[]): ActivityInterceptorsFactory {
    for (const cluster of clusters) this.#running.inc({ cluster }, 0);
    return ({ info: { activityType: activity, workflowExecution } }) => ({
      inbound: {
        execute: async (input, next) => {
          const cluster = clusterOfCall(workflowExecution?.workflowId ?? '', input.args[0]);
          const first = call.safeParse(input.args[0]).data;
          const fields = { cluster, operation: first?.operation, host: first?.contact.address, activity };
          const timer = this.#seconds.startTimer({ cluster, activity });
          const end = (outcome: string, reason?: string) => {
            this.#running.dec({ cluster });
            this.#attempts.inc({ cluster, activity, outcome });
            const seconds = Number(timer().toFixed(3));
            this.#log(outcome === 'done' ? 'info' : 'warn', 'attempt', { ...fields, outcome, seconds, reason });
          };
          this.#running.inc({ cluster });
          try {
            const result = await next(input);
            end('done');
            return result;
          } catch (error) {
            end(outcomeOf(error), withoutCredentials(messageOf(error)));
            throw error;
          }
        },
      },
    });
  }

  async #page(path: string | undefined): Promise<[status: number, type: string, body: string]> {
    const text = 'text/plain; charset=utf-8';
    const healthy = this.complaint === undefined;
    if (path === '/healthz') return [healthy ? 200 : 503, text, `${this.complaint ?? 'ok'}\n`];
    if (path !== '/metrics') return [404, text, 'There are /healthz and /metrics.\n'];
    this.#healthy.set(Number(healthy));
    return [200, this.#registry.contentType, await this.#registry.metrics()];
  }

  async listen(host: string, port: number): Promise<{ url: string; close(): void }> {
    const server = createServer((request, response) => {
      this.#page(request.url?.split('?')[0]).then(
        ([status, type, body]) => response.writeHead(status, { 'content-type': type }).end(body),
        () => response.writeHead(500).end(),
      );
    });
    await once(server.listen(port, host), 'listening').catch((error: unknown) => {
      throw new Failure('refused', {
        name: 'Listen',
        reason: `Cannot serve health and metrics at ${hostPort(host, port)}: ${messageOf(error)}`,
        remedy: 'Give --listen an address of this machine and a free port. Each worker needs its own.',
      });
    });
    const bound = z.object({ port: z.int() }).parse(server.address());
    return { url: `http://${hostPort(host, bound.port)}`, close: () => server.close().closeAllConnections() };
  }
}
