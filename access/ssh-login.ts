// From settings to a connection that is logged in, or to a Failure that says what to change.
import { readFile } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import ssh2, { type Client, type ConnectConfig, type ServerHostKeyAlgorithm } from 'ssh2';
import { hostPort } from '../cluster/net.ts';
import { Failure, messageOf, type FailureKind } from '../cluster/problem.ts';
import { hostKeyOf, trustFor, type HostKey, type SshTarget, type Trust, type TrustOptions } from './host-keys.ts';

export interface Login {
  client: Client;
  socket: Socket;
  hostKey: HostKey;
}

type Identity = Pick<ConnectConfig, 'privateKey' | 'agent'>;

const CONNECT_TIMEOUT_MS = 8_000;

/** In order of preference. */
const HOST_KEY_TYPES: { type: string; algorithms: ServerHostKeyAlgorithm[] }[] = [
  { type: 'ssh-ed25519', algorithms: ['ssh-ed25519'] },
  { type: 'ecdsa-sha2-nistp256', algorithms: ['ecdsa-sha2-nistp256'] },
  { type: 'ecdsa-sha2-nistp384', algorithms: ['ecdsa-sha2-nistp384'] },
  { type: 'ecdsa-sha2-nistp521', algorithms: ['ecdsa-sha2-nistp521'] },
  { type: 'ssh-rsa', algorithms: ['rsa-sha2-512', 'rsa-sha2-256'] },
];

export async function logIn(target: SshTarget, options: TrustOptions, signal: AbortSignal): Promise<Login> {
  const [identity, trust] = await Promise.all([identityOf(target), trustFor(target, options)]);
  const rank = ({ type }: { type: string }) => (trust.types.includes(type) ? 0 : 1);
  let types = HOST_KEY_TYPES.toSorted((a, b) => rank(a) - rank(b));
  let firstObjection: Failure | undefined;
  while (types.length > 0) {
    const algorithms = types.flatMap((entry) => entry.algorithms);
    const outcome = await handshake(target, identity, trust, algorithms, signal).catch((error: unknown) => {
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
    firstObjection ??= outcome.objection;
    // A fingerprint does not tell which of the host's keys it belongs to, so each is asked for in turn.
    const tryOthers = target.ssh.hostKey !== undefined && trust.types.length === 0;
    types = tryOthers ? types.slice(types.findIndex(({ type }) => type === outcome.hostKey.type) + 1 || Infinity) : [];
  }
  throw firstObjection ?? explain(target, new Error('no host key'), '');
}

function handshake(
  target: SshTarget,
  identity: Identity,
  trust: Trust,
  serverHostKey: ServerHostKeyAlgorithm[],
  signal: AbortSignal,
): Promise<Login | { objection: Failure; hostKey: HostKey }> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const { host, port, user } = target.ssh;
    const socket = connect({ host, port, noDelay: true });
    const client = new ssh2.Client();
    let hostKey: HostKey | undefined;
    let banner = '';
    const fail = (error: Error) => {
      reject(explain(target, error, banner));
      socket.destroy();
    };
    const abort = () => fail(new Error('Slipway is shutting down'));
    signal.addEventListener('abort', abort);
    socket.on('close', () => signal.removeEventListener('abort', abort));
    client
      .on('banner', (text) => (banner += text))
      .on('error', fail)
      .on('close', () => fail(new Error('the connection was closed')))
      .on('ready', () => (hostKey ? resolve({ client, socket, hostKey }) : fail(new Error('no host key'))))
      .connect({
        ...identity,
        sock: socket,
        username: user,
        authHandler: [identity.agent ? 'agent' : 'publickey'],
        algorithms: { serverHostKey },
        readyTimeout: CONNECT_TIMEOUT_MS,
        // These pings only give the host something to answer. The connection itself judges silence.
        keepaliveInterval: 2_000,
        keepaliveCountMax: Number.MAX_SAFE_INTEGER,
        hostVerifier(blob: Buffer): boolean {
          const shown = hostKeyOf(blob);
          if (hostKey) return shown.fingerprint === hostKey.fingerprint;
          const objection = trust.objection(shown);
          if (objection) resolve({ objection, hostKey: shown });
          else hostKey = shown;
          return !objection;
        },
      });
  });
}

function explain({ address, ssh }: SshTarget, error: Error, banner: string): Failure {
  const failure = (kind: FailureKind, name: string, reason: string, remedy: string) =>
    new Failure(kind, { name, host: address, reason, remedy });
  const level = 'level' in error ? error.level : undefined;
  // While a host boots or shuts down, systemd has PAM turn away everyone but root.
  if (/System is (booting up|going down)/.test(banner)) {
    return failure('transient', 'SshUnreachable', `${address} is starting or shutting down.`, 'Wait, and retry.');
  }
  if (level === 'agent') {
    const reason = `The SSH agent at SSH_AUTH_SOCK cannot be used for ${address}: ${error.message}.`;
    return failure('refused', 'SshAgent', reason, 'Check the agent with ssh-add -l, or set ssh.keyFile.');
  }
  if (level === 'client-authentication' || /too many authentication failures/i.test(error.message)) {
    return failure(
      'refused',
      'SshLogin',
      `${address} refused the SSH login of ${ssh.user} with ${ssh.keyFile ?? "the agent's keys"}.`,
      "Check ssh.user, and that the public key is in that user's ~/.ssh/authorized_keys" +
        (ssh.user === 'root' ? ', and PermitRootLogin in sshd_config.' : '.') +
        (ssh.keyFile ? '' : " ssh-add -l lists the agent's keys; sshd tries only the first few (MaxAuthTries)."),
    );
  }
  if (/no matching/i.test(error.message)) {
    const reason = `${address} and Slipway share no SSH algorithm: ${error.message}.`;
    const remedy = 'Check KexAlgorithms, HostKeyAlgorithms, Ciphers and MACs in sshd_config.';
    return failure('refused', 'SshAlgorithms', reason, remedy);
  }
  const cause = level === 'client-timeout' ? `no answer within ${CONNECT_TIMEOUT_MS / 1000} s` : causeOf(error);
  return failure(
    'transient',
    'SshUnreachable',
    `${address} cannot be reached over SSH at ${hostPort(ssh.host, ssh.port)}: ${cause}.`,
    'Check that the host is up, that sshd is running, and ssh.host and ssh.port.',
  );
}

/** A name with several addresses fails with one error for each, and no message of its own. */
function causeOf(error: Error): string {
  return error instanceof AggregateError ? error.errors.map(messageOf).join(', ') : error.message;
}

async function identityOf({ address, ssh: { keyFile } }: SshTarget): Promise<Identity> {
  if (keyFile === undefined) {
    const agent = process.env.SSH_AUTH_SOCK;
    if (agent) return { agent };
    throw new Failure('refused', {
      name: 'SshAgent',
      host: address,
      reason: `There is no key for ${address}: ssh.keyFile is not set, and neither is SSH_AUTH_SOCK.`,
      remedy: 'Set ssh.keyFile, or start ssh-agent and load a key with ssh-add.',
    });
  }
  const unusable = (why: string, remedy: string) =>
    new Failure('refused', {
      name: 'SshKey',
      host: address,
      reason: `The SSH key ${keyFile} for ${address} ${why}.`,
      remedy,
    });
  const privateKey = await readFile(keyFile, 'utf8').catch((error: unknown) => {
    throw unusable(`cannot be read: ${messageOf(error)}`, "Check ssh.keyFile and the file's permissions.");
  });
  const parsed = ssh2.utils.parseKey(privateKey);
  if (privateKey.includes('BEGIN ENCRYPTED') || (parsed instanceof Error && /passphrase/i.test(parsed.message))) {
    throw unusable('is encrypted with a passphrase', 'Load it into an agent with ssh-add, and leave ssh.keyFile out.');
  }
  if (privateKey.includes('BEGIN PRIVATE KEY')) {
    throw unusable(
      'is in PKCS#8 format',
      `Convert a copy to OpenSSH's format (ssh-keygen -p -N '' -f COPY), or use an agent.`,
    );
  }
  if (parsed instanceof Error) {
    throw unusable('is not an Ed25519, ECDSA or RSA private key', 'Point ssh.keyFile at one, or use an agent.');
  }
  if (!parsed.isPrivateKey()) throw unusable('is a public key', 'Point ssh.keyFile at the private one, without .pub.');
  return { privateKey };
}
