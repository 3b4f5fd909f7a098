// From settings to a connection that is logged in, or to a Failure that says what to change.
import type { Duplex } from 'node:stream';
import ssh2, { type Client, type ServerHostKeyAlgorithm } from 'ssh2';
import { hostPort } from '../../cluster/net.ts';
import { Failure, type FailureKind, messageOf } from '../../cluster/problem.ts';
import { type Trust, trustFor, type TrustOptions } from './host-keys.ts';
import type { Keys, Offer } from './keys.ts';
import { type HostKey, hostKeyOf } from './known-hosts.ts';
import type { Hop } from './route.ts';
import type { UnknownKeys } from './unknown-keys.ts';

/** A stream to the server's SSH port. */
export interface Wire {
  socket: Duplex;
  timeoutMs?: number;
  /** Whether the way there is busy with other traffic. */
  congested?: () => boolean;
}

export interface Way {
  /** Waits for a turn to shake hands, and resolves to the function that ends the turn. */
  queue: () => Promise<() => void>;
  open: () => Promise<Wire>;
}

export interface Login extends Wire {
  client: Client;
  hostKey: HostKey;
}

export const connectTimeoutOf = ({ connectTimeout }: Hop, otherwiseMs = 8_000) =>
  connectTimeout === undefined ? otherwiseMs : connectTimeout * 1000;

/** In order of preference. */
const HOST_KEY_TYPES: { type: string; algorithms: ServerHostKeyAlgorithm[] }[] = [
  { type: 'ssh-ed25519', algorithms: ['ssh-ed25519'] },
  { type: 'ecdsa-sha2-nistp256', algorithms: ['ecdsa-sha2-nistp256'] },
  { type: 'ecdsa-sha2-nistp384', algorithms: ['ecdsa-sha2-nistp384'] },
  { type: 'ecdsa-sha2-nistp521', algorithms: ['ecdsa-sha2-nistp521'] },
  { type: 'ssh-rsa', algorithms: ['rsa-sha2-512', 'rsa-sha2-256'] },
];

export async function logIn(
  hop: Hop,
  way: Way,
  keys: Keys,
  options: TrustOptions & { unknownKeys: UnknownKeys },
  signal: AbortSignal,
): Promise<Login> {
  const trust = await trustFor(hop, options);
  try {
    return await tryKeys(hop, way, keys, trust, signal);
  } catch (error) {
    if (!(error instanceof Objection)) throw error;
    const mayAccept = trust.isNew && hop.hostKeys === 'ask' && error.failure.problems[0]?.name === 'HostKeyUnknown';
    if (!mayAccept || !(await options.unknownKeys.accepts(hop.address, error.hostKey))) throw error.failure;
    await trust.remember(error.hostKey);
    return logIn(hop, way, keys, options, signal);
  }
}

async function tryKeys(hop: Hop, way: Way, keys: Keys, trust: Trust, signal: AbortSignal): Promise<Login> {
  const tried: string[] = [];
  for await (const offer of keys.offers(hop)) {
    const done = await way.queue();
    try {
      return await logInWith(offer, hop, way, trust, signal);
    } catch (error) {
      if (!(error instanceof KeysRefused)) throw error;
      tried.push(...offer.names);
    } finally {
      done();
    }
  }
  throw new Failure('refused', {
    name: 'SshLogin',
    host: hop.address,
    reason: `${hop.address} refused the SSH login of ${hop.user} with ${tried.join(', ')}.`,
    remedy:
      "Check ssh.user, and that the public key is in that user's ~/.ssh/authorized_keys" +
      (hop.user === 'root' ? ', and PermitRootLogin in sshd_config.' : '.') +
      (hop.keyFile ? '' : " ssh-add -l lists the agent's keys; sshd tries only the first few (MaxAuthTries)."),
  });
}

class KeysRefused extends Error {}

/** To the key that a host has shown. Nothing has been sent to it. */
class Objection extends Error {
  constructor(
    readonly failure: Failure,
    readonly hostKey: HostKey,
  ) {
    super(failure.message);
  }
}

async function logInWith(offer: Offer, hop: Hop, way: Way, trust: Trust, signal: AbortSignal): Promise<Login> {
  const rank = ({ type }: { type: string }) => (trust.types.includes(type) ? 0 : 1);
  let types = HOST_KEY_TYPES.toSorted((a, b) => rank(a) - rank(b));
  let firstObjection: Objection | undefined;
  while (types.length > 0) {
    const algorithms = types.flatMap((entry) => entry.algorithms);
    signal.throwIfAborted();
    const outcome = await handshake(hop, await way.open(), offer, trust, algorithms, signal).catch((error: unknown) => {
      const noOtherKey = error instanceof Failure && error.problems[0]?.name === 'SshAlgorithms';
      throw noOtherKey && firstObjection ? firstObjection : error;
    });
    if ('client' in outcome) {
      await trust.remember(outcome.hostKey).catch((error: unknown) => {
        outcome.socket.destroy();
        throw error;
      });
      return outcome;
    }
    firstObjection ??= outcome;
    // A fingerprint does not tell which of the host's keys it belongs to, so each is asked for in turn.
    const tryOthers = trust.fingerprints.length > 0 && trust.types.length === 0;
    types = tryOthers ? types.slice(types.findIndex(({ type }) => type === outcome.hostKey.type) + 1 || Infinity) : [];
  }
  throw firstObjection ?? explain(hop, new Error('no host key'), '');
}

function handshake(
  hop: Hop,
  wire: Wire,
  offer: Offer,
  trust: Trust,
  serverHostKey: ServerHostKeyAlgorithm[],
  signal: AbortSignal,
): Promise<Login | Objection> {
  return new Promise((resolve, reject) => {
    const { socket } = wire;
    const timeoutMs = connectTimeoutOf(hop, wire.timeoutMs);
    const client = new ssh2.Client();
    let hostKey: HostKey | undefined;
    let banner = '';
    const fail = (error: Error) => {
      reject(explain(hop, error, banner, timeoutMs));
      socket.destroy();
    };
    const abort = () => fail(new Error('Slipway is shutting down'));
    signal.addEventListener('abort', abort);
    if (signal.aborted) {
      abort();
      return;
    }
    socket.on('close', () => signal.removeEventListener('abort', abort));
    client
      .on('banner', (text) => (banner += text))
      .on('error', fail)
      .on('close', () => fail(new Error('the connection was closed')))
      .on('ready', () => (hostKey ? resolve({ ...wire, client, hostKey }) : fail(new Error('no host key'))))
      .connect({
        sock: socket,
        username: hop.user,
        authHandler: offer.methods,
        algorithms: { serverHostKey },
        readyTimeout: timeoutMs,
        // These pings only give the host something to answer. The connection itself judges silence.
        keepaliveInterval: 2_000,
        keepaliveCountMax: Number.MAX_SAFE_INTEGER,
        // It must return nothing: ssh2 takes a promise for a yes.
        hostVerifier(blob: Buffer, verify: (accepted: boolean) => void): void {
          const shown = hostKeyOf(blob);
          const settle = (objection: Failure | undefined) => {
            if (objection) resolve(new Objection(objection, shown));
            else hostKey = shown;
            verify(!objection);
          };
          if (hostKey) verify(shown.fingerprint === hostKey.fingerprint);
          else trust.objection(blob).then(settle).catch(fail);
        },
      });
  });
}

function explain(hop: Hop, error: Error, banner: string, timeoutMs = connectTimeoutOf(hop)): Error {
  if (error instanceof Failure) return error;
  const { address, via } = hop;
  const failure = (kind: FailureKind, name: string, reason: string, remedy: string) =>
    new Failure(kind, { name, host: address, reason, remedy });
  const level = 'level' in error ? error.level : undefined;
  // While a host boots or shuts down, systemd has PAM turn away everyone but root.
  if (/System is (booting up|going down)/.test(banner)) {
    return failure('transient', 'SshUnreachable', `${address} is starting or shutting down.`, 'Wait, and retry.');
  }
  if (level === 'agent') {
    const reason = `The SSH agent cannot be used for ${address}: ${error.message}.`;
    return failure('refused', 'SshAgent', reason, 'Check the agent with ssh-add -l, or set ssh.keyFile.');
  }
  if (level === 'client-authentication' || /too many authentication failures/i.test(error.message)) {
    return new KeysRefused();
  }
  if (/no matching/i.test(error.message)) {
    const reason = `${address} and Slipway share no SSH algorithm: ${error.message}.`;
    const remedy = 'Check KexAlgorithms, HostKeyAlgorithms, Ciphers and MACs in sshd_config.';
    return failure('refused', 'SshAlgorithms', reason, remedy);
  }
  const cause = level === 'client-timeout' ? `no answer within ${timeoutMs / 1000} s` : causeOf(error);
  return failure(
    'transient',
    'SshUnreachable',
    `${address} cannot be reached over SSH at ${hostPort(hop.host, hop.port)}${via ? ` through ${via.address}` : ''}: ${cause}.`,
    `Check that the host is up, that sshd is running, and ssh.host and ssh.port.${level === 'client-timeout' ? ' If it is only slow, raise ssh.connectTimeout.' : ''}`,
  );
}

/** A name with several addresses fails with one error for each, and no message of its own. */
function causeOf(error: Error): string {
  return error instanceof AggregateError ? error.errors.map(messageOf).join(', ') : error.message.replace(/\.$/, '');
}
