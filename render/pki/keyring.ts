// Both generations of the keys that are being rotated, and the files that follow from them at each stage.
import { z } from 'zod';
import { type JsonObject, jsonOf } from '../../cluster/json.ts';
import { bundleOf, certificatesIn, hasReached, type Rotation, stageOfKey, trustedAt } from '../../cluster/rotation.ts';
import type { Site } from '../../cluster/site.ts';
import type { Settings } from '../../cluster/spec.ts';
import type { File } from '../output.ts';
import { commandOf } from '../pod-flags.ts';
import { mainContainer } from '../reverse/manifest.ts';
import {
  authoritiesOf,
  type AuthorityName,
  keyringPath,
  pairFiles,
  pairPaths,
  serviceAccountFiles,
  signerPath,
} from './certificates.ts';
import { encryptionFile } from './encryption.ts';
import type { Pair } from './x509.ts';

const both = <T extends z.ZodType>(schema: T) => z.object({ former: schema, next: schema });
const pair = z.object({ cert: z.string(), key: z.string() });

const keyringSchema = z.object({
  format: z.literal(1),
  /** That of the rotation. */
  id: z.string(),
  authorities: z.partialRecord(z.enum(['ca', 'front-proxy-ca', 'etcd/ca']), both(pair)),
  /** `cert` holds the public keys. */
  account: both(pair).optional(),
  encryption: both(z.object({ name: z.string(), secret: z.string() })).optional(),
});

export type Keyring = z.output<typeof keyringSchema>;

/** Undefined unless it is that of this rotation. */
export function keyringIn(text: string | undefined, { id }: Pick<Rotation, 'id'>): Keyring | undefined {
  const keyring = keyringSchema.safeParse(jsonOf(text ?? '')).data;
  return keyring?.id === id ? keyring : undefined;
}

export function keyringFile({ kubeadm }: Settings, keyring: Keyring): File {
  return { path: keyringPath(kubeadm.certificatesDir), content: JSON.stringify(keyring), mode: 0o600 };
}

/** Pods and clients that know only the former CA verify these, so they change last. */
const VERIFIED_OUTSIDE = ['apiserver', 'apiserver-kubelet-client', 'front-proxy-client', 'etcd/server'];

/** The key that signs, with every certificate that is trusted, its own first. Undefined for a CA that stays. */
export function authorityIn(keyring: Keyring, rotation: Rotation, name: AuthorityName, leaf = ''): Pair | undefined {
  const generations = keyring.authorities[name];
  if (!generations) return undefined;
  const stage = rotation.keys.includes('ca') ? stageOfKey(rotation, 'ca') : 'retire';
  const trusted = trustedAt(
    VERIFIED_OUTSIDE.includes(leaf) && !hasReached(stage, 'serve') ? 'trust' : stage,
    generations,
  );
  return { key: trusted[0].key, cert: bundleOf(trusted.map(({ cert }) => cert)) };
}

export function rotatedFiles(settings: Settings, rotation: Rotation, keyring: Keyring): File[] {
  const files = authoritiesOf(settings).flatMap(({ name }) => {
    const authority = authorityIn(keyring, rotation, name);
    if (!authority) return [];
    const [content = ''] = certificatesIn(authority.cert);
    const signer = { path: signerPath(settings.kubeadm.certificatesDir), content, mode: 0o644 };
    return [...pairFiles(settings, name, authority), ...(name === 'ca' ? [signer] : [])];
  });
  if (keyring.account) {
    const trusted = trustedAt(rotation.stage, keyring.account);
    files.push(
      ...serviceAccountFiles(settings, trusted[0].key, trusted.map(({ cert }) => `${cert.trim()}\n`).join('')),
    );
  }
  if (keyring.encryption) {
    const [key, other] = trustedAt(rotation.stage, keyring.encryption);
    files.push(encryptionFile(settings, { key, other, writes: true }));
  }
  return files;
}

/** The controller manager's pod, signing with the file that holds one certificate at this stage. */
export function withSigner(pod: JsonObject, { settings, rotation }: Site): JsonObject {
  const [alone, bundle] = [signerPath(settings.kubeadm.certificatesDir), pairPaths(settings, 'ca').cert];
  const twoTrusted = rotation?.keys.includes('ca') && !hasReached(stageOfKey(rotation, 'ca'), 'retire');
  const [from, to] = twoTrusted ? [bundle, alone] : [alone, bundle];
  const copy = structuredClone(pod);
  const container = mainContainer(copy);
  if (container && Array.isArray(container.command)) {
    container.command = commandOf(pod).map((word) => {
      const [flag = '', value] = word.split('=');
      return /^--cluster-signing-.*cert-file$/.test(flag) && value === from ? `${flag}=${to}` : word;
    });
  }
  return copy;
}
