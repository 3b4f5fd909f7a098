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

/** `isPage`: the request is for the empty page itself, to which a link on another site may lead. */
export function denialOf(headers: IncomingHttpHeaders, password: string, isPage = false): Denial | undefined {
  const { host = '', origin, 'sec-fetch-site': site = 'none' } = headers;
  if (!LOOPBACK.test(host)) {
    return { status: 403, reason: 'The console answers only as localhost, 127.0.0.1 or [::1].' };
  }
  const isLink = isPage && headers['sec-fetch-mode'] === 'navigate' && headers['sec-fetch-dest'] === 'document';
  // A browser adds a remembered password to other pages' requests too.
  if ((origin !== undefined && origin !== `http://${host}`) || (site !== 'same-origin' && site !== 'none' && !isLink)) {
    return { status: 403, reason: 'The console takes no request from another page. Type its address in the browser.' };
  }
  if (!timingSafeEqual(digest(credentialOf(headers).password), digest(password))) {
    return { status: 401, reason: "Sign in with your name and the console's password." };
  }
  return undefined;
}
