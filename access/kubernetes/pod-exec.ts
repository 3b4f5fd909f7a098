// `kubectl exec`, over the API server's WebSocket protocol.
import { checkServerIdentity } from 'node:tls';
import { z } from 'zod';
import { Failure } from '../../cluster/problem.ts';
import type { Credentials, Kubernetes } from '../host.ts';
import { contextOf } from '../net/tunnel.ts';
import type { Dial } from '../transport.ts';
import { forward } from './forward.ts';

const TIMEOUT_MS = 90_000;
/** The first byte of a message names its stream. This one ends with a Status. */
const STATUS_STREAM = 3;

const statusSchema = z.object({ status: z.string(), reason: z.string().default(''), message: z.string().default('') });

const failure = (reason: string) =>
  new Failure('transient', { name: 'Exec', reason, remedy: 'Try `kubectl exec` to see more.' });

export function execOver(dial: Dial, address: string, credentials: Credentials): Kubernetes['exec'] {
  return async ({ namespace, name }, command) => {
    const { Agent, WebSocket } = await import('undici');
    const query = new URLSearchParams({ stdout: 'true', stderr: 'true' });
    for (const word of command) query.append('command', word);
    const path = ['api', 'v1', 'namespaces', namespace, 'pods', name, 'exec'].map(encodeURIComponent).join('/');
    const near = await forward(dial);
    const dispatcher = new Agent({
      allowH2: false,
      connect: {
        secureContext: contextOf(credentials),
        checkServerIdentity: (_, certificate) => checkServerIdentity(address, certificate),
      },
    });
    const [output, ending]: [Buffer[], Buffer[]] = [[], []];
    try {
      const url = `wss://127.0.0.1:${near.port}/${path}?${query.toString()}`;
      const socket = new WebSocket(url, { protocols: ['v4.channel.k8s.io'], dispatcher });
      socket.binaryType = 'arraybuffer';
      socket.addEventListener('message', ({ data }) => {
        const bytes = Buffer.from(z.instanceof(ArrayBuffer).parse(data));
        (bytes[0] === STATUS_STREAM ? ending : output).push(bytes.subarray(1));
      });
      await new Promise((resolve) => {
        for (const end of ['close', 'error']) socket.addEventListener(end, resolve);
        AbortSignal.timeout(TIMEOUT_MS).addEventListener('abort', resolve);
      });
    } finally {
      near.close();
      await dispatcher.destroy();
    }
    const said = Buffer.concat(ending).toString();
    if (said === '') throw failure('The API server did not carry the command to its end.');
    const { status, reason, message } = statusSchema.parse(JSON.parse(said));
    if (status !== 'Success' && reason !== 'NonZeroExitCode') throw failure(message);
    return { ok: status === 'Success', output: Buffer.concat(output).toString() };
  };
}
