// A real OpenID provider on loopback, whose login page asks only who you are.
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import Provider from 'oidc-provider';

const PEOPLE = {
  olga: { email: 'Olga@example.com', email_verified: true, groups: ['platform'] },
  vic: { email: 'vic@example.com', email_verified: true, groups: [] },
  mallory: { email: 'vic@example.com', email_verified: false, groups: ['other'] },
};

export const CLIENT = { clientId: 'slipway', clientSecret: 'the secret of the tests' };

export async function startSignInIssuer(consoleUrl: string) {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  // Another site than the console's, as a real one is.
  const url = `http://localhost:${server.address().port}`;
  const provider = new Provider(url, {
    clients: [
      { client_id: CLIENT.clientId, client_secret: CLIENT.clientSecret, redirect_uris: [`${consoleUrl}callback`] },
    ],
    jwks: { keys: [generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' })] },
    cookies: { keys: ['a key of the tests'] },
    claims: { email: ['email', 'email_verified'], profile: ['groups'] },
    features: { devInteractions: { enabled: false } },
    ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600 },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...PEOPLE[sub] }) }),
    renderError: (context, { error }) => void (context.body = error),
  });
  const answer = provider.callback();
  server.on('request', async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, url);
    if (!pathname.startsWith('/interaction/')) return answer(request, response);
    const accountId = searchParams.get('who');
    if (!accountId)
      return response.setHeader('content-type', 'text/html').end('<form><input name="who" aria-label="Who"></form>');
    const grant = new provider.Grant({ accountId, clientId: CLIENT.clientId });
    grant.addOIDCScope('openid email profile');
    await provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  });
  return { url, close: () => server.close().closeAllConnections() };
}
