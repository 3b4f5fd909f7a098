// What both sealed formats are made of.
import type { ActivitySerializationContext, Payload } from '@temporalio/common';
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { z } from 'zod';

const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const NEWLINE = 0x0a;
/** What grows with the fleet repeats itself. No payload holds a secret in the clear that its length could betray. */
const DEFLATE_FROM = 16 * 1024;
const MOST_INFLATED = 32 * 1024 * 1024;

export class SealError extends Error {
  override name = 'SealError';
}

/** Nonce, ciphertext, tag. It opens only with the same `bound`. */
export function encrypt(secret: Buffer, bound: string, plain: Uint8Array): Buffer {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, secret, nonce).setAAD(Buffer.from(bound));
  return Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
}

/** Undefined unless the secret, `bound` and every byte are as they were. */
export function decrypt(secret: Buffer, bound: string, data: Uint8Array | null | undefined): Buffer | undefined {
  if (!data) return undefined;
  try {
    const decipher = createDecipheriv(CIPHER, secret, data.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(bound)).setAuthTag(data.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(data.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  } catch {
    return undefined;
  }
}

/** The payload's metadata and the `note` as one line of JSON, then its data. */
export function flatten({ metadata, data }: Payload, note: string | undefined): Buffer {
  const bytes = data ?? new Uint8Array();
  const large = bytes.length >= DEFLATE_FROM;
  const all = {
    ...metadata,
    ...(note !== undefined && { note: Buffer.from(note) }),
    ...(large && { deflated: Buffer.from('1') }),
  };
  const fields = Object.entries(all).map(([name, value]) => [name, Buffer.from(value).toString('base64')]);
  const body = large ? deflateRawSync(bytes, { level: 1 }) : bytes;
  return Buffer.concat([Buffer.from(`${JSON.stringify(Object.fromEntries(fields))}\n`), body]);
}

const metadataLine = z.record(z.string(), z.string());

export function unflatten(plain: Buffer): { payload: Payload; note: string | undefined } {
  const end = plain.indexOf(NEWLINE);
  const fields = Object.entries(metadataLine.parse(JSON.parse(plain.toString('utf8', 0, end))));
  const { note, deflated, ...metadata } = Object.fromEntries(
    fields.map(([name, value]) => [name, Buffer.from(value, 'base64')]),
  );
  const body = plain.subarray(end + 1);
  const data = deflated ? inflateRawSync(body, { maxOutputLength: MOST_INFLATED }) : body;
  return { payload: { metadata, data }, note: note?.toString() };
}

export const fieldOf = ({ metadata }: Payload, name: string) => Buffer.from(metadata?.[name] ?? []).toString();

/** A payload's place in one call, so that arguments cannot be swapped or dropped either. */
export function placeIn(
  { workflowId, activityId }: ActivitySerializationContext,
  index: number,
  count: number,
): string {
  return JSON.stringify([workflowId, activityId, index, count]);
}
