// etcd and the API, reached from a control-plane host. Slipway signs itself a certificate in memory, so it does not
// depend on any file that can expire.
import type { Credentials, Etcd, Kubernetes } from '../../access/host.ts';
import { Failure } from '../../cluster/problem.ts';
import { isOwnCa } from '../../cluster/rotation.ts';
import type { Site } from '../../cluster/site.ts';
import { type AuthorityName, clientIdentity, keyringPath, pairPaths } from '../../render/pki/certificates.ts';
import { authorityIn, keyringIn } from '../../render/pki/keyring.ts';
import { issue, type Pair } from '../../render/pki/x509.ts';
import { sha256 } from '../resources/converge.ts';
import { assertClaim } from '../state/claim.ts';
import type { Attempt } from './attempt.ts';

const VALID_SECONDS = 24 * 3600;
const RECENT_MS = 5000;
function expiring<T>(milliseconds: number) {
  const kept = new Map<string, { value: T; until: number }>();
  return {
    get: (key: string) => ((kept.get(key)?.until ?? 0) > Date.now() ? kept.get(key)?.value : undefined),
    set: (key: string, value: T) => (kept.set(key, { value, until: Date.now() + milliseconds }), value),
  };
}

/** Equal credentials share their connections, so all who ask at once get the same. */
const minted = expiring<Promise<Credentials>>(VALID_SECONDS * 500);
/** By host and CA, for a wait that polls. The files may be mended, so they are soon read again. */
const recent = expiring<Credentials>(RECENT_MS);

/**
 * What signs this `leaf` at the recorded stage, even if the host's files have yet to follow. Transient, because another
 * control-plane host may well have it.
 */
export async function authorityOf(at: Attempt, site: Site, name: AuthorityName, leaf?: string): Promise<Pair> {
  const { settings, ca, rotation } = site;
  const [paths, ring] = [pairPaths(settings, name), keyringPath(settings.kubeadm.certificatesDir)];
  const found = await at.host.read([paths.cert, paths.key, ...(rotation ? [ring] : [])]);
  const keyring = rotation && keyringIn(found.get(ring)?.content, rotation);
  const rotated = keyring && authorityIn(keyring, rotation, name, leaf);
  if (rotated) return rotated;
  const [cert, key] = [found.get(paths.cert)?.content, found.get(paths.key)?.content];
  const foreign = name === 'ca' && ca !== undefined && !isOwnCa(cert, site);
  if (cert && key && !foreign) return { cert, key };
  throw new Failure('transient', {
    name: 'CertificateAuthority',
    reason: cert && key ? `${paths.cert} is not this cluster's CA.` : `${cert ? paths.key : paths.cert} is missing.`,
    remedy: 'Run `slipway apply`: it copies the CAs from another control-plane host.',
  });
}

async function credentialsOf(at: Attempt, site: Site, name: AuthorityName): Promise<Credentials> {
  const key = `${at.contact.address} ${name} ${site.ca}`;
  const known = site.ca === undefined ? undefined : recent.get(key);
  if (known) return known;
  const authority = await authorityOf(at, site, name);
  const id = sha256(authority.cert + authority.key);
  return recent.set(key, await (minted.get(id) ?? minted.set(id, mint(authority))));
}

async function mint(authority: Pair): Promise<Credentials> {
  const pair = await issue(clientIdentity('slipway', 'system:masters'), 'ECDSA-P256', authority, VALID_SECONDS);
  return { ca: authority.cert, ...pair };
}

/** This host's own API server. */
export async function apiOf(at: Attempt, site: Site): Promise<Kubernetes> {
  return at.host.kubernetes(at.contact.address, at.contact.bindPort, await credentialsOf(at, site, 'ca'));
}

export async function apiToChange(at: Attempt, site: Site): Promise<Kubernetes> {
  const [api] = await Promise.all([apiOf(at, site), assertClaim(at)]);
  return api;
}

/** The etcd member at any address, dialled from this host. */
export async function etcdOf(at: Attempt, site: Site): Promise<(address: string) => Etcd> {
  const credentials = await credentialsOf(at, site, 'etcd/ca');
  return (address) => at.host.etcd(address, credentials);
}
