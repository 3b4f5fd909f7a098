// The console's HTTP server.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import type { ClientOptions } from '../client/cluster.ts';
import { givenClusters, isFleetFile } from '../client/known.ts';
import { problemsOf } from '../client/problems.ts';
import { Failure, messageOf, refusal, withoutOutput } from '../cluster/problem.ts';
import type { Refusal } from './api.ts';
import { consoleAssets, ICON, PAGE } from './assets.ts';
import { FleetWatcher } from './fleet-watcher.ts';
import { actorOf, denialOf, originDenial, type Visitor } from './guard.ts';
import { Forbidden, NotFound, ROUTES } from './routes.ts';
import type { OidcOptions, SignIn } from './sign-in.ts';
import { ClusterWatchers } from './watchers.ts';

const LARGEST_BODY = 256 * 1024;

const HEADERS = {
  // With no trusted type, the browser refuses to turn any string into markup.
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
};

export interface ConsoleOptions {
  /** Files of clusters and fleets, to show beside the known ones. */
  files: string[];
  port: number;
  inContainer?: boolean;
  /** One of these two. */
  password?: string;
  oidc?: OidcOptions;
  client: ClientOptions;
}

interface Reply {
  status: number;
  type: string;
  body: string;
  headers?: Record<string, string>;
}

const ok = (type: string, body: string): Reply => ({ status: 200, type, body });
const badRequest = (reason: string) => refusal('Request', reason, '');

/** No form can send this type, and no other origin's script may. */
async function bodyOf(request: IncomingMessage): Promise<unknown> {
  if (request.method !== 'POST') return undefined;
  const { 'content-type': type = '', 'content-length': length } = request.headers;
  if (!/^application\/json\b/i.test(type) || !(Number(length) <= LARGEST_BODY)) {
    throw badRequest(`A request's body is application/json, with a stated length of at most ${LARGEST_BODY} bytes.`);
  }
  return json(request).catch(() => Promise.reject(badRequest("The request's body is not JSON.")));
}

function refusalOf(thrown: unknown): Reply {
  const error = thrown instanceof z.ZodError ? badRequest(z.prettifyError(thrown)) : thrown;
  const refused = error instanceof Failure && (error.kind === 'refused' || error.kind === 'held');
  const body: Refusal = { problems: problemsOf(error) };
  const status = error instanceof Forbidden ? 403 : error instanceof NotFound ? 404 : refused ? 400 : 503;
  return { status, type: 'application/json', body: JSON.stringify(withoutOutput(body)) };
}

function send(request: IncomingMessage, response: ServerResponse, { status, type, body, headers }: Reply): void {
  const etag = `"${createHash('sha256').update(body).digest('base64url')}"`;
  const unchanged = status === 200 && request.method === 'GET' && request.headers['if-none-match'] === etag;
  response.writeHead(unchanged ? 304 : status, {
    ...HEADERS,
    ...headers,
    'content-type': `${type}; charset=utf-8`,
    etag,
  });
  response.end(body);
}

const plain = (status: number, text: string): Reply => ({ status, type: 'text/plain', body: `${text}\n` });

/** In a container the password may be a team's, and a name that nobody verifies starts nothing. */
function admitByPassword(
  { headers }: IncomingMessage,
  wanted: string,
  { password, inContainer }: ConsoleOptions,
): Visitor | Reply {
  if (password === undefined) throw new Error('The console has neither a password nor an issuer.');
  const denial = denialOf(headers, password, wanted === 'GET /');
  if (!denial) return { actor: actorOf(headers), maySteer: true, mayStart: !inContainer };
  const challenge =
    denial.status === 401 ? { 'www-authenticate': 'Basic realm="Slipway", charset="UTF-8"' } : undefined;
  return { ...plain(denial.status, denial.reason), headers: challenge };
}

async function admitBySession(
  request: IncomingMessage,
  wanted: string,
  signIn: SignIn,
  url?: URL,
): Promise<Visitor | Reply> {
  const denial = originDenial(request.headers, wanted === 'GET /' || wanted === 'GET /callback', url);
  if (denial) return plain(denial.status, denial.reason);
  if (wanted === 'GET /signed-out') return plain(200, 'You are signed out of the console.');
  const visitor = signIn.visitorOf(request);
  if (wanted !== 'GET /callback' && (visitor ?? wanted !== 'GET /')) return visitor ?? plain(401, 'Sign in first.');
  try {
    const { location, cookie } = await (wanted === 'GET /' ? signIn.begin() : signIn.finish(request));
    return { ...plain(303, ''), headers: { location, 'set-cookie': cookie } };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return plain(
      error.kind === 'refused' ? 403 : 503,
      error.problems.map(({ reason, remedy }) => `${reason} ${remedy}`).join('\n'),
    );
  }
}

export async function startConsole(options: ConsoleOptions): Promise<{ url: string; close: () => Promise<void> }> {
  const fleets = await Promise.all(
    options.files.filter(isFleetFile).map((path) => FleetWatcher.open(path, options.client)),
  );
  const given = await givenClusters(options.files.filter((path) => !isFleetFile(path)));
  const members = async () => [...given, ...(await Promise.all(fleets.map((fleet) => fleet.members()))).flat()];
  const watchers = new ClusterWatchers(members, options.client);
  const signIn = options.oidc && new (await import('./sign-in.ts')).SignIn(options.oidc);
  const { script, style } = await consoleAssets();
  const files = new Map([
    ['GET /', ok('text/html', PAGE)],
    ['GET /icon.svg', ok('image/svg+xml', ICON)],
    ['GET /console.js', ok('text/javascript', script)],
    ['GET /console.css', ok('text/css', style)],
  ]);

  async function answer(request: IncomingMessage): Promise<Reply> {
    const [path = '', ...query] = (request.url ?? '').split('?');
    const wanted = `${request.method} ${path}`;
    const visitor = await (signIn
      ? admitBySession(request, wanted, signIn, options.oidc?.url)
      : admitByPassword(request, wanted, options));
    if ('status' in visitor) return visitor;
    const [file, route] = [files.get(wanted), ROUTES.get(wanted)];
    if (file) return file;
    if (!route) throw new NotFound('The console has no such page.');
    const result = await route({
      body: await bodyOf(request),
      watchers: await watchers.all(),
      query: Object.fromEntries(new URLSearchParams(query.join('?'))),
      fleets,
      visitor,
      signOut: () => signIn?.end(request),
    });
    return ok('application/json', JSON.stringify(withoutOutput(result)));
  }

  const server = createServer((request, response) => {
    void answer(request)
      .catch(refusalOf)
      .then((reply) => send(request, response, reply));
  });
  server.listen(options.port, options.inContainer ? '0.0.0.0' : '127.0.0.1');
  await once(server, 'listening').catch((error: unknown) => {
    const reason = `The console cannot listen on port ${options.port}: ${messageOf(error)}`;
    throw refusal('Port', reason, 'Choose another with --port.');
  });
  const address = server.address();
  return {
    url: `http://127.0.0.1:${typeof address === 'object' ? address?.port : options.port}/`,
    async close() {
      server.close().closeAllConnections();
      await Promise.all([watchers, ...fleets].map((each) => each.close()));
    },
  };
}
