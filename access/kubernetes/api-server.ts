// Requests to one API server, and what its refusals mean.
import { Agent } from 'node:https';
import { type Duplex, PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { JsonObject } from '../../cluster/json.ts';
import { hostPort } from '../../cluster/net.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Credentials } from '../host.ts';
import { type Peer, type Tunnel, tunnelTo } from '../net/tunnel.ts';
import type { Dial } from '../transport.ts';

export interface Request {
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | undefined>;
  body?: JsonObject;
  contentType?: string;
}

const statusSchema = z.object({
  kind: z.literal('Status'),
  reason: z.string().default(''),
  message: z.string().default(''),
  details: z
    .object({
      name: z.string().optional(),
      kind: z.string().optional(),
      causes: z.array(z.object({ message: z.string().optional(), field: z.string().optional() })).default([]),
    })
    .prefault({}),
});

export interface Reply {
  request: Request;
  code: number;
  ok: boolean;
  text: string;
  /** The API's own account of a refusal. An error page from anything else has none. */
  status?: z.infer<typeof statusSchema>;
}

export interface ApiServer {
  /** Rejects only if no whole reply came. */
  send(request: Request): Promise<Reply>;
  /** The body of a good reply. Throws the Failure for any other. */
  text(reply: Reply): string;
  json<T>(reply: Reply, schema: z.ZodType<T>): T;
  close(): void;
}

const MAX_SOCKETS = 3;
/** The request itself is wrong. 401 and 403 are not among these: a starting server gives both until RBAC is loaded. */
const WRONG_REQUEST = new Set([400, 405, 413, 415, 422]);
/** Server-side apply reports a misspelt or mistyped field as an internal error. */
const WRONG_OBJECT = /^failed to create typed patch object/;
const SECRETS = /^\/api\/v1\/(namespaces\/[^/]+\/)?secrets(\/|$)/;

class TunnelAgent extends Agent {
  readonly #tunnel: Tunnel;

  constructor(tunnel: Tunnel) {
    super({ keepAlive: true, maxSockets: 1 });
    this.#tunnel = tunnel;
  }

  override createConnection(_options: unknown, failed?: (error: Error | null, socket: Duplex) => void) {
    try {
      return this.#tunnel.open();
    } catch (error) {
      // The agent also connects from its event handlers, where nothing would catch a throw.
      failed?.(this.#tunnel.explain(error), new PassThrough());
      return undefined;
    }
  }

  dropIdleSockets(): void {
    for (const socket of Object.values(this.freeSockets).flat()) socket?.destroy();
  }
}

export function apiServerOver(
  dial: Dial,
  address: string,
  port: number,
  credentials: Credentials,
  timeoutMs: number,
): ApiServer {
  const origin = `https://${hostPort(address, port)}`;
  const peer: Peer = {
    name: 'KubernetesAPI',
    title: `The API server at ${hostPort(address, port)}`,
    remedy: 'Check that it is running and ready. Its log is in /var/log/pods/kube-system_kube-apiserver-*.',
  };
  const tunnel = tunnelTo(peer, dial, { address, credentials, protocol: 'http/1.1' });
  const idle: TunnelAgent[] = [];
  const inTurn = pLimit(MAX_SOCKETS);
  const calls = new Set<AbortController>();

  /**
   * The client's HTTP library takes a chunked reply for cut off if its socket is already serving the next request.
   * So each socket has an agent to itself, which is handed on only once the reply has closed.
   */
  function send(request: Request): Promise<Reply> {
    return inTurn(async () => {
      const agent = idle.pop() ?? new TunnelAgent(tunnel);
      try {
        return await sendThrough(agent, request);
      } finally {
        await nextTurn();
        idle.push(agent);
      }
    });
  }

  async function sendThrough(agent: TunnelAgent, request: Request): Promise<Reply> {
    const client = await import('./http.ts');
    const context = new client.RequestContext(origin + request.path, client.HttpMethod[request.method]);
    for (const [name, value] of Object.entries(request.query ?? {})) if (value) context.setQueryParam(name, value);
    context.setHeaderParam('Accept', 'application/json, */*');
    context.setHeaderParam('Accept-Encoding', 'identity');
    // Also the field manager of every patch.
    context.setHeaderParam('User-Agent', 'slipway');
    if (request.body) {
      context.setHeaderParam('Content-Type', request.contentType ?? 'application/json');
      context.setBody(JSON.stringify(request.body));
    }
    const call = new AbortController();
    const timer = setTimeout(() => call.abort(new Error(`timed out after ${timeoutMs / 1000} s`)), timeoutMs);
    calls.add(call);
    context.setSignal(call.signal);
    context.setAgent(agent);
    try {
      const response = await new client.IsomorphicFetchHttpLibrary().send(context).toPromise();
      const text = await response.body.text();
      const code = response.httpStatusCode;
      const ok = code >= 200 && code < 300;
      return { request, code, ok, text, status: ok ? undefined : parse(text, statusSchema) };
    } catch (error) {
      // What broke this connection has most likely broken the idle ones too.
      for (const each of idle) each.dropIdleSockets();
      throw tunnel.explain(call.signal.aborted ? call.signal.reason : error);
    } finally {
      clearTimeout(timer);
      calls.delete(call);
    }
  }

  function failure({ request, code, status }: Reply, words: string): Failure {
    const wrong = WRONG_REQUEST.has(code) || WRONG_OBJECT.test(status?.message ?? '');
    return new Failure(wrong ? 'refused' : 'transient', {
      name: peer.name,
      reason: `${peer.title} answered ${request.method} ${request.path} with ${code}: ${words}`,
      remedy: wrong ? 'Correct the setting or manifest that this object comes from.' : peer.remedy,
    });
  }

  function text(reply: Reply): string {
    if (!reply.ok) throw failure(reply, wordsOf(reply));
    return reply.text;
  }

  return {
    send,
    text,
    json(reply, schema) {
      const value = parse(text(reply), schema);
      if (value === undefined) throw failure(reply, 'the body is not what the Kubernetes API sends');
      return value;
    },
    close() {
      for (const call of calls) call.abort(new Error('the client was closed'));
      tunnel.close();
    },
  };
}

/** Why the server said no. It quotes the values that it rejects, so of a Secret only the field names are told. */
export function wordsOf({ request, status, text }: Reply): string {
  const causes = status?.details.causes ?? [];
  if (request.body && request.method !== 'DELETE' && SECRETS.test(request.path)) {
    const fields = causes.flatMap(({ field }) => (field && field !== 'patch' ? [field] : []));
    return [status?.reason, ...fields, '(the message is withheld, as it may quote the Secret)']
      .filter(Boolean)
      .join(' ');
  }
  const message = status?.message ?? text.trim();
  const more = causes.flatMap((cause) => (cause.message && !message.includes(cause.message) ? [cause.message] : []));
  return [message, ...more].join(' ').slice(0, 2000);
}

/** Gives no error, since a parser's error quotes its input. */
function parse<T>(text: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
