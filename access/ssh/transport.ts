import { canonical } from '../../cluster/json.ts';
import { hostPort } from '../../cluster/net.ts';
import { Failure } from '../../cluster/problem.ts';
import { runToEnd } from '../host/exec.ts';
import { SudoPassword, type Trial } from '../host/sudo-password.ts';
import { canAsk } from '../prompt.ts';
import { COMMAND_TIMEOUT_MS, DIAL_TIMEOUT_MS, type Running, type Transport } from '../transport.ts';
import type { Opener, SshConnection } from './connection.ts';
import { Gateways } from './gateways.ts';
import type { TrustOptions } from './host-keys.ts';
import { ReconnectingSsh } from './reconnecting.ts';
import { type Hop, routeTo, type SshTarget } from './route.ts';
import { Slots } from './slots.ts';

export interface SshOptions extends TrustOptions {
  /** How long a connection with nothing open on it is kept. One minute by default. */
  idleSeconds?: number;
  /** Above this many connections, 128 by default, the idle ones are closed at once, longest unused first. */
  maxConnections?: number;
}

/** sshd allows ten sessions a connection, and frees one a moment after it ends. It does not count forwarded channels. */
const SESSIONS = 8;
/** Of those, how many may be streams, which stay open for as long as their reader likes. */
const STREAMS = 4;

/** What the transports to a fleet share: bastions, unlocked keys, sudo passwords and the limit on connections. */
export class SshFleet {
  readonly gateways: Gateways;
  readonly idleSeconds: number;
  readonly #maxConnections: number;
  readonly #passwords = new Map<string, SudoPassword>();
  /** Those that may hold a connection, longest unused first. */
  readonly #lines = new Set<ReconnectingSsh>();

  constructor({ idleSeconds = 60, maxConnections = 128, ...trust }: SshOptions) {
    this.idleSeconds = idleSeconds;
    this.#maxConnections = maxConnections;
    this.gateways = new Gateways({ ...trust, idleSeconds });
  }

  use<T>(line: ReconnectingSsh, work: (connection: SshConnection) => Promise<T> | T): Promise<T> {
    const result = line.use(work);
    this.#lines.delete(line);
    this.#lines.add(line);
    this.trim();
    return result;
  }

  trim(): void {
    for (const other of this.#lines) {
      if (this.#lines.size <= this.#maxConnections) break;
      if (other.hangUpIfIdle()) this.#lines.delete(other);
    }
  }

  sudoPassword(user: string, { sudoPassword: ref }: SshTarget['ssh']): SudoPassword {
    const key = canonical({ user, ref });
    const password = this.#passwords.get(key) ?? new SudoPassword(user, ref);
    this.#passwords.set(key, password);
    return password;
  }
}

/** With options in place of a fleet, the transport shares nothing. */
export function sshTransport(target: SshTarget, among: SshFleet | SshOptions): Transport {
  const { address, ssh } = target;
  const fleet = among instanceof SshFleet ? among : new SshFleet(among);
  const sessions = new Slots(SESSIONS);
  const streams = new Slots(STREAMS);
  let route: Hop | undefined;

  const line = new ReconnectingSsh(
    address,
    async (signal) => {
      try {
        return await fleet.gateways.logIn((route ??= await routeTo(target)), signal);
      } catch (error) {
        // The remedy may be a change to ~/.ssh/config.
        route = undefined;
        throw error;
      }
    },
    { idleSeconds: fleet.idleSeconds },
  );

  // Connecting comes before queueing, so that all who wait for a dead host fail together.
  const start = (command: string, queues: Slots[], signal: AbortSignal): Promise<Running> =>
    fleet.use(line, async (live) => {
      const held: (() => void)[] = [];
      const release = () => {
        held.forEach((giveBack) => giveBack());
        // A session may outlast its last use, and only now is its connection idle.
        setImmediate(() => fleet.trim());
      };
      try {
        for (const queue of queues) held.push(await queue.take(signal));
        const running = await live.start(command, signal);
        running.exit.then(release, release);
        return running;
      } catch (error) {
        release();
        throw error;
      }
    });

  const dial = (opener: Opener, to: string, timeoutMs = DIAL_TIMEOUT_MS) =>
    fleet.use(line, (live) => live.dial(opener, to, timeoutMs));
  const sudoPassword = (trial: Trial) => fleet.sudoPassword(route?.user ?? ssh.user, ssh).acceptedBy(address, trial);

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
    hostKey: () => fleet.use(line, (live) => live.fingerprint),
    sudoPassword: ssh.sudoPassword || canAsk() ? sudoPassword : undefined,
    async close() {
      line.close();
      if (fleet !== among) fleet.gateways.close();
      return Promise.resolve();
    },
  };
}
