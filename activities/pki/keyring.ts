// The keyring of a rotation on a control-plane host. No private key leaves these activities unsealed.
import { z } from 'zod';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { Rotation } from '../../cluster/rotation.ts';
import type { Site } from '../../cluster/site.ts';
import { authoritiesOf, keyringPath, pairFiles, pairPaths, signerPath } from '../../render/pki/certificates.ts';
import { newEncryptionKey } from '../../render/pki/encryption.ts';
import { validityOf } from '../../render/pki/index.ts';
import { type Keyring, keyringFile, keyringIn, rotatedFiles } from '../../render/pki/keyring.ts';
import { createAuthority, expiryOf, generateKey, matches, publicKeyOf } from '../../render/pki/x509.ts';
import { encryptionOn } from '../encryption/key.ts';
import { type Resource, sha256 } from '../resources/converge.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { authorityOf } from '../runtime/clients.ts';
import { offerKey, openSealed } from '../runtime/one-time-key.ts';
import { writeSecrets } from './authorities.ts';

const pathOf = ({ settings }: Site) => keyringPath(settings.kubeadm.certificatesDir);

export async function keyringOn(at: Attempt, site: Site): Promise<Keyring | undefined> {
  return site.rotation && keyringIn(await readFile(at, pathOf(site)), site.rotation);
}

/** Transient, because another control-plane host may well have it. */
export async function requireKeyring(at: Attempt, site: Site): Promise<Keyring> {
  const keyring = await keyringOn(at, site);
  if (keyring) return keyring;
  const remedy = 'Run `slipway apply`: it copies the keys from another control-plane host.';
  throw new Failure('transient', { name: 'Keyring', reason: `${pathOf(site)} is missing or damaged.`, remedy });
}

/** The shared keys as the recorded stage wants them. Nothing of their content is ever shown. */
export function rotatedKeys(at: Attempt, site: Site): Resource {
  const { settings, rotation } = site;
  async function wanted() {
    const keyring = await keyringOn(at, site);
    return rotation && keyring ? rotatedFiles(settings, rotation, keyring) : [];
  }
  return {
    async check() {
      if (!rotation) return [];
      const files = await wanted();
      const found = await at.host.digests(files.map(({ path }) => path));
      return files
        .filter(({ path, content }) => found.get(path) !== sha256(content))
        .map(({ path }) => ({ what: path, reason: `follows the rotation to its stage ${rotation.stage}` }));
    },
    apply: async () => at.change.write(await wanted()),
  };
}

async function accountKeys(at: Attempt, { settings }: Site): Promise<Keyring['account']> {
  const { cert, key } = pairPaths(settings, 'sa');
  const [own, trusted] = await Promise.all([readFile(at, key), readFile(at, cert.replace(/crt$/, 'pub'))]);
  if (!own || !trusted) throw new Error(`${key} or its public key is missing; \`slipway apply\` copies them.`);
  const next = await generateKey(settings.kubeadm.encryptionAlgorithm);
  return { former: { key: own, cert: trusted }, next: { key: next, cert: publicKeyOf(next) } };
}

async function encryptionKeys(at: Attempt, site: Site): Promise<Keyring['encryption']> {
  const found = await encryptionOn(at, site);
  if (found?.writes && !found.other) return { former: found.key, next: newEncryptionKey() };
  throw refusal('Encryption', 'Turning encryption on has not finished.', 'Cancel, and run `slipway apply` first.');
}

const suppliedSchema = z.record(z.string(), z.object({ cert: z.string(), key: z.string() }));

export const offerAuthoritiesKey = (at: Attempt) => offerKey(at, 'authorities');

/** For a cluster that has no CAs yet. */
export async function importSuppliedCas(at: Attempt, { settings }: Site, sealed: string): Promise<void> {
  const supplied = Object.entries(suppliedSchema.parse(await openSealed(at, 'authorities', sealed)));
  await writeSecrets(
    at,
    supplied.flatMap(([name, pair]) => pairFiles(settings, name, pair)),
  );
}

/** Nothing trusts its new keys before the rotation is recorded, so each attempt may make others. `site` has none yet. */
export async function createKeyring(
  at: Attempt,
  site: Site,
  { id, keys }: Pick<Rotation, 'id' | 'keys'>,
  sealedCas?: string,
): Promise<Rotation['ca']> {
  const { settings } = site;
  const supplied = sealedCas === undefined ? {} : suppliedSchema.parse(await openSealed(at, 'authorities', sealedCas));
  const keyring: Keyring = { format: 1, id, authorities: {} };
  for (const { name, commonName } of keys.includes('ca') ? authoritiesOf(settings) : []) {
    const former = await authorityOf(at, site, name);
    const next =
      supplied[name] ??
      (await createAuthority(commonName, settings.kubeadm.encryptionAlgorithm, validityOf(settings).authority));
    if (matches({ cert: former.cert, key: next.key }))
      throw refusal('SuppliedCa', `${name}.key is the key that is being replaced.`, 'Give a CA with a new key.');
    keyring.authorities[name] = { former, next };
  }
  if (keys.includes('service-account')) keyring.account = await accountKeys(at, site);
  if (keys.includes('encryption-key')) keyring.encryption = await encryptionKeys(at, site);
  await writeSecrets(at, [keyringFile(settings, keyring)]);
  const { ca } = keyring.authorities;
  return ca && { former: ca.former.cert, next: ca.next.cert };
}

/** The names of the CAs on this host that have expired, or whose former generation has. */
export async function expiredAuthorities(at: Attempt, site: Site): Promise<string[]> {
  const keyring = site.rotation?.keys.includes('ca') ? await keyringOn(at, site) : undefined;
  const expired = authoritiesOf(site.settings).map(async ({ name }) => {
    const { cert } = keyring?.authorities[name]?.former ?? (await authorityOf(at, site, name));
    return expiryOf(cert) <= Date.now() ? [name] : [];
  });
  return (await Promise.all(expired)).flat();
}

/** Gives the paths of what a restore has set aside, which holds former keys or what they encrypt. */
export async function forgetKeyring(at: Attempt, site: Site): Promise<string[]> {
  const { certificatesDir, etcd } = site.settings.kubeadm;
  await at.change.remove([pathOf(site), signerPath(certificatesDir)]);
  at.did(`deleted ${pathOf(site)}`);
  const aside = [certificatesDir, `${certificatesDir}/etcd`, etcd.local.dataDir].map(async (folder) =>
    (await at.host.list(folder))
      .filter((name) => /former-(member-)?\d+$/.test(name))
      .map((name) => `${folder}/${name}`),
  );
  return (await Promise.all(aside)).flat();
}
