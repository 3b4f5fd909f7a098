// The way to an SSH server: straight there, through a bastion, or through a ProxyCommand.
import { spawn } from 'node:child_process';
import { connect } from 'node:net';
import { Duplex } from 'node:stream';
import { canonical } from '../../cluster/json.ts';
import { withoutCredentials } from '../../cluster/log-text.ts';
import { hostPort } from '../../cluster/net.ts';
import { Failure } from '../../cluster/problem.ts';
import { DialFailure } from '../transport.ts';
import type { TrustOptions } from './host-keys.ts';
import { Keys } from './keys.ts';
import { connectTimeoutOf, type Login, logIn, type Wire } from './login.ts';
import { ReconnectingSsh } from './reconnecting.ts';
import type { Hop } from './route.ts';
import { Slots } from './slots.ts';
import { UnknownKeys } from './unknown-keys.ts';

/** sshd's MaxStartups begins to drop connections above this. */
const HANDSHAKES = 10;
/** A thousand hosts must not mean a thousand refused logins, for which a bastion bans the address. */
const REFUSAL_MS = 5_000;
/** A cloud's session manager takes several seconds to start. */
const PROXY_TIMEOUT_MS = 30_000;

/** All hosts behind one bastion share one connection to it. */
export class Gateways {
  readonly #unknownKeys = new UnknownKeys();
  readonly #keys = new Keys();
  readonly #bastions = new Map<string, ReconnectingSsh>();
  readonly #handshakes = new Map<string, Slots>();

  constructor(private readonly options: TrustOptions & { idleSeconds: number }) {}

  logIn(hop: Hop, signal: AbortSignal): Promise<Login> {
    const { host, port, via, proxy } = hop;
    const way = via ? canonical(via) : proxy?.template;
    const open = async (): Promise<Wire> => {
      if (via) return this.#through(via, hop);
      return proxy ? proxied(proxy.command) : { socket: connect({ host, port, noDelay: true }) };
    };
    const queue = async () => {
      if (way === undefined) return () => undefined;
      // Connecting comes before queueing, so that all who wait for a dead bastion fail together.
      if (via)
        await this.#bastion(via)
          .use(() => undefined)
          .catch(blame(via, hop));
      const slots = this.#handshakes.get(way) ?? new Slots(via?.maxHandshakes ?? HANDSHAKES);
      this.#handshakes.set(way, slots);
      return slots.take(signal);
    };
    return logIn(hop, { queue, open }, this.#keys, { ...this.options, unknownKeys: this.#unknownKeys }, signal);
  }

  close(): void {
    for (const line of this.#bastions.values()) line.close();
  }

  #bastion(hop: Hop): ReconnectingSsh {
    const key = canonical(hop);
    const options = { idleSeconds: this.options.idleSeconds, refusalMs: REFUSAL_MS };
    const line =
      this.#bastions.get(key) ?? new ReconnectingSsh(hop.address, (signal) => this.logIn(hop, signal), options);
    this.#bastions.set(key, line);
    return line;
  }

  #through(via: Hop, hop: Hop): Promise<Wire> {
    const { host, port } = hop;
    return this.#bastion(via)
      .use(async (bastion) => ({
        socket: await bastion.dial(
          (client, opened) => client.forwardOut('127.0.0.1', 0, host, port, opened),
          hostPort(host, port),
          connectTimeoutOf(hop),
        ),
        congested: () => bastion.congested,
      }))
      .catch(blame(via, hop));
  }
}

/** A bastion's failure, as a failure of the host behind it. Its remedy names the bastion's own settings. */
function blame(via: Hop, { address: host, ...hop }: Hop): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof Failure)) throw error;
    const to = hostPort(hop.host, hop.port);
    if (error instanceof DialFailure) {
      const remedy = 'Check that the host is up, that sshd is running, and that the bastion may connect to it.';
      const reason = `${host} cannot be reached over SSH: ${error.message}`;
      throw new Failure('transient', { name: 'SshUnreachable', host, reason, remedy });
    }
    if (error.problems[0]?.name === 'SshForwarding') {
      throw new Failure('refused', {
        name: 'BastionForwarding',
        host,
        reason: `The ${via.address} does not let ${via.user} forward a connection to ${to}.`,
        remedy:
          `Set "AllowTcpForwarding local" in the bastion's sshd_config for this user, and list ${to} in any PermitOpen. ` +
          'DisableForwarding, and "restrict" or "no-port-forwarding" in authorized_keys, also forbid it.',
      });
    }
    const own = (text: string) =>
      text.replace(/\bssh\.(?=(host|port|user|keyFile|hostKey|passphrase)\b)/g, 'ssh.bastion.');
    const problems = error.problems.map((problem) => ({
      ...problem,
      host,
      reason: `On the way to ${host}: ${own(problem.reason)}`,
      remedy: own(problem.remedy),
    }));
    throw new Failure(error.kind, ...problems);
  };
}

/** The command ends with the connection, and what it last said is the cause if it ends first. */
function proxied(command: string): Wire {
  const child = spawn('/bin/sh', ['-c', `exec ${command}`]);
  let said = '';
  const socket = new Duplex({
    read: () => void child.stdout.resume(),
    write: (chunk: Buffer, _encoding, next) => void child.stdin.write(chunk, () => next()),
    final: (next) => void child.stdin.end(() => next()),
    destroy(error, next) {
      for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
      child.kill('SIGHUP');
      next(error);
    },
  }).on('error', () => undefined);
  child.stdin.on('error', () => undefined);
  child.stdout.on('data', (chunk: Buffer) => socket.push(chunk) || child.stdout.pause());
  child.stderr.on('data', (chunk: Buffer) => (said = (said + chunk.toString()).slice(-500)));
  child.on('error', (error) => socket.destroy(error));
  child.on('close', (code, signal) => {
    const last = withoutCredentials(said.trim().split('\n').at(-1) ?? '');
    socket.destroy(new Error(`its ProxyCommand ended with ${code ?? signal}${last === '' ? '' : ` (${last})`}`));
  });
  return { socket, timeoutMs: PROXY_TIMEOUT_MS };
}
