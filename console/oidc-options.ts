// The console's flags for OIDC, checked.
import type { Env } from '../cluster/env.ts';
import { refusal } from '../cluster/problem.ts';
import type { OidcOptions } from './sign-in.ts';

const SECRET = 'SLIPWAY_OIDC_CLIENT_SECRET';

export interface OidcFlags {
  oidcIssuer?: string;
  oidcClientId?: string;
  oidcGroupsClaim?: string;
  oidcScopes?: string[];
  url?: string;
  operators?: string[];
  viewers?: string[];
}

function urlOf(flag: string, text: string): URL {
  const url = URL.parse(text.trim());
  const onLoopback = url?.protocol === 'http:' && ['localhost', '127.0.0.1', '[::1]'].includes(url.hostname);
  if (url && (url.protocol === 'https:' || onLoopback)) return url;
  throw refusal(
    'Usage',
    `${flag} ${JSON.stringify(text)} is no https URL.`,
    'Give one. Plain http will do only on loopback.',
  );
}

/** Undefined if none of the flags is given. */
export function oidcOptionsOf(flags: OidcFlags, env: Env): OidcOptions | undefined {
  const { oidcIssuer, oidcClientId, oidcGroupsClaim, oidcScopes, url, operators = [], viewers = [] } = flags;
  const people = [...operators, ...viewers];
  if ([oidcIssuer, oidcClientId, oidcGroupsClaim, oidcScopes, url, ...people].every((flag) => flag === undefined))
    return undefined;
  if (oidcIssuer === undefined || oidcClientId === undefined || url === undefined || people.length === 0) {
    const reason = 'Sign-in through OIDC needs --oidc-issuer, --oidc-client-id, --url, and --operators or --viewers.';
    throw refusal('Usage', reason, `Give them all, and the client's secret in ${SECRET}.`);
  }
  const own = urlOf('--url', url);
  if (own.href !== `${own.origin}/`)
    throw refusal('Usage', '--url has a path.', 'Give the console a host name of its own.');
  return {
    issuer: urlOf('--oidc-issuer', oidcIssuer),
    clientId: oidcClientId.trim(),
    clientSecret: env[SECRET]?.trim() || undefined,
    url: own,
    operators,
    viewers,
    groupsClaim: oidcGroupsClaim?.trim() ?? 'groups',
    scopes: [...new Set(['openid', ...(oidcScopes ?? ['email', 'profile'])])],
  };
}
