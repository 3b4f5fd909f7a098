import type { Duplex, Readable, Writable } from 'node:stream';
import { Failure } from '../cluster/problem.ts';

/** What any way of reaching a host must do: run a command and dial. Everything else is built once, above this. */
export interface Transport {
  /** The node's address, which every Failure names. */
  readonly address: string;
  /** Runs one `sh` command line as the login user. Rejects with a transient Failure if its end was not seen. */
  exec(command: string, options?: ExecOptions): Promise<Output>;
  /** The same for a command that streams: it has no deadline, and never keeps `exec` waiting. */
  start(command: string): Promise<Running>;
  /** Opens a TCP connection from the host. Rejects with a DialFailure if the host tried and could not. */
  dial(address: string, port: number, timeoutMs?: number): Promise<Duplex>;
  /** Opens a unix socket on the host, as the login user. */
  dialUnix(path: string): Promise<Duplex>;
  /** The SSH host key's `SHA256:` fingerprint, where there is one. */
  hostKey(): Promise<string | undefined>;
  /** Finds a password that `trial` accepts. Absent where none can be had. */
  readonly sudoPassword?: (trial: (password: string) => Promise<boolean>) => Promise<string>;
  /** Ends all that is open. Later calls reject. */
  close(): Promise<void>;
}

export const COMMAND_TIMEOUT_MS = 120_000;
export const DIAL_TIMEOUT_MS = 5_000;

export interface Running {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** The exit code, once all output has been read. Rejects with a transient Failure if the end was not seen. */
  exit: Promise<number>;
  /** Stops listening. The command sees its input end, and may keep running. */
  abandon(): void;
}

export class DialFailure extends Failure {
  readonly met: 'closed' | 'unreachable';

  constructor(host: string, target: string, met: 'closed' | 'unreachable', cause: string) {
    super('transient', {
      name: 'Dial',
      host,
      reason: `${host} cannot connect to ${target}: ${cause}.`,
      remedy:
        met === 'closed'
          ? 'Check that the service there is running.'
          : 'Check the route and any firewall between them.',
    });
    this.met = met;
  }
}

export interface ExecOptions {
  stdin?: Buffer | string | Readable;
  /** Hears standard error as it comes. */
  onStderr?: (chunk: Buffer) => void;
  /** Two minutes by default. The command may keep running after it. */
  timeoutMs?: number;
  /** It runs code that is not Slipway's, and so shares no shell. */
  alone?: boolean;
}

export interface Output {
  code: number;
  stdout: Buffer;
  stderr: string;
}

/**
 * Runs POSIX `sh` scripts as root, in /, with LC_ALL=C, umask 022 and a full PATH. Login noise never reaches the output.
 * Script and arguments travel on standard input: an argument is in no command line unless the script puts it in one.
 */
export interface Shell {
  /** `args` arrive untouched as "$1", "$2" and so on. Rejects with a transient Failure unless the script exits 0. */
  run(script: string, args?: string[], options?: ExecOptions): Promise<Buffer>;
  /** The same, but any exit code is a result. */
  attempt(script: string, args?: string[], options?: ExecOptions): Promise<Output>;
}

/** Opens a fresh connection to one fixed place. */
export type Dial = () => Promise<Duplex>;
