// CAs of the user's own, in a folder on the executor's machine. Their keys are read when they are sent, and kept nowhere.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { sealTo } from '../../access/crypto/envelope.ts';
import type { SuppliedCas } from '../../cluster/inputs.ts';
import { asOnHost } from '../../cluster/managed-files.ts';
import { messageOf, refusal } from '../../cluster/problem.ts';
import { certificatesIn } from '../../cluster/rotation.ts';
import type { Site } from '../../cluster/site.ts';
import type { Settings } from '../../cluster/spec.ts';
import { moment } from '../../cluster/words.ts';
import { harmless } from '../../inspect/describe/description.ts';
import { authoritiesOf } from '../../render/pki/certificates.ts';
import { expiryOf, hashOfCa, matches, type Pair } from '../../render/pki/x509.ts';
import { sha256 } from '../resources/converge.ts';
import type { Attempt } from '../runtime/attempt.ts';

const LARGEST_BYTES = 2 ** 20;
const LAYOUT = 'Give a folder with ca.crt and ca.key in PEM. It may also hold front-proxy-ca.* and etcd/ca.*.';

const unfit = (reason: string, remedy = LAYOUT) => refusal('SuppliedCa', reason, remedy);

async function textOf(path: string): Promise<string | undefined> {
  try {
    const found = await stat(path);
    if (!found.isFile() || found.size > LARGEST_BYTES) throw new Error('it is no regular file of at most 1 MiB');
    return asOnHost(await readFile(path, 'utf8'));
  } catch (error) {
    if (error instanceof Error && 'code' in error && error.code === 'ENOENT') return undefined;
    throw unfit(`Cannot read ${path}: ${messageOf(error)}.`);
  }
}

function keyIn(text: string, path: string): string {
  if (text.includes('ENCRYPTED'))
    throw unfit(`${path} has a passphrase.`, 'Give it without one, such as by `openssl pkey`, in a folder in memory.');
  try {
    const key = createPrivateKey(text);
    const { modulusLength = 0, namedCurve = '' } = key.asymmetricKeyDetails ?? {};
    if (key.asymmetricKeyType === 'rsa' ? modulusLength >= 2048 : ['prime256v1', 'secp384r1'].includes(namedCurve))
      return key.export({ type: key.asymmetricKeyType === 'rsa' ? 'pkcs1' : 'sec1', format: 'pem' }).toString();
  } catch {
    throw unfit(`${path} holds no private key in PEM.`);
  }
  throw unfit(
    `${path} is neither RSA of at least 2048 bits, nor ECDSA on P-256 or P-384.`,
    'Give a CA with such a key.',
  );
}

/** Only the certificate that goes with the key. Trusting the rest of its chain would let in all that the root has signed. */
function pairIn(certs: string, keyText: string, path: string): Pair {
  const key = keyIn(keyText, `${path}.key`);
  const own = certificatesIn(certs).find((cert) => matches({ cert, key }));
  if (!own) throw unfit(`${path}.crt holds no certificate in PEM that goes with ${path}.key.`);
  const cert = new X509Certificate(own);
  if (!cert.ca) throw unfit(`${path}.crt is no CA.`, 'Have it issued with CA:TRUE and keyCertSign.');
  const [from, to] = [Date.parse(cert.validFrom), Date.parse(cert.validTo)];
  if (from > Date.now() || to <= Date.now())
    throw unfit(`${path}.crt is valid only from ${moment(from)} to ${moment(to)}.`, 'Give one that is valid now.');
  return { cert: cert.toString(), key };
}

async function pairsIn(folder: string, settings: Settings): Promise<[string, Pair][]> {
  const pairs: [string, Pair][] = [];
  for (const { name } of authoritiesOf(settings)) {
    const path = join(folder, name);
    const [certs, key] = await Promise.all([textOf(`${path}.crt`), textOf(`${path}.key`)]);
    if (name !== 'ca' && certs === undefined && key === undefined) continue;
    if (certs === undefined || key === undefined)
      throw unfit(`${path}.${certs === undefined ? 'crt' : 'key'} is missing.`);
    const pair = pairIn(certs, key, path);
    const [twin] = pairs.find(([, other]) => other.key === pair.key) ?? [];
    if (twin)
      throw unfit(
        `${name} and ${twin} are one CA, so a client of one would pass for a client of the other.`,
        `Leave ${name} out, and Slipway makes it.`,
      );
    pairs.push([name, pair]);
  }
  return pairs;
}

const digestOfPairs = (pairs: [string, Pair][]) => sha256(pairs.map(([name, { cert }]) => name + cert).join());

/** Refuses what could not serve. `lines` tell a person which CAs these are. */
export async function readSuppliedCas(folder: string, settings: Settings) {
  const pairs = await pairsIn(folder, settings);
  const lines = pairs.map(([name, { cert }]) => {
    const subject = harmless(new X509Certificate(cert).subject.replaceAll('\n', ', '));
    return `  ${name} is ${subject} (${hashOfCa(cert)}), valid until ${moment(expiryOf(cert))}`;
  });
  return { supplied: { folder, digest: digestOfPairs(pairs) }, lines, ca: pairs[0]?.[1].cert ?? '' };
}

/** Runs on the executor. */
export async function sealSuppliedCas(
  _at: Attempt,
  site: Site,
  { folder, digest }: SuppliedCas,
  publicKey: string,
): Promise<string> {
  const pairs = await pairsIn(folder, site.settings);
  if (digestOfPairs(pairs) !== digest)
    throw unfit(
      `The CAs in ${folder} are not those that were confirmed.`,
      'Put them back and retry, or run the command again.',
    );
  return sealTo(publicKey, JSON.stringify(Object.fromEntries(pairs)));
}
