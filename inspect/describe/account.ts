import { z } from 'zod';
import { type Fact, fact } from './description.ts';
import { identityFacts, listOf, metadata, metadataOf, statusFacts, text } from './metadata.ts';

const references = listOf(z.object({ name: text }));
const account = z.object({
  metadata,
  imagePullSecrets: references,
  secrets: references,
  automountServiceAccountToken: z.boolean().default(true),
});

export function secretsNamedBy(object: unknown): string[] {
  const { imagePullSecrets, secrets } = account.parse(object);
  return [...new Set([...imagePullSecrets, ...secrets].map(({ name }) => name))].filter(Boolean);
}

/** `existing` names those of its Secrets that are there. `tokens` are the namespace's service-account token Secrets. */
export function accountFacts(object: unknown, around: { existing: string[]; tokens: unknown[] }, now: number): Fact[] {
  const { metadata: meta, imagePullSecrets, secrets, automountServiceAccountToken } = account.parse(object);
  const checked = ({ name }: { name: string }) => (around.existing.includes(name) ? name : `${name} (not found)`);
  const tokens = around.tokens
    .map(metadataOf)
    .filter(({ annotations }) => annotations['kubernetes.io/service-account.name'] === meta.name)
    .filter(({ annotations }) => (annotations['kubernetes.io/service-account.uid'] ?? meta.uid) === meta.uid)
    .map(({ name }) => name);
  return [
    identityFacts(meta),
    statusFacts(meta, undefined, now),
    fact('Image pull secrets', imagePullSecrets.map(checked)),
    fact('Mountable secrets', secrets.map(checked)),
    fact('Tokens', tokens),
    fact('Automount', automountServiceAccountToken),
  ].flat();
}
