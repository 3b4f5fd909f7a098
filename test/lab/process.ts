import { spawn, type ChildProcess } from 'node:child_process';
import { closeSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';

export interface Outcome {
  /** Null when a signal ended the program. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface CommandOptions {
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string | Buffer;
  /** A lock from `withLock`. The program inherits it, so it stays held if the program outlives us. */
  lock?: number;
}

/** Feeds a child its input and collects what it prints. */
export function outcomeOf(child: ChildProcess, input?: string | Buffer): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    let stdout = '';
    let stderr = '';
    child.stdout?.setEncoding('utf8').on('data', (text: string) => (stdout += text));
    child.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text));
    // A program may exit without reading its input; its exit code tells the story.
    child.stdin?.on('error', () => undefined).end(input);
    child.on('error', reject).on('close', (code) => resolve({ code, stdout, stderr }));
  });
}

export function attempt(program: string, args: string[], options: CommandOptions = {}): Promise<Outcome> {
  const child = spawn(program, args, {
    cwd: options.cwd,
    env: { ...process.env, ...options.env },
    stdio: ['pipe', 'pipe', 'pipe', options.lock ?? 'ignore'],
  });
  return outcomeOf(child, options.input);
}

export function stdoutOf(what: string, { code, stdout, stderr }: Outcome): string {
  if (code === 0) return stdout;
  const ending = code === null ? 'was ended by a signal' : `exited with ${code}`;
  throw new Error(`${what} ${ending}\n${stdout.slice(-2000)}${stderr.slice(-4000)}`);
}

/** Returns standard output, and throws unless the program succeeds. */
export async function command(program: string, args: string[], options?: CommandOptions): Promise<string> {
  return stdoutOf([program, ...args].join(' '), await attempt(program, args, options));
}

/** Excludes every other holder of `file`, in any process. The kernel frees the lock of a holder that dies. */
export async function withLock<T>(file: string, work: (lock: number) => Promise<T>): Promise<T> {
  mkdirSync(dirname(file), { recursive: true });
  const lock = openSync(file, 'a');
  try {
    await command('flock', ['3'], { lock });
    return await work(lock);
  } finally {
    closeSync(lock);
  }
}
