// Sends the SDK's log to a file, because the terminal belongs to the command, or to a long-lived worker's own log.
import { IllegalStateError } from '@temporalio/common';
import { DefaultLogger, Runtime, type LogEntry } from '@temporalio/worker';
import { appendFileSync, renameSync, statSync } from 'node:fs';

const MAX_BYTES = 4 * 1024 * 1024;

/** The only fields that are written. The others may hold what the codec seals, such as an error's message. */
const FIELDS = ['sdkComponent', 'workflowId', 'runId', 'workflowType', 'activityType', 'activityId', 'attempt'];

/** A file's path, or a function that takes each entry. */
export type SdkLog = string | ((level: 'warn' | 'error', message: string, fields: object) => void);

let target: SdkLog | undefined;

function whereThrown(error: unknown): object | undefined {
  if (!(error instanceof Error)) return undefined;
  const lines = (error.stack ?? '').replace(error.message, '').split('\n');
  return { name: error.name, at: lines.filter((line) => /^ +at .*:\d+\)?$/.test(line)).map((line) => line.trim()) };
}

function write({ level, message, meta = {} }: LogEntry): void {
  const fields = Object.fromEntries(Object.entries(meta).filter(([name]) => FIELDS.includes(name)));
  if (typeof target === 'function') {
    target(level === 'ERROR' ? 'error' : 'warn', message, { ...fields, error: whereThrown(meta.error) });
  }
  if (typeof target !== 'string') return;
  const file = target;
  const line = { format: 1, time: new Date(), pid: process.pid, level, message, ...fields };
  try {
    appendFileSync(file, `${JSON.stringify({ ...line, error: whereThrown(meta.error) })}\n`, { mode: 0o600 });
    if (statSync(file).size > MAX_BYTES) renameSync(file, `${file}.1`);
  } catch {
    // A full disk or a deleted home is no reason to stop a change halfway.
  }
}

/** The SDK has one runtime a process, so the latest call wins. */
export function logSdkTo(log: SdkLog): void {
  target = log;
  try {
    Runtime.install({
      logger: new DefaultLogger('WARN', write),
      telemetryOptions: { logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } },
      // What Ctrl-C means is for the command to decide.
      shutdownSignals: [],
    });
  } catch (error) {
    if (!(error instanceof IllegalStateError)) throw error;
  }
}
