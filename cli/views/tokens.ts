import type { BootstrapToken } from '../../cluster/tokens.ts';
import { moment } from '../../cluster/words.ts';
import { columns, span } from './text.ts';

/** kubeadm's columns, and its words for what is absent. */
export function tokenLines(tokens: BootstrapToken[], now: number): string[] {
  const rows = tokens.map(({ token, expiresAt, usages, description, groups }) => [
    token,
    expiresAt === undefined ? '<forever>' : expiresAt > now ? span(expiresAt - now) : '<invalid>',
    expiresAt === undefined ? '<never>' : moment(expiresAt),
    ...[usages.join(), description, groups.join()].map((cell) => cell || '<none>'),
  ]);
  return columns([['TOKEN', 'TTL', 'EXPIRES', 'USAGES', 'DESCRIPTION', 'EXTRA GROUPS'], ...rows]);
}
