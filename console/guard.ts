// Who may ask the console anything. Every request passes here first, whatever its path.
//
// The password comes by HTTP authentication rather than in a cookie: a browser sends a cookie to every port of
// localhost, and so to whatever else listens there.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Actor } from '../cluster/audit.ts';

/** Any port, since a tunnel or a container may publish another. No other name, since its DNS could point here. */
const LOOPBACK = /^(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?$/i;

export interface Denial {
  status: 401 | 403;
  reason: string;
}

/** Whoever is let in, and what they may do. */
export interface Visitor {
  actor: Actor;
  maySteer: boolean;
  mayStart: boolean;
  signsOut?: true;
}

const digest = (text: string) => createHash('sha256').update(text).digest();

function credentialOf({ authorization = '' }: IncomingHttpHeaders): { user: string; password: string } {
  const [, encoded = ''] = /^basic +(.*)$/i.exec(authorization) ?? [];
  const [user = '', ...rest] = Buffer.from(encoded, 'base64').toString().split(':');
  return { user, password: rest.join(':').trim() };
}

/** Everyone shares the password, so the name is only what its holder says. */
export function actorOf(headers: IncomingHttpHeaders): Actor {
  const name = credentialOf(headers).user.replace(/\p{C}/gu, '').trim().slice(0, 64) || 'anonymous';
  return { name, source: 'console', claimed: true, detail: "signed in with the console's password" };
}

/** `isPage`: the request is for a page to which a link on another site may lead. `url` is the console's public one. */
export function originDenial(headers: IncomingHttpHeaders, isPage: boolean, url?: URL): Denial | undefined {
  const { host = '', origin, 'sec-fetch-site': site = 'none' } = headers;
  if (url ? host.toLowerCase() !== url.host : !LOOPBACK.test(host))
    return { status: 403, reason: `The console answers only as ${url?.host ?? 'localhost, 127.0.0.1 or [::1]'}.` };
  const isLink = isPage && headers['sec-fetch-mode'] === 'navigate' && headers['sec-fetch-dest'] === 'document';
  const isOwn = origin === undefined || origin === (url?.origin ?? `http://${host}`);
  // A browser adds a remembered password, or a cookie, to other pages' requests too.
  if (isOwn && (site === 'same-origin' || site === 'none' || isLink)) return undefined;
  return { status: 403, reason: 'The console takes no request from another page. Type its address in the browser.' };
}

export function denialOf(headers: IncomingHttpHeaders, password: string, isPage = false): Denial | undefined {
  const fits = timingSafeEqual(digest(credentialOf(headers).password), digest(password));
  const unknown = { status: 401, reason: "Sign in with your name and the console's password." } as const;
  return originDenial(headers, isPage) ?? (fits ? undefined : unknown);
}
