// Keys and certificates, all as PEM text.
import {
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPair,
  X509Certificate,
  type KeyObject,
} from 'node:crypto';
import { promisify } from 'node:util';
import { canonicalIp, isIp } from '../../cluster/net.ts';
import { refusal } from '../../cluster/problem.ts';
import type { ClusterConfiguration } from '../../cluster/spec.ts';
import { certificateText, USAGE_OIDS, type Draft, type Identity } from './der.ts';

export type { Identity };
export type Algorithm = ClusterConfiguration['encryptionAlgorithm'];

export interface Pair {
  cert: string;
  key: string;
}

const ALGORITHMS: Record<Algorithm, { modulusLength: number } | { namedCurve: string }> = {
  'RSA-2048': { modulusLength: 2048 },
  'RSA-3072': { modulusLength: 3072 },
  'RSA-4096': { modulusLength: 4096 },
  'ECDSA-P256': { namedCurve: 'prime256v1' },
  'ECDSA-P384': { namedCurve: 'secp384r1' },
};

/** A host whose clock is a little behind accepts a new certificate at once. */
const BACKDATE_MS = 5 * 60_000;

/** PKCS #1 for RSA and SEC 1 for ECDSA, as kubeadm writes them. */
export async function generateKey(algorithm: Algorithm): Promise<string> {
  const generate = promisify(generateKeyPair);
  const options = ALGORITHMS[algorithm];
  const { privateKey } = await ('namedCurve' in options ? generate('ec', options) : generate('rsa', options));
  return privateKey.export({ type: 'namedCurve' in options ? 'sec1' : 'pkcs1', format: 'pem' }).toString();
}

export function publicKeyOf(keyPem: string): string {
  return createPublicKey(keyPem).export({ type: 'spki', format: 'pem' }).toString();
}

function draftOf(identity: Identity, publicKeyPem: string, seconds: number): Draft {
  const bad = identity.dnsNames.find((name) => !/^[\x21-\x7e]+$/.test(name)) ?? identity.ips.find((ip) => !isIp(ip));
  if (bad !== undefined) {
    throw refusal(
      'CertificateName',
      `The certificate for ${identity.commonName} cannot carry the name ${JSON.stringify(bad)}.`,
      'Give an IP address or a DNS name in ASCII.',
    );
  }
  const now = Date.now();
  return {
    identity,
    publicKey: createPublicKey(publicKeyPem),
    notBefore: new Date(now - BACKDATE_MS),
    notAfter: new Date(now + seconds * 1000),
  };
}

export async function createAuthority(commonName: string, algorithm: Algorithm, seconds: number): Promise<Pair> {
  const key = await generateKey(algorithm);
  const identity = { commonName, organizations: [], dnsNames: [commonName], ips: [], usages: [] };
  return { cert: certificateText(draftOf(identity, key, seconds), createPrivateKey(key)), key };
}

export function sign(identity: Identity, publicKeyPem: string, ca: Pair, seconds: number): string {
  // Otherwise the result would look whole, replace a working certificate and be trusted by nobody.
  if (!matches(ca)) {
    throw refusal(
      'CertificateAuthority',
      `Cannot sign for ${identity.commonName}: the CA's key is unreadable or does not belong to its certificate.`,
      "Copy the CA's certificate and key from another control-plane host or from a backup.",
    );
  }
  const draft = draftOf(identity, publicKeyPem, seconds);
  return certificateText(draft, createPrivateKey(ca.key), new X509Certificate(ca.cert));
}

export async function issue(identity: Identity, algorithm: Algorithm, ca: Pair, seconds: number): Promise<Pair> {
  const key = await generateKey(algorithm);
  return { cert: sign(identity, publicKeyOf(key), ca, seconds), key };
}

/** Milliseconds since 1970. */
export function expiryOf(certPem: string): number {
  return Date.parse(new X509Certificate(certPem).validTo);
}

/** When Slipway issued it, in milliseconds since 1970, rounded down to the second. */
export function issuedAt(certPem: string): number {
  return Date.parse(new X509Certificate(certPem).validFrom) + BACKDATE_MS;
}

function parsed<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}

/** False, too, if either half is unreadable. */
export function matches(pair: Pair): boolean {
  return parsed(() => new X509Certificate(pair.cert).checkPrivateKey(createPrivateKey(pair.key))) ?? false;
}

function isOf(algorithm: Algorithm, { asymmetricKeyDetails: details }: KeyObject): boolean {
  const wanted = ALGORITHMS[algorithm];
  return 'namedCurve' in wanted
    ? details?.namedCurve === wanted.namedCurve
    : details?.modulusLength === wanted.modulusLength;
}

const canonicalName = (name: string) => (isIp(name) ? canonicalIp(name) : name.toLowerCase());

function subjectText(commonName: string, organizations: string[]): string {
  return [...organizations.toSorted().map((organization) => `O=${organization}`), `CN=${commonName}`].join(', ');
}

/** Node escapes any comma inside a name, so the split is exact. */
const altNamesOf = (cert: X509Certificate) =>
  (cert.subjectAltName?.split(', ') ?? []).map((entry) => canonicalName(entry.replace(/^(DNS|IP Address):/, '')));

/** With the host names and addresses that an existing certificate carries besides. An unreadable one adds none. */
export function withNamesOf(identity: Identity, certPem: string): Identity {
  const own = [...identity.dnsNames, ...identity.ips].map(canonicalName);
  const more = (parsed(() => altNamesOf(new X509Certificate(certPem))) ?? []).filter((name) => !own.includes(name));
  return {
    ...identity,
    dnsNames: [...identity.dnsNames, ...more.filter((name) => !isIp(name) && /^[\w*.-]+$/.test(name))],
    ips: [...identity.ips, ...more.filter(isIp)],
  };
}

function identityFlaw(cert: X509Certificate, identity: Identity): string | undefined {
  const { CN, O } = cert.toLegacyObject().subject;
  const subject = subjectText(String(CN), [O ?? []].flat());
  const wantedSubject = subjectText(identity.commonName, identity.organizations);
  if (subject !== wantedSubject) return `its subject is ${subject}, not ${wantedSubject}`;

  // Node calls the extended usages `keyUsage`, and leaves them undefined where there are none.
  const usages = new Set(cert.keyUsage);
  if (usages.size !== identity.usages.length || !identity.usages.every((usage) => usages.has(USAGE_OIDS[usage]))) {
    return `its usages are not ${identity.usages.join(' and ')}`;
  }

  const names = altNamesOf(cert);
  const wanted = [...identity.dnsNames, ...identity.ips].map(canonicalName);
  const missing = wanted.filter((name) => !names.includes(name));
  if (missing.length > 0) return `it does not name ${missing.join(', ')}`;
  const surplus = names.filter((name) => !wanted.includes(name));
  return surplus.length > 0 ? `it still names ${surplus.join(', ')}` : undefined;
}

/** By any CA of the bundle. False, too, for what is unreadable. */
export function isSignedBy(certPem: string, bundle: string): boolean {
  const signedBy = (pem: string) => {
    const [cert, ca] = [new X509Certificate(certPem), new X509Certificate(pem)];
    return cert.issuer === ca.subject && cert.verify(ca.publicKey);
  };
  return bundle.split(/(?=-----BEGIN )/).some((pem) => parsed(() => signedBy(pem)));
}

/** Why an existing pair will not do, as a clause; undefined if it will. `caCertPem` may be a bundle. */
export function flawIn(
  pair: Pair,
  identity: Identity,
  caCertPem: string,
  { algorithm, validAt }: { algorithm?: Algorithm; validAt: number },
): string | undefined {
  const cert = parsed(() => new X509Certificate(pair.cert));
  if (!cert) return 'the certificate is unreadable';
  const key = parsed(() => createPrivateKey(pair.key));
  if (!key) return 'the key is unreadable';
  if (!cert.checkPrivateKey(key)) return 'the key does not match the certificate';

  if (!isSignedBy(pair.cert, caCertPem)) return 'it was signed by another CA';
  const [start, end] = [new Date(cert.validFrom), new Date(cert.validTo)];
  if (end.getTime() <= validAt) return `it is valid only until ${end.toISOString().slice(0, 10)}`;
  if (start.getTime() > validAt) return `it is not valid before ${start.toISOString().slice(0, 10)}`;
  if (algorithm && !isOf(algorithm, cert.publicKey)) return `its key is not ${algorithm}`;
  return identityFlaw(cert, identity);
}

/** As in `kubeadm join --discovery-token-ca-cert-hash`. */
export function hashOfCa(pem: string): string {
  const key = new X509Certificate(pem).publicKey.export({ type: 'spki', format: 'der' });
  return `sha256:${createHash('sha256').update(key).digest('hex')}`;
}

/** The first certificate if another CA signed it, and otherwise nothing. */
export function intermediateIn(pem: string): string {
  const cert = new X509Certificate(pem);
  return cert.verify(cert.publicKey) ? '' : cert.toString();
}
