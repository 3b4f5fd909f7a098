// Scripts as root. The command line is fixed but for a length; the script, its arguments and then its input follow on
// standard input. A random mark brackets what the script prints, so nothing that a login prints is taken for output.
import { randomBytes } from 'node:crypto';
import { Duplex, PassThrough, Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { Failure } from '../../cluster/problem.ts';
import { COMMAND_TIMEOUT_MS, type ExecOptions, type Output, type Shell, type Transport } from '../transport.ts';
import { Bracketed } from './bracketed.ts';
import { endNotSeen } from './exec.ts';
import { quote } from './quote.ts';
import { answering, asRoot, ENVIRONMENT, PasswordWanted, sudoRefusal } from './sudo.ts';

export interface RootShell extends Shell {
  /** The node's address. */
  readonly address: string;
  /**
   * The script's input and output as one stream, from the moment it prints "$READY". The stream fails unless the script
   * exits 0. `eager` passes each byte on at once, as a conversation needs, and so may let bytes through after its end.
   */
  open(script: string, args: string[], options?: { eager: boolean }): Promise<Duplex>;
}

/** Reads exactly $1 bytes, and runs them only if all have arrived. */
const LOADER = `set +x; ${ENVIRONMENT}; p=$(dd bs="$1" count=1 iflag=fullblock status=none) && [ "\${#p}" = "$1" ] && eval "$p"`;

export function rootShell(transport: Transport): RootShell {
  const { address } = transport;

  let settled: Promise<string | undefined> | undefined;

  /** The password that sudo wants here, if any. It is found out once, before a command's input is at stake. */
  function password(): Promise<string | undefined> {
    const { sudoPassword } = transport;
    if (!sudoPassword) return Promise.resolve(undefined);
    const works = (candidate?: string) =>
      execute(candidate, 'true').then(
        () => true,
        (error: unknown) => {
          if (error instanceof PasswordWanted) return false;
          throw error;
        },
      );
    return (settled ??= works()
      .then((free) => (free ? undefined : sudoPassword(works)))
      .catch((error: unknown) => {
        settled = undefined;
        throw error;
      }));
  }

  /** A password may be changed, or newly wanted, while Slipway runs. */
  function unsettle(error: unknown): never {
    if (error instanceof PasswordWanted) settled = undefined;
    throw error;
  }

  async function attempt(script: string, args?: string[], options: ExecOptions = {}): Promise<Output> {
    // The input may fail while sudo is being settled. It is still seen to have failed afterwards.
    const input = options.stdin instanceof Readable ? options.stdin.on('error', () => undefined) : undefined;
    const secret = await password().catch((error: unknown) => {
      input?.destroy();
      throw error;
    });
    return execute(secret, script, args, options).catch(unsettle);
  }

  async function execute(secret: string | undefined, script: string, args: string[] = [], options: ExecOptions = {}) {
    const { mark, command, program } = frame(`printf %s "$READY"\n${script}`, args, secret);
    const stdin = prepend(program, options.stdin);
    const output = await transport.exec(command, {
      ...options,
      ...(secret === undefined ? { stdin } : afterPassword(mark, secret, stdin)),
    });
    const ending = endingOf(address, mark, output.stderr);
    const [from, to] = [output.stdout.indexOf(`${mark}<`), output.stdout.lastIndexOf(`${mark}>`)];
    if (from < 0 || to < 0) throw endNotSeen(address, 'its output was cut short');
    return { ...ending, stdout: output.stdout.subarray(from + mark.length + 1, to) };
  }

  async function open(script: string, args: string[], { eager } = { eager: false }): Promise<Duplex> {
    const secret = await password();
    const { mark, command, program } = frame(script, args, secret);
    const running = await transport.start(command);
    const stderr: Buffer[] = [];
    running.stderr.on('data', (chunk: Buffer) => stderr.push(chunk));
    const send = () => void running.stdin.write(program);
    if (secret === undefined) send();
    else running.stderr.on('data', answering(mark, secret, running.stdin, send));
    const output = new Bracketed(mark, eager);
    return new Promise<Duplex>((resolve, reject) => {
      const stream = new Duplex({
        allowHalfOpen: false,
        read: () => void running.stdout.resume(),
        write: (chunk: Buffer, _encoding, next) => void running.stdin.write(chunk, next),
        final(next) {
          running.stdin.end();
          next();
        },
        destroy(error, next) {
          clearTimeout(timer);
          running.abandon();
          reject(error ?? endNotSeen(address, 'it never became ready'));
          next(error);
        },
      }).on('error', () => undefined);
      const timer = setTimeout(() => stream.destroy(), COMMAND_TIMEOUT_MS);
      running.stdout.on('data', (chunk: Buffer) => {
        const inside = output.take(chunk);
        if (output.state === 'before' || stream.destroyed) return;
        clearTimeout(timer);
        resolve(stream);
        if (inside.length > 0 && !stream.push(inside)) running.stdout.pause();
      });
      running.exit
        .then(() => {
          const ending = endingOf(address, mark, Buffer.concat(stderr).toString());
          if (ending.code !== 0) throw commandFailed(address, ending);
          if (output.state !== 'after') throw endNotSeen(address, 'its output was cut short');
          stream.push(null);
        })
        .catch((error: unknown) => stream.destroy(error instanceof Error ? error : undefined));
    }).catch(unsettle);
  }

  return { address, ...shellOver(address, attempt), open };
}

/** Completes a Shell from its `attempt`. */
export function shellOver(address: string, attempt: Shell['attempt']): Shell {
  return {
    attempt,
    async run(script, args, options) {
      const output = await attempt(script, args, options);
      if (output.code !== 0) throw commandFailed(address, output);
      return output.stdout;
    },
  };
}

/** Quotes only what the script said on standard error: its arguments and output may be secret. */
export function commandFailed(host: string, { code, stderr }: Omit<Output, 'stdout'>): Failure {
  const evidence = lastLines(stderr);
  return new Failure('transient', {
    name: 'Command',
    host,
    reason: `A command on ${host} exited with ${code}${evidence.length > 0 ? `: ${evidence.at(-1)}` : '.'}`,
    remedy: 'Correct this on the host, and retry.',
    evidence,
  });
}

function frame(script: string, args: string[], password: string | undefined) {
  const mark = randomBytes(16).toString('hex');
  const program = Buffer.from(
    `unset p; umask 022; cd /; READY='${mark}<'; printf %s "$READY" >&2
set -- ${args.map(quote).join(' ')}
(eval ${quote(script)})
printf '${mark}>%s;' "$?" >&2; printf '${mark}>'`,
  );
  return { mark, program, command: asRoot(LOADER, `slipway ${program.length}`, mark, password !== undefined) };
}

function afterPassword(mark: string, password: string, input: Buffer | Readable): ExecOptions {
  const stdin = relayOf(input);
  const send = () => (input instanceof Readable ? input.pipe(stdin) : stdin.end(input));
  return { stdin, onStderr: answering(mark, password, stdin, send) };
}

/** An empty stream that fails with the input, and destroys it when it closes. */
function relayOf(input: Buffer | Readable): PassThrough {
  const relay = new PassThrough();
  if (!(input instanceof Readable)) return relay;
  finished(input, { writable: false }).catch((error: unknown) =>
    relay.destroy(error instanceof Error ? error : undefined),
  );
  return relay.on('close', () => input.destroy());
}

function prepend(program: Buffer, input: ExecOptions['stdin'] = ''): Buffer | Readable {
  if (!(input instanceof Readable)) return Buffer.concat([program, Buffer.from(input)]);
  const joined = relayOf(input);
  joined.write(program);
  return input.pipe(joined);
}

/** The exit code travels with the mark, because a wrapper around the login may report its own. */
function endingOf(host: string, mark: string, stderr: string): Omit<Output, 'stdout'> {
  if (!stderr.includes(`${mark}<`)) throw neverStarted(host, mark, stderr);
  const [, said, code] = new RegExp(`${mark}<(.*)${mark}>(\\d+);`, 's').exec(stderr) ?? [];
  if (said === undefined) throw endNotSeen(host, 'its shell was killed');
  return { code: Number(code), stderr: said };
}

function neverStarted(host: string, mark: string, stderr: string): Failure {
  const evidence = lastLines(stderr.replaceAll(`${mark}?`, ''));
  const refusal = sudoRefusal(host, mark, stderr.replaceAll(`${mark}?`, '$&\n'), evidence);
  if (refusal) return refusal;
  return new Failure('transient', {
    name: 'LoginShell',
    host,
    reason: `The login on ${host} ended without starting a root shell.`,
    remedy:
      'Check that "ssh USER@HOST sudo -n true" works: look at the login shell, an expired password and ForceCommand.',
    evidence,
  });
}

function lastLines(text: string): string[] {
  return text
    .slice(-4000)
    .split('\n')
    .filter((line) => line.trim() !== '')
    .slice(-10);
}
