import { hostPort } from '../cluster/net.ts';
import { Failure } from '../cluster/problem.ts';
import { closedAlready, runToEnd } from './exec.ts';
import type { SshTarget, TrustOptions } from './host-keys.ts';
import { Slots } from './slots.ts';
import { SshConnection, type Opener } from './ssh-connection.ts';
import { logIn } from './ssh-login.ts';
import { COMMAND_TIMEOUT_MS, DIAL_TIMEOUT_MS, type Running, type Transport } from './transport.ts';

export interface SshOptions extends TrustOptions {
  /** How long a connection with nothing open on it is kept. One minute by default. */
  idleSeconds?: number;
}

/** sshd allows ten sessions a connection, and frees one a moment after it ends. It does not count forwarded channels. */
const SESSIONS = 8;
/** Of those, how many may be streams, which stay open for as long as their reader likes. */
const STREAMS = 4;

/** Connects on first use, and again on the first use after the connection was lost or closed for being idle. */
export function sshTransport(target: SshTarget, options: SshOptions): Transport {
  const { address } = target;
  const closing = new AbortController();
  const sessions = new Slots(SESSIONS);
  const streams = new Slots(STREAMS);
  let current: SshConnection | undefined;
  let connecting: Promise<SshConnection> | undefined;

  async function connection(): Promise<SshConnection> {
    if (closing.signal.aborted) throw closedAlready(address);
    if (current && !current.lost) return current;
    // Callers share one attempt and its failure, since sshd penalises a burst of logins.
    return (connecting ??= logIn(target, options, closing.signal)
      .then((login) => (current = new SshConnection(address, login, options.idleSeconds ?? 60)))
      .finally(() => (connecting = undefined)));
  }

  async function start(command: string, queues: Slots[], signal: AbortSignal): Promise<Running> {
    // Connecting comes before queueing, so that all who wait for a dead host fail together.
    const live = await connection();
    const held: (() => void)[] = [];
    const release = () => held.forEach((giveBack) => giveBack());
    try {
      for (const queue of queues) held.push(await queue.take(signal));
      const running = await live.start(command, signal);
      running.exit.then(release, release);
      return running;
    } catch (error) {
      release();
      throw error;
    }
  }

  const dial = async (opener: Opener, to: string, timeoutMs = DIAL_TIMEOUT_MS) =>
    (await connection()).dial(opener, to, timeoutMs);

  return {
    address,
    exec: (command, options) => runToEnd(address, (signal) => start(command, [sessions], signal), options),
    start(command) {
      const signal = AbortSignal.timeout(COMMAND_TIMEOUT_MS);
      return start(command, [streams, sessions], signal).catch((error: unknown) => {
        if (error !== signal.reason) throw error;
        throw new Failure('transient', {
          name: 'SshBusy',
          host: address,
          reason: `No SSH session to ${address} came free within ${COMMAND_TIMEOUT_MS / 1000} s.`,
          remedy: 'Check MaxSessions in sshd_config, and retry.',
        });
      });
    },
    dial: (to, port, timeoutMs) =>
      dial((client, opened) => client.forwardOut('127.0.0.1', 0, to, port, opened), hostPort(to, port), timeoutMs),
    dialUnix: (path) => dial((client, opened) => client.openssh_forwardOutStreamLocal(path, opened), path),
    hostKey: async () => (await connection()).fingerprint,
    async close() {
      closing.abort(closedAlready(address));
      current?.close('Slipway is shutting down');
      (await connecting?.catch(() => undefined))?.close('Slipway is shutting down');
    },
  };
}
