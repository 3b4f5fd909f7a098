// Turns a Dial into sockets that Node's HTTP clients accept.
import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { Duplex } from 'node:stream';
import { checkServerIdentity, connect, createSecureContext, type PeerCertificate, type SecureContext } from 'node:tls';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { Credentials } from '../host.ts';
import type { Dial } from '../transport.ts';

/** The server at the far end, as failures speak of it. */
export interface Peer {
  /** The name of its Problems. */
  name: string;
  /** Starts a sentence: `etcd at 10.0.0.1`. */
  title: string;
  remedy: string;
}

export interface Tls {
  /** The server's certificate must be valid for this IP address or name. */
  address: string;
  credentials: Credentials;
  protocol: 'h2' | 'http/1.1';
}

export interface Tunnel {
  /** Returns at once and dials in the background, so that a pool counts the socket from the start. */
  open(): Duplex;
  /** The Failure for a broken exchange. HTTP clients lose the cause of a failed dial or handshake; this has it. */
  explain(error: unknown): Failure;
  /** Destroys every socket. No later one is dialled. */
  close(): void;
}

/** The server is not the one we were to meet. An expired certificate is not among these: a restart may renew it. */
const STRANGER = new Set([
  'ERR_TLS_CERT_ALTNAME_INVALID',
  'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
  'UNABLE_TO_GET_ISSUER_CERT_LOCALLY',
  'SELF_SIGNED_CERT_IN_CHAIN',
  'DEPTH_ZERO_SELF_SIGNED_CERT',
  'CERT_SIGNATURE_FAILURE',
]);

export function tunnelTo(peer: Peer, dial: Dial, tls?: Tls): Tunnel {
  const sockets = new Set<Duplex>();
  let closed = false;
  /** Why the latest connection did not come about, if trying again cannot help or the dial has its own words. */
  let obstacle: Failure | undefined;

  const failure = (kind: 'transient' | 'refused', what: string, remedy = peer.remedy) =>
    new Failure(kind, { name: peer.name, reason: `${peer.title} ${what}`, remedy });

  function onError(error: NodeJS.ErrnoException): void {
    if (error instanceof Failure) obstacle = error;
    else if (STRANGER.has(error.code ?? '')) {
      const remedy = "Check that this address belongs to this cluster, and that the server's certificate lists it.";
      obstacle = failure('refused', `has a certificate that cannot be trusted: ${error.message}`, remedy);
    }
  }

  function secure(plain: Duplex, settings: Tls): Duplex {
    try {
      return startTls(plain, settings);
    } catch (error) {
      plain.destroy();
      const remedy = "Check the cluster's CA files on the control-plane hosts.";
      obstacle = failure('refused', `cannot be called with these credentials: ${messageOf(error)}`, remedy);
      throw obstacle;
    }
  }

  return {
    open() {
      obstacle = undefined;
      if (closed) throw failure('transient', 'was called after its client was closed.');
      const plain = dialling(dial).on('error', onError);
      const socket = tls ? secure(plain, tls).on('error', onError) : plain;
      sockets.add(plain);
      plain.once('close', () => sockets.delete(plain));
      return socket.once('close', () => plain.destroy());
    },
    explain(error) {
      if (error instanceof Failure) return error;
      return obstacle ?? failure('transient', `did not answer: ${messageOf(error).trim()}`);
    },
    close() {
      closed = true;
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** As in Kubernetes' own clients, a CA is trusted even if it is an intermediate whose root is not given. */
export const contextOf = ({ ca, cert, key }: Partial<Credentials>) =>
  createSecureContext({ ca, cert, key, allowPartialTrustChain: true });

const contexts = new WeakMap<Credentials, SecureContext>();

function startTls(socket: Duplex, { address, credentials, protocol }: Tls): Duplex {
  const secureContext = contexts.get(credentials) ?? contextOf(credentials);
  contexts.set(credentials, secureContext);
  const options = { socket, secureContext, ALPNProtocols: [protocol], rejectUnauthorized: true };
  if (!isIP(address)) return connect({ ...options, servername: address, checkServerIdentity });
  // OpenSSL compares addresses as bytes, so every spelling of an IPv6 address matches.
  const checkAddress = (_name: string, { raw }: PeerCertificate) =>
    new X509Certificate(raw).checkIP(address)
      ? undefined
      : Object.assign(new Error(`it is not valid for ${address}`), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
  return connect({ ...options, checkServerIdentity: checkAddress });
}

/**
 * A well-behaved stream over whatever the dial gives. An SSH channel is not one: it may close without ending, and
 * stays open after `destroy` for as long as it has unread data.
 */
function dialling(dial: Dial): Duplex {
  let far: Duplex | undefined;
  const release = (stream: Duplex) => stream.destroy().resume();
  const near: Duplex = new Duplex({
    read: () => far?.resume(),
    write: (chunk: Buffer, _encoding, done) => void connected.then(() => near.destroyed || far?.write(chunk, done)),
    // Neither protocol has a use for a half-closed connection.
    final: (done) => {
      done();
      near.destroy();
    },
    destroy: (error, done) => {
      if (far) release(far);
      done(error);
    },
  });
  near.once('end', () => near.destroy());
  const connected = Promise.resolve()
    .then(dial)
    .then((stream) => {
      stream.on('error', (error) => near.destroy(error));
      if (near.destroyed) return void release(stream);
      far = stream;
      const lost = () => stream.readableEnded || near.destroy(new Error('the connection was lost'));
      stream.on('data', (chunk: Buffer) => near.destroyed || near.push(chunk) || stream.pause());
      stream.once('end', () => near.push(null));
      stream.once('close', lost).resume();
      if (stream.destroyed) throw new Error('the connection was closed at once');
    })
    .catch((error: unknown) => void near.destroy(error instanceof Error ? error : new Error(String(error))));
  return near;
}
