// The words by which `--limit` and the `hosts` of a file choose hosts.
import { canonicalIp, isIp } from './net.ts';
import type { Problem } from './problem.ts';
import type { HostSpec } from './spec.ts';

export type Named = Pick<HostSpec, 'address' | 'name' | 'pool' | 'role'>;

export function hostWord(typed: string): string {
  const word = typed.trim().toLowerCase();
  return isIp(word) ? canonicalIp(word) : word;
}

export const namesOfHost = ({ name, address, pool, role }: Named) => [name, address, pool?.toLowerCase(), role];

/** No words choose every host. */
export function isChosen(host: Named, words: string[]): boolean {
  return words.length === 0 || words.some((word) => namesOfHost(host).includes(word));
}

export function matchesNoHost(name: string, what: string): Problem {
  const remedy = 'Give an address, a node name, a pool, control-plane or worker.';
  return { name, reason: `${what} matches no host.`, remedy };
}
