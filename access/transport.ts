import type { Duplex, Readable } from 'node:stream';

/** The two things that any way of reaching a host must do. Everything else is built once, above this. */
export interface Transport {
  /** Runs one `sh` command line as the login user. Rejects with a transient Failure if its end was not seen. */
  exec(command: string, options?: ExecOptions): Promise<Output>;
  /** Opens a TCP connection from the host. */
  dial(address: string, port: number): Promise<Duplex>;
  /** The SSH host key's `SHA256:` fingerprint, where there is one. */
  hostKey(): Promise<string | undefined>;
  close(): Promise<void>;
}

export interface ExecOptions {
  stdin?: Buffer | string | Readable;
  timeoutMs?: number;
}

export interface Output {
  code: number;
  stdout: Buffer;
  stderr: string;
}

/** Runs POSIX `sh` scripts as root, with LC_ALL=C, umask 022 and a full PATH. Login noise never reaches the output. */
export interface Shell {
  /** `args` arrive untouched as "$1", "$2" and so on. Rejects with a transient Failure unless the script exits 0. */
  run(script: string, args?: string[], options?: ExecOptions): Promise<Buffer>;
  /** The same, but any exit code is a result. */
  attempt(script: string, args?: string[], options?: ExecOptions): Promise<Output>;
}

/** Opens a fresh connection to one fixed place. */
export type Dial = () => Promise<Duplex>;
