import { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, ClientCallback, ClientChannel } from 'ssh2';
import { Failure, messageOf, unforeseen } from '../../cluster/problem.ts';
import { endNotSeen, onAbort } from '../host/exec.ts';
import { forAnyLoginShell } from '../host/quote.ts';
import { DialFailure, type Running } from '../transport.ts';
import type { Login } from './login.ts';

const SILENT_SECONDS = 9;
/** RFC 4254's reasons for not opening a channel. */
const PROHIBITED = 1;
const CONNECT_FAILED = 2;

export type Opener = (client: Client, opened: ClientCallback) => void;

/** One logged-in connection. When it is lost, all that is open on it fails: nothing ends as if it were complete. */
export class SshConnection {
  readonly fingerprint: string;
  lost: Failure | undefined;
  private readonly address: string;
  private readonly login: Login;
  private readonly users = new Set<(lost: Failure) => void>();
  private readonly watch: NodeJS.Timeout;
  private sessions = 0;
  private idleSeconds = 0;

  constructor(address: string, login: Login, maxIdleSeconds: number) {
    this.address = address;
    this.login = login;
    this.fingerprint = login.hostKey.fingerprint;
    // Any byte is a sign of life, since on a slow link a ping queues behind an upload.
    // Silence is counted in ticks, so that a stall of this process is not blamed on the host.
    let silent = 0;
    login.socket.on('data', () => (silent = 0));
    this.watch = setInterval(() => {
      if (!login.congested?.()) silent++;
      if (silent > SILENT_SECONDS) this.close(`the host was silent for ${SILENT_SECONDS} s`);
      else if (this.users.size === 0 && ++this.idleSeconds >= maxIdleSeconds) this.close('it was idle');
    }, 1000).unref();
    const closed = () => this.close('the host closed it');
    login.client
      .on('error', (error) => this.close(error.message.replace(/\.$/, ''), error))
      .on('end', closed)
      .on('close', closed);
    if (login.socket.destroyed) closed();
  }

  get busy(): boolean {
    return !this.lost && this.users.size > 0;
  }

  /** What is sent now waits behind earlier data, so a host behind this one may be slow to answer through no fault. */
  get congested(): boolean {
    return this.login.socket.writableLength > 0;
  }

  close(cause: string, error?: Error): void {
    if (this.lost) return;
    const lost = {
      name: 'SshConnectionLost',
      reason: `The SSH connection to ${this.address} was lost: ${cause}.`,
      remedy: 'Check the host and the network, and retry.',
    };
    const problem = error && isOwnFault(error) ? unforeseen('Internal', error) : lost;
    this.lost = new Failure('transient', { ...problem, host: this.address });
    clearInterval(this.watch);
    for (const fail of this.users) fail(this.lost);
    this.login.client.end();
    this.login.socket.destroy();
  }

  async start(command: string, signal: AbortSignal): Promise<Running> {
    const line = forAnyLoginShell(command);
    for (let alone = 0; alone < 5; alone = this.sessions === 0 ? alone + 1 : 0) {
      try {
        return await this.open(
          (client, opened) => client.exec(line, opened),
          signal,
          (channel) => this.running(channel),
        );
      } catch (error) {
        if (error instanceof Failure || signal.aborted) throw error;
        if (reasonOf(error) === undefined) throw endNotSeen(this.address, messageOf(error));
      }
      // A hardened sshd allows fewer sessions than usual, and turns the rest away until one has ended.
      await sleep(50);
    }
    // Commands abandoned at their deadline may hold every session, and only a new connection has free ones.
    const cause = 'sshd opens no session on it (see MaxSessions in sshd_config)';
    this.close(cause);
    throw this.lost ?? endNotSeen(this.address, cause);
  }

  async dial(opener: Opener, target: string, timeoutMs: number): Promise<Duplex> {
    const signal = AbortSignal.timeout(timeoutMs);
    try {
      return await this.open(opener, signal, (channel) => this.stream(channel));
    } catch (error) {
      if (this.lost) throw this.lost;
      if (reasonOf(error) === PROHIBITED) {
        throw new Failure('refused', {
          name: 'SshForwarding',
          host: this.address,
          reason: `sshd on ${this.address} does not allow forwarding, through which Slipway reaches etcd, the API server and the kubelet.`,
          remedy:
            'Set "AllowTcpForwarding local" in sshd_config for this user, and reload sshd. DisableForwarding, ' +
            'PermitOpen, and "restrict" or "no-port-forwarding" in authorized_keys also forbid it.',
        });
      }
      // The protocol has one code for every failed connection. The text is the C library's, and sshd never sets a locale.
      const cause = signal.aborted ? `no answer within ${timeoutMs / 1000} s` : messageOf(error).replace(/^.*?: /, '');
      const refused = reasonOf(error) === CONNECT_FAILED && /refused/i.test(cause);
      throw new DialFailure(this.address, target, refused ? 'closed' : 'unreachable', cause);
    }
  }

  /** `adopt` runs before ssh2 handles another packet, so it misses no event. */
  private open<T>(opener: Opener, signal: AbortSignal, adopt: (channel: ClientChannel) => T): Promise<T> {
    const undo: (() => void)[] = [];
    return new Promise<T>((resolve, reject) => {
      if (this.lost) throw this.lost;
      signal.throwIfAborted();
      undo.push(onAbort(signal, reject), this.use(reject));
      opener(this.login.client, (error, channel) => {
        if (error) reject(error);
        else if (signal.aborted || this.lost) discard(channel);
        else resolve(adopt(channel.on('error', () => undefined)));
      });
    }).finally(() => undo.forEach((step) => step()));
  }

  private use(fail: (lost: Failure) => void): () => void {
    this.idleSeconds = 0;
    this.users.add(fail);
    return () => void this.users.delete(fail);
  }

  private running(channel: ClientChannel): Running {
    let abandon = (): void => undefined;
    let done = (): void => undefined;
    this.sessions++;
    const closed = new Promise<number>((resolve, reject) => {
      done = this.use(reject);
      abandon = () => {
        reject(endNotSeen(this.address, 'Slipway stopped listening'));
        discard(channel);
      };
      const stderrRead = new Promise((ended) => channel.stderr.on('end', ended));
      channel.on('close', (code: unknown, signal: unknown) => {
        if (typeof code === 'number') void stderrRead.then(() => resolve(code));
        else
          reject(
            endNotSeen(this.address, typeof signal === 'string' ? `${signal} ended it` : 'sshd gave no exit code'),
          );
      });
    });
    const exit = closed.finally(() => {
      this.sessions--;
      done();
    });
    exit.catch(() => undefined);
    return { stdin: channel, stdout: channel, stderr: channel.stderr, exit, abandon };
  }

  /** A channel cannot be destroyed or fail as other streams do, so callers get a true stream around it. */
  private stream(channel: ClientChannel): Duplex {
    const stream = new Duplex({
      allowHalfOpen: false,
      read: () => void channel.resume(),
      write: (chunk: Buffer, _encoding, next) => void channel.write(chunk, next),
      final(next) {
        channel.end();
        next();
      },
      destroy(error, next) {
        done();
        discard(channel);
        next(error);
      },
    });
    const done = this.use((lost) => stream.destroy(lost));
    channel.on('data', (chunk: Buffer) => {
      try {
        if (!stream.destroyed && !stream.push(chunk)) channel.pause();
      } catch (error) {
        // Its reader has thrown. Left to ssh2, that would end the whole connection.
        stream.destroy(new Failure('transient', { ...unforeseen('Internal', error), host: this.address }));
      }
    });
    channel.on('end', () => stream.push(null));
    // A write that is pending on a closed channel never completes, so the stream would never end by itself.
    channel.on('close', () => (stream.readableEnded ? stream.destroy() : stream.once('end', () => stream.destroy())));
    return stream.on('error', () => undefined);
  }
}

/** ssh2 also reports what is thrown while it hands on a packet, which says nothing of the network. */
function isOwnFault(error: NodeJS.ErrnoException): boolean {
  return error instanceof TypeError || error instanceof RangeError || /ASSERTION/.test(error.code ?? '');
}

/** ssh2 frees a channel only once its output has been read. */
function discard(channel: ClientChannel): void {
  channel.on('error', () => undefined).close();
  channel.resume().stderr.resume();
}

function reasonOf(error: unknown): number | undefined {
  return error instanceof Error && 'reason' in error && typeof error.reason === 'number' ? error.reason : undefined;
}
