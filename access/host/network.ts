// The network as the host sees it.
import { type IncomingMessage, request } from 'node:http';
import { isIP } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { Host } from '../host.ts';
import { contextOf } from '../net/tunnel.ts';
import { DialFailure, type Transport } from '../transport.ts';

const PROBE_TIMEOUT_MS = 3_000;
const GET_TIMEOUT_MS = 5_000;

export function networkOver(transport: Transport): Pick<Host, 'probe' | 'get'> {
  return {
    async probe(address, port) {
      try {
        (await transport.dial(address, port, PROBE_TIMEOUT_MS)).destroy();
        return 'open';
      } catch (error) {
        if (!(error instanceof DialFailure)) throw error;
        // Silence says something about the far end only if the host itself still answers.
        if (error.met === 'unreachable') await transport.exec(':');
        return error.met;
      }
    },

    async get(url, tls = {}) {
      const { protocol, hostname, host, port, pathname, search } = new URL(url);
      const secure = protocol === 'https:';
      const name = hostname.replace(/^\[|\]$/g, '');
      const socket = await transport.dial(name, Number(port || (secure ? 443 : 80)), PROBE_TIMEOUT_MS);
      const signal = AbortSignal.timeout(GET_TIMEOUT_MS);
      const verify = {
        host: name,
        servername: isIP(name) ? undefined : name,
        rejectUnauthorized: tls.ca !== undefined,
        ...(tls.anyName && { checkServerIdentity: () => undefined }),
      };
      try {
        const stream = secure ? connect({ socket, ...verify, secureContext: contextOf(tls) }) : socket;
        const response = await new Promise<IncomingMessage>((resolve, reject) => {
          const options = { path: pathname + search, headers: { host }, signal, createConnection: () => stream };
          request(options, resolve).on('error', reject).end();
        });
        return { status: response.statusCode ?? 0, body: await text(response) };
      } catch (error) {
        if (error instanceof Failure) throw error;
        const cause = signal.aborted ? `no answer within ${GET_TIMEOUT_MS / 1000} s` : messageOf(error).trim();
        throw new Failure('transient', {
          name: 'Http',
          host: transport.address,
          reason: `GET ${protocol}//${host}${pathname} from ${transport.address} failed: ${cause}.`,
          remedy: 'Check the log of the service there.',
        });
      } finally {
        socket.destroy();
      }
    },
  };
}
