// Slipway's own requests to release sites and registries.
import { rootCertificates } from 'node:tls';
import { bypassesProxy } from '../../cluster/gates/proxy.ts';
import { registryAt } from '../../cluster/image.ts';
import { Failure, type FailureKind, messageOf } from '../../cluster/problem.ts';
import type { Login, Supply } from '../../cluster/sources.ts';
import { readSecret } from '../secret.ts';

const SILENCE_MS = 60_000;
/** If the buffer is full at the last byte and the server then hangs up, as proxies do, undici reports a break. */
const BUFFER_BYTES = 32 * 2 ** 20;
const MAX_REDIRECTS = 10;

export type Egress = Pick<Supply, 'proxy' | 'registries'>;

export interface WebResponse {
  status: number;
  header(name: string): string | undefined;
  /** Fails if it is cut short. Whoever does not read it must call `close`. */
  body: AsyncIterable<Buffer>;
  close(): Promise<void>;
}

export function artifactFailure(kind: FailureKind, reason: string, remedy: string): Failure {
  return new Failure(kind, { name: 'Artifact', reason, remedy });
}

/** A query may hold a token. */
export const shown = (url: URL) => url.origin + url.pathname;

export async function basicAuthorization({ username, password }: Login): Promise<string> {
  return `Basic ${Buffer.from(`${username}:${await readSecret(password)}`).toString('base64')}`;
}

/** This machine's variables win over the cluster file, and its NO_PROXY holds for both. */
export function proxyFor(url: URL, { proxy }: Egress, env = process.env): { uri: string; login?: Login } | undefined {
  const variable = (name: string) => [env[name], env[name.toLowerCase()]].find(Boolean);
  const secure = url.protocol === 'https:';
  const name = secure ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const own = variable(name);
  const uri = own ?? proxy?.variables[name];
  const noProxy = [variable('NO_PROXY'), own === undefined ? proxy?.variables.NO_PROXY : ''].join();
  const target = { host: url.hostname.replace(/^\[|]$/g, ''), port: Number(url.port) || (secure ? 443 : 80) };
  if (uri === undefined || bypassesProxy(noProxy, target)) return undefined;
  return own === undefined ? { uri, login: proxy?.login } : { uri: own.includes('://') ? own : `http://${own}` };
}

function broken(url: URL, error: unknown): Failure {
  if (error instanceof Failure) return error;
  const advice = 'Check the network, the proxy and the CA, or point `artifacts` at a mirror or a local file.';
  return artifactFailure('transient', `The download of ${shown(url)} failed: ${messageOf(error)}`, advice);
}

async function ask(url: URL, headers: Record<string, string>, route: Egress): Promise<WebResponse> {
  const { Agent, ProxyAgent, request } = await import('undici');
  const limits = { headersTimeout: SILENCE_MS, bodyTimeout: SILENCE_MS };
  const ca = registryAt(url.href, route.registries)?.ca;
  const tls = ca === undefined ? {} : { ca: [...rootCertificates, ca] };
  const proxy = proxyFor(url, route);
  const token = proxy?.login && (await basicAuthorization(proxy.login));
  // Most proxies allow CONNECT only for TLS.
  const dispatcher = proxy
    ? new ProxyAgent({ ...limits, uri: proxy.uri, token, requestTls: tls, proxyTunnel: url.protocol === 'https:' })
    : new Agent({ ...limits, connect: tls });
  const close = () => dispatcher.destroy();
  const answer = await request(url, {
    dispatcher,
    highWaterMark: BUFFER_BYTES,
    headers: { 'user-agent': 'slipway', ...headers },
  }).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  const chunks: AsyncIterable<Buffer> = answer.body.on('error', () => undefined);
  async function* body() {
    try {
      yield* chunks;
    } catch (error) {
      throw broken(url, error);
    } finally {
      await close();
    }
  }
  return { status: answer.statusCode, header: (name) => answer.headers[name]?.toString(), body: body(), close };
}

/** Follows redirects. The `authorization` header goes to the first origin only. */
export async function get(first: URL, headers: Record<string, string>, route: Egress): Promise<WebResponse> {
  const { authorization, ...anonymous } = headers;
  try {
    for (let url = first, redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const answer = await ask(url, url.origin === first.origin ? headers : anonymous, route);
      const location = answer.header('location');
      if (Math.floor(answer.status / 100) !== 3 || location === undefined) return answer;
      await answer.close();
      const next = new URL(location, url);
      if (url.protocol === 'https:' && next.protocol !== 'https:') throw new Error('it is redirected to plain HTTP');
      url = next;
    }
    throw new Error('it is redirected without end');
  } catch (error) {
    throw broken(first, error);
  }
}

/** Closes the answer, and gives the failure that its status stands for. */
export async function unexpected(url: URL, answer: WebResponse, remedy: string): Promise<Failure> {
  const { status } = answer;
  await answer.close();
  const passing = status >= 500 || status === 408 || status === 429;
  return artifactFailure(passing ? 'transient' : 'refused', `${shown(url)} answered HTTP ${status}.`, remedy);
}

/** The body of a 200 answer that is meant to be small. */
export async function smallBody(url: URL, answer: WebResponse, remedy: string): Promise<Buffer> {
  if (answer.status !== 200) throw await unexpected(url, answer, remedy);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of answer.body) {
    chunks.push(chunk);
    if ((size += chunk.length) > 4 * 2 ** 20) throw artifactFailure('refused', `${shown(url)} is over 4 MiB.`, remedy);
  }
  return Buffer.concat(chunks);
}
