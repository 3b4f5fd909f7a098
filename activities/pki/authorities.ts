// The CAs, the service-account key and the key to Secrets: made once, on one host, and copied to the others as a set.
import { z } from 'zod';
import { sealTo } from '../../access/crypto/envelope.ts';
import type { FileToWrite } from '../../access/host.ts';
import { externalCa } from '../../cluster/gates/lifecycle.ts';
import { Failure } from '../../cluster/problem.ts';
import { isOwnCa } from '../../cluster/rotation.ts';
import type { Site } from '../../cluster/site.ts';
import {
  authoritiesOf,
  authorityPaths,
  keyringPath,
  pairFiles,
  pairPaths,
  serviceAccountFiles,
} from '../../render/pki/certificates.ts';
import { validityOf } from '../../render/pki/index.ts';
import { keyringIn } from '../../render/pki/keyring.ts';
import { createAuthority, generateKey } from '../../render/pki/x509.ts';
import { createEncryptionKey } from '../encryption/key.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { authorityOf } from '../runtime/clients.ts';
import { offerKey, openSealed } from '../runtime/one-time-key.ts';

const filesSchema = z.array(z.object({ path: z.string(), content: z.string(), mode: z.int() }));

/** Makes what is missing and replaces nothing, so a CA that the operator put there is used. Gives the CA's certificate. */
export async function createAuthorities(at: Attempt, site: Site): Promise<string> {
  const { settings } = site;
  const { encryptionAlgorithm, certificatesDir } = settings.kubeadm;
  const found = await at.host.read(authorityPaths(site));
  const pairs = authoritiesOf(settings).map(async ({ name, commonName }) => {
    const paths = pairPaths(settings, name);
    if (found.has(paths.cert) && found.has(paths.key)) return [];
    if (found.has(paths.cert)) throw new Failure('refused', externalCa(paths.cert));
    const pair = await createAuthority(commonName, encryptionAlgorithm, validityOf(settings).authority);
    return pairFiles(settings, name, pair);
  });
  const accountKey = found.get(`${certificatesDir}/sa.key`)?.content ?? generateKey(encryptionAlgorithm);
  const account = Promise.resolve(accountKey).then((key) => serviceAccountFiles(settings, key));
  const wanted = (await Promise.all([...pairs, account])).flat();
  await writeSecrets(
    at,
    wanted.filter(({ path, content }) => found.get(path)?.content !== content),
  );
  if (settings.encryptSecrets) await createEncryptionKey(at, site, true);
  return (await authorityOf(at, site, 'ca')).cert;
}

/** The certificates of the cluster's CAs that are on this host, each with whether its key is too. */
export async function heldAuthorities(at: Attempt, { settings }: Site): Promise<{ cert: string; hasKey: boolean }[]> {
  const pairs = authoritiesOf(settings).map(({ name }) => pairPaths(settings, name));
  const found = await at.host.digests(pairs.flatMap(({ cert, key }) => [cert, key]));
  return pairs.filter(({ cert }) => found.has(cert)).map(({ cert, key }) => ({ cert, hasKey: found.has(key) }));
}

export async function writeSecrets(at: Attempt, files: FileToWrite[]): Promise<void> {
  if (files.length > 0) await at.change.write(files);
  for (const { path } of files) at.did(path);
}

/** The paths of the set that this host lacks. It never holds another cluster's CA in their place. */
export async function missingAuthorities(at: Attempt, site: Site): Promise<string[]> {
  const { settings, rotation } = site;
  const found = await at.host.read(authorityPaths(site));
  const path = pairPaths(settings, 'ca').cert;
  const ring = keyringPath(settings.kubeadm.certificatesDir);
  // One that a rotation left before it was recorded.
  if (rotation && !keyringIn(found.get(ring)?.content, rotation)) found.delete(ring);
  if (found.has(path) && !isOwnCa(found.get(path)?.content, site)) {
    throw new Failure('refused', {
      name: 'CertificateAuthority',
      reason: `${path} is not this cluster's CA.`,
      remedy: `If nothing else needs it, move ${settings.kubeadm.certificatesDir} away, then retry.`,
    });
  }
  return authorityPaths(site).filter((each) => !found.has(each));
}

/** A public key to seal the set to, or null if the host has it. */
export async function requestAuthorities(at: Attempt, site: Site): Promise<string | null> {
  return (await missingAuthorities(at, site)).length === 0 ? null : offerKey(at, 'authorities');
}

/** The whole set, from a host that has it. */
export async function authorityFiles(at: Attempt, site: Site): Promise<FileToWrite[]> {
  await authorityOf(at, site, 'ca');
  const found = await at.host.read(authorityPaths(site));
  return authorityPaths(site).map((path) => {
    const file = found.get(path);
    if (file) return { path, ...file };
    throw new Failure('transient', {
      name: 'CertificateAuthority',
      reason: `${path} is missing.`,
      remedy: 'Bring back a control-plane host that has it.',
    });
  });
}

export async function exportAuthorities(at: Attempt, site: Site, publicKey: string): Promise<string> {
  return sealTo(publicKey, JSON.stringify(await authorityFiles(at, site)));
}

export async function importAuthorities(at: Attempt, sealed: string): Promise<void> {
  await writeSecrets(at, filesSchema.parse(await openSealed(at, 'authorities', sealed)));
}
