// Posts an alert. A webhook's URL is its password, so no message repeats it.
import { type Alert, bodyFor, type Webhook } from '../cluster/alerts.ts';
import { withoutCredentials } from '../cluster/log-text.ts';
import { Failure } from '../cluster/problem.ts';
import { placeOfSecret } from '../cluster/secret.ts';
import { proxyFor } from './artifacts/web.ts';
import { readSecret } from './secret.ts';

const PATIENCE_MS = 5000;

export async function postAlert(webhook: Webhook, alert: Alert): Promise<void> {
  const failure = (kind: 'refused' | 'transient', what: string) =>
    new Failure(kind, {
      name: 'Webhook',
      reason: `The webhook in ${placeOfSecret(webhook.url)} ${what}.`,
      remedy: 'Check `notify`.',
    });
  const url = URL.parse((await readSecret(webhook.url)).trim());
  if (!url || !/^https?:$/.test(url.protocol)) throw failure('refused', 'is no HTTP URL');
  const { Agent, ProxyAgent, request } = await import('undici');
  const proxy = proxyFor(url, {});
  const dispatcher = proxy ? new ProxyAgent(proxy.uri) : new Agent();
  const login = url.username && `${decodeURIComponent(url.username)}:${decodeURIComponent(url.password)}`;
  const headers = {
    'content-type': 'application/json',
    ...(login && { authorization: `Basic ${Buffer.from(login).toString('base64')}` }),
  };
  const body = JSON.stringify(bodyFor(webhook, { ...alert, cause: withoutCredentials(alert.cause) }));
  const { statusCode } = await request(url, {
    method: 'POST',
    headers,
    body,
    dispatcher,
    signal: AbortSignal.timeout(PATIENCE_MS),
  })
    .then(async (response) => (await response.body.dump(), response))
    .catch((error: unknown) => {
      throw failure(
        'transient',
        `does not answer (${error instanceof Error && 'code' in error ? String(error.code) : 'no code'})`,
      );
    })
    .finally(() => dispatcher.destroy());
  if (statusCode >= 300) throw failure('transient', `answers ${statusCode}`);
}
