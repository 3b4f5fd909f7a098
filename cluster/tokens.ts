// Bootstrap tokens, by kubeadm's rules. No message here quotes what may be a token.
import { parseDuration } from './duration.ts';
import { Failure } from './problem.ts';

export const ALPHABET = 'abcdefghijklmnopqrstuvwxyz0123456789';
export const USAGES = ['authentication', 'signing'];
/** The group that may join a node. */
export const NODE_GROUP = 'system:bootstrappers:kubeadm:default-node-token';
const GROUP = /^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$/;
const TOKEN = /^[a-z0-9]{6}\.[a-z0-9]{16}$/;
const LONGEST_DESCRIPTION = 1000;

export interface Terms {
  usages: string[];
  groups: string[];
  description: string;
  /** Absent for a token that never expires. */
  expiresAt?: number;
}

export interface BootstrapToken extends Terms {
  /** `ID.SECRET`. */
  token: string;
}

export interface TokenRequest {
  /** A duration; `0` for never. */
  ttl?: string;
  usages?: string[];
  groups?: string[];
  description?: string;
}

const refusal = (reason: string, remedy: string) => new Failure('refused', { name: 'Token', reason, remedy });

export const isToken = (text: string) => TOKEN.test(text);
/** The public half. */
export const idOf = (token: string) => token.slice(0, 6);

/** `below(n)` must draw uniformly from 0 to n - 1, from a source fit for keys. */
export function drawToken(below: (bound: number) => number): string {
  const draw = (length: number) => Array.from({ length }, () => ALPHABET.charAt(below(ALPHABET.length))).join('');
  return `${draw(6)}.${draw(16)}`;
}

export function parseToken(given: string): string {
  const text = given.trim();
  if (isToken(text)) return text;
  const fault = isToken(text.toLowerCase()) ? 'has capital letters' : `has ${text.length} characters`;
  throw refusal(
    text === '' ? 'No token was given.' : `This is no bootstrap token: it ${fault}.`,
    'A token is 6 of a-z and 0-9, a dot, and 16 more. `slipway token generate` makes one.',
  );
}

/** From an id or a whole token. */
export function parseId(given: string): string {
  const text = given.trim();
  if (/^[a-z0-9]{6}$/.test(text) || isToken(text)) return idOf(text);
  throw refusal(
    `An argument of ${text.length} characters is neither a token nor a token's id.`,
    'Give the 6 of a-z and 0-9 before the dot, as `slipway token list` shows them.',
  );
}

function expiryOf(ttl: string, now: number): number | undefined {
  const seconds = parseDuration(ttl.trim().toLowerCase());
  if (seconds === 0) return undefined;
  // The Secret holds whole seconds.
  if (seconds !== undefined && seconds >= 1) return Math.ceil(now / 1000 + seconds) * 1000;
  throw refusal(
    `--ttl ${JSON.stringify(ttl)} is not a duration of a second or more.`,
    'Give hours, minutes or seconds, as in 48h or 1h30m, or 0 for a token that never expires.',
  );
}

const tidy = (words: string[]) => [...new Set(words.map((word) => word.trim().toLowerCase()))].sort();

export function termsOf(request: TokenRequest, now: number): Terms {
  const usages = tidy(request.usages ?? USAGES);
  const unknown = usages.find((usage) => !USAGES.includes(usage));
  if (unknown !== undefined || usages.length === 0) {
    throw refusal(`There is no token usage ${JSON.stringify(unknown ?? '')}.`, `Choose from ${USAGES.join(', ')}.`);
  }
  const authenticates = usages.includes('authentication');
  const groups = tidy(request.groups ?? (authenticates ? [NODE_GROUP] : []));
  const unfit = groups.find((group) => !GROUP.test(group));
  if (unfit !== undefined) {
    throw refusal(
      `A token cannot be in the group ${JSON.stringify(unfit)}.`,
      'A group is system:bootstrappers: and then up to 256 of a-z, 0-9, : and -, the last a letter or digit.',
    );
  }
  if (groups.length > 0 && !authenticates) {
    throw refusal('Groups mean nothing to a token that cannot authenticate.', 'Add authentication to --usages.');
  }
  const description = request.description?.trim() ?? '';
  if (description.length > LONGEST_DESCRIPTION || /\p{Cc}/u.test(description)) {
    throw refusal(`A description is one line of up to ${LONGEST_DESCRIPTION} characters.`, 'Shorten --description.');
  }
  return { usages, groups, description, expiresAt: expiryOf(request.ttl ?? '24h', now) };
}

/** Why `kubeadm join --token` cannot work with these usages, if it cannot. */
export function lackOf({ usages }: Terms): string | undefined {
  const missing = USAGES.filter((usage) => !usages.includes(usage));
  return missing.length > 0 ? `lacks the usage ${missing.join(' and ')}, which a join needs` : undefined;
}
