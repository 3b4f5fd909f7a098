// Sends the SDK's log to a file. The terminal belongs to the command.
import { IllegalStateError } from '@temporalio/common';
import { DefaultLogger, Runtime, type LogEntry } from '@temporalio/worker';
import { appendFileSync, renameSync, statSync } from 'node:fs';

const MAX_BYTES = 4 * 1024 * 1024;

/** The only fields that are written. The others may hold what the codec seals, such as an error's message. */
const FIELDS = ['sdkComponent', 'workflowId', 'runId', 'workflowType', 'activityType', 'activityId', 'attempt'];

let file: string | undefined;

function whereThrown(error: unknown): object | undefined {
  if (!(error instanceof Error)) return undefined;
  const lines = (error.stack ?? '').replace(error.message, '').split('\n');
  return { name: error.name, at: lines.filter((line) => /^ +at .*:\d+\)?$/.test(line)).map((line) => line.trim()) };
}

function write({ level, message, meta = {} }: LogEntry): void {
  if (!file) return;
  const fields = Object.fromEntries(Object.entries(meta).filter(([name]) => FIELDS.includes(name)));
  const line = { format: 1, time: new Date(), pid: process.pid, level, message, ...fields };
  try {
    appendFileSync(file, `${JSON.stringify({ ...line, error: whereThrown(meta.error) })}\n`, { mode: 0o600 });
    if (statSync(file).size > MAX_BYTES) renameSync(file, `${file}.1`);
  } catch {
    // A full disk or a deleted home is no reason to stop a change halfway.
  }
}

/** The SDK has one runtime a process, so the latest path wins. */
export function logSdkTo(path: string): void {
  file = path;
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
