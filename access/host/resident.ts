// Short scripts in a root shell that stays. A session, a login shell and sudo cost a host several times what a short
// script does, and a plan runs dozens.
import { randomBytes } from 'node:crypto';
import { type Duplex, Readable } from 'node:stream';
import { Slots } from '../ssh/slots.ts';
import { COMMAND_TIMEOUT_MS, type ExecOptions, type Output } from '../transport.ts';
import { endNotSeen, overdue } from './exec.ts';
import { quote } from './quote.ts';
import { type RootShell, shellOver } from './shell.ts';

const SHELLS = 2;
/** A script that has waited this long behind slow ones gets a session of its own. */
const PATIENCE_MS = 1000;
const IDLE_MS = 5000;
const LARGEST_INPUT = 2 ** 18;

/** The braces make the shell read the whole request before it runs any of it. No part of it is in a command line. */
function requestOf(mark: string, script: string, args: string[], input: Buffer): string {
  const feed = input.length > 0 ? `printf %s '${input.toString('base64')}' | base64 -d | ` : '';
  const body = `set -- ${args.map(quote).join(' ')}; eval ${quote(script)}`;
  return `{ printf '${mark}<'
said=$(exec </dev/null; ${feed}(${body}) 2>&1 >&3 3>&-; printf ' %s' "$?")
printf '${mark}|%s${mark}>' "$said"; } 3>&1
`;
}

function exchange(
  address: string,
  stream: Duplex,
  request: (mark: string) => string,
  timeoutMs: number,
): Promise<Output> {
  const mark = randomBytes(16).toString('hex');
  const chunks: Buffer[] = [];
  let tail = '';
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => stream.destroy(overdue(address, timeoutMs)), timeoutMs);
    function leave(): void {
      clearTimeout(timer);
      stream.off('data', take).off('close', closed);
    }
    function closed(): void {
      leave();
      reject(stream.errored ?? endNotSeen(address, 'its shell has ended'));
    }
    function take(chunk: Buffer): void {
      chunks.push(chunk);
      tail = tail.slice(-mark.length) + chunk.toString('latin1');
      if (!tail.includes(`${mark}>`)) return;
      leave();
      const all = Buffer.concat(chunks);
      const [from, middle, to] = [all.indexOf(`${mark}<`), all.indexOf(`${mark}|`), all.indexOf(`${mark}>`)];
      const [, stderr, code] = /^(.*) (\d+)$/s.exec(all.toString('utf8', middle + mark.length + 1, to)) ?? [];
      if (stderr === undefined) reject(endNotSeen(address, 'its shell was killed'));
      else resolve({ code: Number(code), stdout: all.subarray(from + mark.length + 1, middle), stderr });
    }
    stream.on('data', take).on('close', closed).write(request(mark));
  });
}

/** Scripts that stream still get a session each. */
export function withResidents(shell: RootShell): RootShell {
  const { address } = shell;
  const slots = new Slots(SHELLS);
  const idle = new Map<Duplex, NodeJS.Timeout>();

  async function resident(): Promise<Duplex> {
    for (const [stream, timer] of idle) {
      idle.delete(stream);
      clearTimeout(timer);
      if (!stream.destroyed) return stream;
    }
    return (await shell.open('printf %s "$READY"; sh -s', [], { eager: true })).resume();
  }

  function rest(stream: Duplex): void {
    const retire = () => idle.delete(stream) && stream.end();
    idle.set(stream, setTimeout(retire, IDLE_MS).unref());
  }

  async function attempt(script: string, args: string[] = [], options: ExecOptions = {}): Promise<Output> {
    const { stdin = '', timeoutMs = COMMAND_TIMEOUT_MS, ...special } = options;
    if (stdin instanceof Readable || stdin.length > LARGEST_INPUT || Object.values(special).some(Boolean))
      return shell.attempt(script, args, options);
    const release = await slots.take(AbortSignal.timeout(PATIENCE_MS)).catch(() => undefined);
    if (!release) return shell.attempt(script, args, options);
    try {
      const stream = await resident();
      const request = (mark: string) => requestOf(mark, script, args, Buffer.from(stdin));
      return await exchange(address, stream, request, timeoutMs).finally(() => rest(stream));
    } finally {
      release();
    }
  }

  return { ...shell, ...shellOver(address, attempt) };
}
