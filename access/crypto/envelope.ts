// Encrypts a secret to a key that was made for one exchange, so that whatever carries or stores the message learns
// nothing. It does not say who sealed it: anyone with the public key can.
import * as crypto from 'node:crypto';
import { type Failure, refusal } from '../../cluster/problem.ts';

/** Version 1 is X25519, HKDF-SHA256 and AES-256-GCM: `FORMAT.KEY_ID.SENDER_KEY.CIPHERTEXT`, in base64url. */
const FORMAT = 'slipway-envelope-1';
const TAG_BYTES = 16;

const publicText = (key: crypto.KeyObject) => key.export({ type: 'spki', format: 'der' }).toString('base64url');
const der = (text: string) => ({ key: Buffer.from(text, 'base64url'), format: 'der' as const });
const publicFrom = (text: string) => crypto.createPublicKey({ ...der(text), type: 'spki' });
const idOf = (publicKey: string) => crypto.createHash('sha256').update(publicKey).digest('hex').slice(0, 16);

/** Each message has a sender key of its own, so no key and nonce are used twice. The header is bound in as salt. */
function cipherKey(privateKey: crypto.KeyObject, publicKey: crypto.KeyObject, header: string, recipient: string) {
  const shared = crypto.diffieHellman({ privateKey, publicKey });
  const bytes = Buffer.from(crypto.hkdfSync('sha256', shared, header, recipient, 44));
  return { key: bytes.subarray(0, 32), nonce: bytes.subarray(32) };
}

function refused(reason: string, remedy = 'Run the command again.'): Failure {
  return refusal('Envelope', reason, remedy);
}

export function oneTimeKey(): { publicKey: string; privateKey: string } {
  const { publicKey, privateKey } = crypto.generateKeyPairSync('x25519');
  return {
    publicKey: publicText(publicKey),
    privateKey: privateKey.export({ type: 'pkcs8', format: 'der' }).toString('base64url'),
  };
}

export function sealTo(publicKey: string, text: string): string {
  const recipient = publicFrom(publicKey);
  const sender = crypto.generateKeyPairSync('x25519');
  const header = [FORMAT, idOf(publicText(recipient)), publicText(sender.publicKey)].join('.');
  const { key, nonce } = cipherKey(sender.privateKey, recipient, header, publicText(recipient));
  const cipher = crypto.createCipheriv('aes-256-gcm', key, nonce);
  const body = Buffer.concat([cipher.update(text), cipher.final(), cipher.getAuthTag()]);
  return `${header}.${body.toString('base64url')}`;
}

export function openWith(privateKey: string, sealed: string): string {
  const [, format, keyId = '', sender = '', encoded = ''] =
    /^(slipway-envelope-\d{1,4})\.(?:([\da-f]{16})\.([\w-]+)\.([\w-]+)$)?/.exec(sealed) ?? [];
  if (format !== undefined && format !== FORMAT) {
    throw refused(`The message is in the format ${format}; this release reads ${FORMAT}.`, 'Upgrade Slipway.');
  }
  if (keyId === '') throw refused('The message is not a sealed envelope.');

  const own = crypto.createPrivateKey({ ...der(privateKey), type: 'pkcs8' });
  const recipient = publicText(crypto.createPublicKey(own));
  if (keyId !== idOf(recipient)) throw refused(`The message is sealed to key ${keyId}, not to ${idOf(recipient)}.`);
  try {
    const { key, nonce } = cipherKey(own, publicFrom(sender), [FORMAT, keyId, sender].join('.'), recipient);
    const body = Buffer.from(encoded, 'base64url');
    const decipher = crypto.createDecipheriv('aes-256-gcm', key, nonce, { authTagLength: TAG_BYTES });
    decipher.setAuthTag(body.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(body.subarray(0, -TAG_BYTES)), decipher.final()]).toString();
  } catch {
    throw refused('The sealed message was changed or cut short.');
  }
}
