// Replacing the keys that a cluster shares: what is trusted and what signs at each stage.
//
// A stage is recorded only when every control-plane host has finished the one before, and neighbouring stages accept
// each other. So any operation may bring any host to the recorded stage, at any time.
import { type Problem, refusal } from './problem.ts';
import type { Cluster } from './spec.ts';

export const ROTATED_KEYS = ['ca', 'service-account', 'encryption-key'] as const;
export type RotatedKey = (typeof ROTATED_KEYS)[number];

export const KEY_TITLES: Record<RotatedKey, string> = {
  ca: 'the CAs',
  'service-account': 'the service-account key',
  'encryption-key': 'the key to Secrets',
};

/**
 * trust: both are trusted, and the former signs.
 * move: the next signs, except the certificates that pods and outsiders verify. It ends with the approval.
 * serve: the next signs those too.
 * retire: only the next is trusted.
 * clear: no host needs the former keys, and they are being deleted.
 */
export const STAGES = ['trust', 'move', 'serve', 'retire', 'clear'] as const;
export type Stage = (typeof STAGES)[number];

export interface Rotation {
  /** That of the operation which began it. */
  id: string;
  keys: RotatedKey[];
  stage: Stage;
  startedAt: number;
  /** The cluster CA's certificates, if it is among the keys. */
  ca?: { former: string; next: string };
  /** Every host has finished `move`, and the approval is owed. */
  moved?: true;
  /** The former CAs have expired, so they count as retired at every stage. */
  expired?: true;
}

export const hasReached = (stage: Stage, other: Stage) => STAGES.indexOf(stage) >= STAGES.indexOf(other);

export function stageOfKey({ stage, expired }: Rotation, key: RotatedKey): Stage {
  return expired && key === 'ca' ? 'retire' : stage;
}

/** The one that signs comes first. */
export function trustedAt<T>(stage: Stage, { former, next }: { former: T; next: T }): [T, ...T[]] {
  return stage === 'trust' ? [former, next] : hasReached(stage, 'retire') ? [next] : [next, former];
}

export const certificatesIn = (pem = ''): string[] =>
  (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map((each) => `${each}\n`);

export const bundleOf = (pems: string[]) => pems.flatMap((pem) => certificatesIn(pem)).join('');

/** Whether a host's ca.crt is this cluster's, as it is now or was earlier in the rotation. */
export function isOwnCa(pem: string | undefined, { ca, rotation }: { ca?: string; rotation?: Rotation }): boolean {
  if (pem === ca) return true;
  const own = certificatesIn(`${ca ?? ''}${rotation?.ca?.former ?? ''}`);
  return rotation !== undefined && certificatesIn(pem).some((each) => own.includes(each));
}

export const titlesOf = (keys: RotatedKey[]) =>
  keys
    .map((key) => KEY_TITLES[key])
    .join(', ')
    .replace(/, (?=[^,]*$)/, ' and ') || 'the keys';

/** The command that finishes it. */
export const commandFor = ({ keys: [key = 'all', ...more] }: { keys: string[] }) =>
  `slipway certs rotate ${more.length > 0 ? 'all' : key}`;

export function blocksRetiring(host: { address: string; name: string }, why: string, keys: RotatedKey[]): Problem {
  return {
    name: 'RotationBlocked',
    host: host.address,
    reason: `${host.name} ${why}, so the former keys cannot be retired.`,
    remedy: `Bring it in, or take it out with \`slipway remove ${host.name}\`. Then run \`${commandFor({ keys })}\`.`,
  };
}

export function absenceOf({ hosts }: Cluster, { address }: { address: string }): string {
  const spec = hosts.find((host) => host.address === address);
  return !spec ? 'is not in the file' : spec.hold === undefined ? 'does not answer' : 'is held';
}

export const OUTSIDE_CLIENTS =
  "Outside clients need both CAs, which `slipway certs bundle` prints, and new client certificates. Copies of admin.conf, break-glass kubeconfigs and certificates from the cluster's signing API will be refused.";

export function rotationTarget(word: string): RotatedKey | 'all' {
  const key = [...ROTATED_KEYS, 'all' as const].find((each) => each === word.trim().toLowerCase());
  if (key) return key;
  throw refusal(
    'Rotation',
    `There is no key ${JSON.stringify(word)}.`,
    `Choose from ${ROTATED_KEYS.join(', ')} or all.`,
  );
}
