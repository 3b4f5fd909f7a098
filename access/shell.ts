// Scripts as root. The command line is fixed but for a length; the script, its arguments and then its input follow on
// standard input. A random mark brackets what the script prints, so nothing that a login prints is taken for output.
import { randomBytes } from 'node:crypto';
import { Duplex, PassThrough, Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { Failure } from '../cluster/problem.ts';
import { endNotSeen } from './exec.ts';
import { quote } from './quote.ts';
import { COMMAND_TIMEOUT_MS, type ExecOptions, type Output, type Shell, type Transport } from './transport.ts';

export interface RootShell extends Shell {
  /** The node's address. */
  readonly address: string;
  /**
   * The script's input and output as one stream, from the moment it prints "$READY". The stream fails unless the script
   * exits 0. `eager` passes each byte on at once, as a conversation needs, and so may let bytes through after its end.
   */
  open(script: string, args: string[], options?: { eager: boolean }): Promise<Duplex>;
}

const ENVIRONMENT = 'export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:"$PATH"';
/** Reads exactly $1 bytes, and runs them only if all have arrived. */
const LOADER = `set +x; ${ENVIRONMENT}; p=$(dd bs="$1" count=1 iflag=fullblock status=none) && [ "\${#p}" = "$1" ] && eval "$p"`;

/** What sudo and sudo-rs say in the C locale. */
const SUDO_REFUSALS = [
  {
    says: /^sudo\S*: .*must have a tty/m,
    found: 'wants a terminal',
    remedy: 'Turn off requiretty for this user in sudoers: "Defaults:USER !requiretty".',
  },
  {
    says: /^sudo\S*: .*(password|authentication) is required/m,
    found: 'wants a password',
    remedy: 'Allow it without one in sudoers: "USER ALL=(root) NOPASSWD: ALL". Or log in as root.',
  },
  {
    says: /is not in the sudoers file|is not allowed to (execute|run)|may not run sudo|I'm afraid I can't do that/,
    found: 'does not let this user run /bin/sh',
    remedy: 'Allow it in sudoers: "USER ALL=(root) NOPASSWD: ALL". Or log in as root.',
  },
  { says: /sudo: not found/, found: 'is not installed', remedy: 'Install sudo, or log in as root.' },
];

export function rootShell(transport: Transport): RootShell {
  const { address } = transport;

  async function attempt(script: string, args: string[] = [], options: ExecOptions = {}): Promise<Output> {
    const { mark, command, program } = frame(`printf %s "$READY"\n${script}`, args);
    const output = await transport.exec(command, { ...options, stdin: prepend(program, options.stdin) });
    const ending = endingOf(address, mark, output.stderr);
    const [from, to] = [output.stdout.indexOf(`${mark}<`), output.stdout.lastIndexOf(`${mark}>`)];
    if (from < 0 || to < 0) throw endNotSeen(address, 'its output was cut short');
    return { ...ending, stdout: output.stdout.subarray(from + mark.length + 1, to) };
  }

  async function open(script: string, args: string[], { eager } = { eager: false }): Promise<Duplex> {
    const { mark, command, program } = frame(script, args);
    const running = await transport.start(command);
    const stderr: Buffer[] = [];
    running.stderr.on('data', (chunk: Buffer) => stderr.push(chunk));
    running.stdin.write(program);
    const output = new Bracketed(mark, eager);
    return new Promise((resolve, reject) => {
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
    });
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

function frame(script: string, args: string[]): { mark: string; command: string; program: Buffer } {
  const mark = randomBytes(16).toString('hex');
  const program = Buffer.from(
    `unset p; umask 022; cd /; READY='${mark}<'; printf %s "$READY" >&2
set -- ${args.map(quote).join(' ')}
(eval ${quote(script)})
printf '${mark}>%s;' "$?" >&2; printf '${mark}>'`,
  );
  const asRoot = `${ENVIRONMENT}; set --; [ "$(id -u)" = 0 ] || set -- sudo -n`;
  return { mark, program, command: `${asRoot}; exec "$@" /bin/sh -c ${quote(LOADER)} slipway ${program.length}` };
}

function prepend(program: Buffer, input: ExecOptions['stdin'] = ''): Buffer | Readable {
  if (!(input instanceof Readable)) return Buffer.concat([program, Buffer.from(input)]);
  const joined = new PassThrough().on('close', () => input.destroy());
  joined.write(program);
  finished(input, { writable: false }).catch((error: unknown) =>
    joined.destroy(error instanceof Error ? error : undefined),
  );
  return input.pipe(joined);
}

/** The exit code travels with the mark, because a wrapper around the login may report its own. */
function endingOf(host: string, mark: string, stderr: string): Omit<Output, 'stdout'> {
  if (!stderr.includes(`${mark}<`)) throw neverStarted(host, stderr);
  const [, said, code] = new RegExp(`${mark}<(.*)${mark}>(\\d+);`, 's').exec(stderr) ?? [];
  if (said === undefined) throw endNotSeen(host, 'its shell was killed');
  return { code: Number(code), stderr: said };
}

function neverStarted(host: string, stderr: string): Failure {
  const evidence = lastLines(stderr);
  const refusal = SUDO_REFUSALS.find(({ says }) => says.test(stderr));
  if (refusal) {
    const reason = `Slipway needs root on ${host}, and sudo there ${refusal.found}.`;
    return new Failure('refused', { name: 'Sudo', host, reason, remedy: refusal.remedy, evidence });
  }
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

/** Picks what lies between the two marks out of a stream of chunks. */
export class Bracketed {
  state: 'before' | 'inside' | 'after' = 'before';
  private held = Buffer.alloc(0);
  private readonly mark: string;
  private readonly eager: boolean;

  constructor(mark: string, eager: boolean) {
    this.mark = mark;
    this.eager = eager;
  }

  take(chunk: Buffer): Buffer {
    if (this.state === 'after') return Buffer.alloc(0);
    let bytes = Buffer.concat([this.held, chunk]);
    if (this.state === 'before') {
      const start = bytes.indexOf(`${this.mark}<`);
      this.held = bytes.subarray(-this.mark.length);
      if (start < 0) return Buffer.alloc(0);
      this.state = 'inside';
      bytes = bytes.subarray(start + this.mark.length + 1);
    }
    const end = bytes.indexOf(`${this.mark}>`);
    if (end >= 0) this.state = 'after';
    const certain = end >= 0 ? end : Math.max(0, bytes.length - (this.eager ? 0 : this.mark.length));
    this.held = bytes.subarray(certain);
    return bytes.subarray(0, certain);
  }
}
