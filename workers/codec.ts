// Seals every payload before it leaves this process, and accepts none that a holder of the keyring did not seal.
import type { DataConverter, Payload, PayloadCodec } from '@temporalio/common';
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { z } from 'zod';
import type { Key, Keyring } from './keyring.ts';

const ENCODING = 'binary/slipway-sealed';
const FORMAT = '1';
const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const NEWLINE = 0x0a;

export class SealError extends Error {
  override name = 'SealError';
}

const metadataLine = z.record(z.string(), z.base64());
const bound = (key: Key) => Buffer.from(`${ENCODING} ${FORMAT} ${key.id}`);

/** The data is nonce, ciphertext, tag. The plaintext is the inner metadata as one line of JSON, then the inner data. */
function seal({ metadata, data }: Payload, key: Key): Payload {
  const fields = Object.entries(metadata ?? {}).map(([name, value]) => [name, Buffer.from(value).toString('base64')]);
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key.secret, nonce).setAAD(bound(key));
  const head = cipher.update(`${JSON.stringify(Object.fromEntries(fields))}\n`);
  const body = cipher.update(data ?? new Uint8Array());
  return {
    metadata: { encoding: Buffer.from(ENCODING), format: Buffer.from(FORMAT), keyId: Buffer.from(key.id) },
    data: Buffer.concat([nonce, head, body, cipher.final(), cipher.getAuthTag()]),
  };
}

function decrypt(data: Uint8Array, key: Key): Buffer {
  try {
    const decipher = createDecipheriv(CIPHER, key.secret, data.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(bound(key)).setAuthTag(data.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(data.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  } catch {
    throw new SealError(`A payload was altered, or sealed with another key named ${key.id}.`);
  }
}

function unseal({ metadata, data }: Payload, keyring: Keyring): Payload {
  const field = (name: string) => Buffer.from(metadata?.[name] ?? []).toString();
  if (field('encoding') !== ENCODING) throw new SealError('A payload is not sealed.');
  if (field('format') !== FORMAT) throw new SealError('A payload is sealed in a format newer than this Slipway.');
  const key = keyring.find(({ id }) => id === field('keyId'));
  if (!key) throw new SealError(`A payload is sealed with key ${field('keyId')}, which is not in this keyring.`);

  const plain = decrypt(data ?? new Uint8Array(), key);
  const end = plain.indexOf(NEWLINE);
  const fields = Object.entries(metadataLine.parse(JSON.parse(plain.toString('utf8', 0, end))));
  return {
    metadata: Object.fromEntries(fields.map(([name, value]) => [name, Buffer.from(value, 'base64')])),
    data: plain.subarray(end + 1),
  };
}

export function sealingCodec(keyring: Keyring): PayloadCodec {
  return {
    encode: (payloads) => Promise.resolve().then(() => payloads.map((payload) => seal(payload, keyring[0]))),
    decode: (payloads) => Promise.resolve().then(() => payloads.map((payload) => unseal(payload, keyring))),
  };
}

/** The build puts a copy beside the bundled modules. */
export const FAILURE_CONVERTER = join(import.meta.dirname, 'failure-converter.cjs');

/** For every client and worker. */
export function sealingConverter(keyring: Keyring): DataConverter {
  return { payloadCodecs: [sealingCodec(keyring)], failureConverterPath: FAILURE_CONVERTER };
}
