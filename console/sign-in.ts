// Sign-in through OIDC. Sessions are in memory, so a restart signs everyone out.
import { randomBytes } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import * as oidc from 'openid-client';
import { z } from 'zod';
import { Failure, messageOf, refusal } from '../cluster/problem.ts';
import { harmless } from '../inspect/describe/description.ts';
import type { Visitor } from './guard.ts';

const SESSION_MS = 8 * 3600_000;
const ATTEMPT_MS = 10 * 60_000;
/** Anyone can begin a sign-in, so only this many are remembered. */
const MOST_ATTEMPTS = 10_000;

export interface OidcOptions {
  issuer: URL;
  clientId: string;
  clientSecret?: string;
  /** Where people's browsers reach the console. */
  url: URL;
  /** Groups, and verified e-mail addresses. */
  operators: string[];
  viewers: string[];
  groupsClaim: string;
  scopes: string[];
}

export interface Redirect {
  location: string;
  cookie: string;
}

const identity = z.looseObject({
  sub: z.string(),
  email: z.string().optional(),
  email_verified: z.unknown().optional(),
});

/** By a key that nobody can guess. */
class Expiring<T> {
  readonly #kept = new Map<string, { value: T; until: number }>();

  constructor(readonly milliseconds: number) {}

  add(value: T): string {
    for (const [key, { until }] of this.#kept) {
      if (until > Date.now() && this.#kept.size < MOST_ATTEMPTS) break;
      this.#kept.delete(key);
    }
    const key = randomBytes(32).toString('base64url');
    this.#kept.set(key, { value, until: Date.now() + this.milliseconds });
    return key;
  }

  get(key: string): T | undefined {
    const found = this.#kept.get(key);
    return found && found.until > Date.now() ? found.value : undefined;
  }

  take(key: string): T | undefined {
    const value = this.get(key);
    this.#kept.delete(key);
    return value;
  }
}

const denied = (reason: string, remedy = 'Open the console again.') => refusal('SignIn', reason, remedy);

export class SignIn {
  readonly #options: OidcOptions;
  readonly #attempts = new Expiring<{ verifier: string; state: string; nonce: string }>(ATTEMPT_MS);
  readonly #sessions = new Expiring<Visitor>(SESSION_MS);
  #configuration?: Promise<oidc.Configuration>;

  constructor(options: OidcOptions) {
    this.#options = options;
  }

  visitorOf(request: IncomingMessage): Visitor | undefined {
    return this.#sessions.get(this.#cookieIn(request, 'session'));
  }

  async begin(): Promise<Redirect> {
    const attempt = { verifier: oidc.randomPKCECodeVerifier(), state: oidc.randomState(), nonce: oidc.randomNonce() };
    const location = oidc.buildAuthorizationUrl(await this.#discovered(), {
      redirect_uri: new URL('/callback', this.#options.url).href,
      scope: this.#options.scopes.join(' '),
      code_challenge: await oidc.calculatePKCECodeChallenge(attempt.verifier),
      code_challenge_method: 'S256',
      state: attempt.state,
      nonce: attempt.nonce,
    });
    return { location: location.href, cookie: this.#cookie('attempt', this.#attempts.add(attempt), ATTEMPT_MS) };
  }

  async finish(request: IncomingMessage): Promise<Redirect> {
    const attempt = this.#attempts.take(this.#cookieIn(request, 'attempt'));
    if (!attempt) throw denied('This sign-in was not begun in this browser, or too long ago.');
    const configuration = await this.#discovered();
    const checks = { pkceCodeVerifier: attempt.verifier, expectedState: attempt.state, expectedNonce: attempt.nonce };
    let claims;
    try {
      const tokens = await oidc.authorizationCodeGrant(
        configuration,
        new URL(request.url ?? '', this.#options.url),
        checks,
      );
      const own = identity.parse(tokens.claims());
      // Some issuers keep all but the subject out of the token.
      const asks = !(this.#options.groupsClaim in own && own.email) && configuration.serverMetadata().userinfo_endpoint;
      claims = identity.parse({
        ...(asks && (await oidc.fetchUserInfo(configuration, tokens.access_token, own.sub))),
        ...own,
      });
    } catch (error) {
      throw denied(`The issuer did not sign you in: ${messageOf(error)}.`);
    }
    return { location: '/', cookie: this.#cookie('session', this.#sessions.add(this.#visitorFor(claims)), SESSION_MS) };
  }

  end(request: IncomingMessage): void {
    this.#sessions.take(this.#cookieIn(request, 'session'));
  }

  /** At many issuers anyone can type an address, so only a verified one gives a role or a name. */
  #visitorFor(claims: z.output<typeof identity>): Visitor {
    const { issuer, operators, viewers, groupsClaim } = this.#options;
    const email = claims.email_verified === true ? claims.email?.toLowerCase() : undefined;
    const groups: unknown[] = [claims[groupsClaim]].flat();
    const isAmong = (words: string[]) => words.some((word) => groups.includes(word) || word.toLowerCase() === email);
    const name = harmless(email ?? claims.sub);
    if (!isAmong([...operators, ...viewers]))
      throw denied(
        `${name} is neither an operator nor a viewer here.`,
        'Ask whoever runs the console to add you, or one of your groups.',
      );
    const detail = `signed in at ${issuer.href} as ${harmless(claims.sub)}`;
    const mayAct = isAmong(operators);
    return {
      actor: { name, source: 'console', claimed: false, detail },
      maySteer: mayAct,
      mayStart: mayAct,
      signsOut: true,
    };
  }

  /** The issuer may be down when the console starts. */
  #discovered(): Promise<oidc.Configuration> {
    const { issuer, clientId, clientSecret } = this.#options;
    // Plain HTTP is accepted only on loopback.
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- it is marked so only to stand out
    const execute = issuer.protocol === 'http:' ? [oidc.allowInsecureRequests] : [];
    const login = clientSecret === undefined ? oidc.None() : oidc.ClientSecretBasic(clientSecret);
    return (this.#configuration ??= oidc
      .discovery(issuer, clientId, undefined, login, { execute })
      .catch((error: unknown) => {
        this.#configuration = undefined;
        const reason = `The issuer ${issuer.href} cannot be used: ${messageOf(error)}.`;
        throw new Failure('transient', { name: 'SignIn', reason, remedy: 'Check that it is up, and --oidc-issuer.' });
      }));
  }

  get #isSecure(): boolean {
    return this.#options.url.protocol === 'https:';
  }

  #nameOf(kind: string): string {
    return `${this.#isSecure ? '__Host-' : ''}slipway-${kind}`;
  }

  #cookie(kind: string, value: string, milliseconds: number): string {
    return `${this.#nameOf(kind)}=${value}; Path=/; Max-Age=${milliseconds / 1000}; HttpOnly; SameSite=Lax${this.#isSecure ? '; Secure' : ''}`;
  }

  #cookieIn({ headers }: IncomingMessage, kind: string): string {
    return new RegExp(`(?:^|; *)${this.#nameOf(kind)}=([\\w-]+)`).exec(headers.cookie ?? '')?.[1] ?? '';
  }
}
