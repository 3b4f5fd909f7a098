import { parseDuration } from '../../cluster/duration.ts';
import { isIp, splitHostPort } from '../../cluster/net.ts';
import { refusal } from '../../cluster/problem.ts';
import { type Commands, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { keyCommands } from './keys.ts';

const LISTEN = '127.0.0.1:9464';
const GRACE = '25s';
const LONGEST_GRACE_SECONDS = 24 * 60 * 60;

function addressOf(text: string): { host: string; port: number } {
  const { host, port } = splitHostPort(text.trim().toLowerCase());
  if (port !== undefined && port <= 65535 && (isIp(host) || host === 'localhost')) return { host, port };
  const reason = `--listen ${JSON.stringify(text)} is not an IP address and a port.`;
  throw refusal('Usage', reason, `Give one such as ${LISTEN} or [::1]:9464.`);
}

function graceOf(text: string): number {
  const seconds = parseDuration(text.trim().toLowerCase());
  if (seconds !== undefined && seconds >= 0 && seconds <= LONGEST_GRACE_SECONDS) return Math.round(seconds * 1000);
  throw refusal('Usage', `--grace ${JSON.stringify(text)} is not a duration from 0s to 24h.`, 'Give one such as 2m.');
}

async function work(call: Invocation, flags: { listen?: string; grace?: string }, files: string[]): Promise<number> {
  const settings = { listen: addressOf(flags.listen ?? LISTEN), graceMs: graceOf(flags.grace ?? GRACE) };
  const { runWorker } = await import('../../workers/operator/worker.ts');
  const { jsonLog } = await import('../../workers/operator/telemetry.ts');
  await runWorker({
    ...settings,
    files: call.flags.file || files.length === 0 ? [...files, call.file] : files,
    env: process.env,
    log: jsonLog((line) => process.stderr.write(line)),
    signal: call.signal,
  });
  call.output.document('Worker', { exitCode: EXIT.done });
  return EXIT.done;
}

export function teamCommands(commands: Commands): void {
  commands.heading('Work as a team');
  commands.add({
    usage: 'worker [file...]',
    summary: 'Run the operations, rollouts and schedules of these clusters and fleets',
    example: 'slipway worker prod.yaml staging.yaml',
    options: [
      valueOption('--listen <address>', `where to serve /healthz and /metrics (default: ${LISTEN})`),
      valueOption('--grace <duration>', `how long steps get to finish when it stops (default: ${GRACE})`),
    ],
    longLived: true,
    run: work,
  });
  keyCommands(commands);
}
