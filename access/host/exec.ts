import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { Failure } from '../../cluster/problem.ts';
import { COMMAND_TIMEOUT_MS, type ExecOptions, type Output, type Running } from '../transport.ts';

/** Feeds a command and collects its output. The deadline covers the wait to start, which `start` gives up on abort. */
export async function runToEnd(
  host: string,
  start: (signal: AbortSignal) => Promise<Running>,
  { stdin, onStderr, timeoutMs = COMMAND_TIMEOUT_MS }: ExecOptions = {},
): Promise<Output> {
  const stop = new AbortController();
  const stopped = new Promise<never>((_resolve, reject) => onAbort(stop.signal, reject));
  const timer = setTimeout(() => stop.abort(overdue(host, timeoutMs)), timeoutMs);
  if (stdin instanceof Readable) finished(stdin, { writable: false }).catch((error: unknown) => stop.abort(error));

  const collect = async (running: Running): Promise<Output> => {
    if (stop.signal.aborted) running.abandon();
    stop.signal.throwIfAborted();
    stop.signal.addEventListener('abort', () => running.abandon());
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    running.stdout.on('data', (chunk: Buffer) => stdout.push(chunk));
    running.stderr.on('data', (chunk: Buffer) => stderr.push(chunk));
    if (onStderr) running.stderr.on('data', onStderr);
    if (stdin instanceof Readable) stdin.pipe(running.stdin);
    else running.stdin.end(stdin);
    const code = await running.exit;
    return { code, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr).toString() };
  };

  try {
    return await Promise.race([stopped, start(stop.signal).then(collect)]);
  } finally {
    clearTimeout(timer);
    if (stdin instanceof Readable) stdin.destroy();
  }
}

/** Returns the function that stops listening. */
export function onAbort(signal: AbortSignal, listener: (reason: unknown) => void): () => void {
  const aborted = () => listener(signal.reason);
  signal.addEventListener('abort', aborted);
  return () => signal.removeEventListener('abort', aborted);
}

export function overdue(host: string, timeoutMs: number): Failure {
  return new Failure('transient', {
    name: 'CommandTimeout',
    host,
    reason: `A command on ${host} did not end within ${timeoutMs / 1000} s. It may still be running.`,
    remedy: 'Check the host for a stuck disk, mount or service.',
  });
}

export function endNotSeen(host: string, cause: string): Failure {
  return new Failure('transient', {
    name: 'CommandInterrupted',
    host,
    reason: `The end of a command on ${host} was not seen: ${cause}.`,
    remedy: 'Check that the host is up, and retry.',
  });
}

export function closedAlready(host: string): Failure {
  return new Failure('transient', {
    name: 'Closed',
    host,
    reason: `Slipway is shutting down and has closed its connection to ${host}.`,
    remedy: 'Run the command again.',
  });
}
