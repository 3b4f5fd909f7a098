// What passes between the operator and one host worker. Each payload is bound to its direction and its place in a call.
import {
  type ActivitySerializationContext,
  ApplicationFailure,
  defaultPayloadConverter,
  type Payload,
  type PayloadCodec,
  type SerializationContext,
} from '@temporalio/common';
import { createHash, hkdfSync, randomBytes } from 'node:crypto';
import { hostWorkerProblem } from '../../cluster/calls.ts';
import type { Key } from './keyring.ts';
import { decrypt, encrypt, fieldOf, flatten, placeIn, SealError, unflatten } from './seal.ts';

const ENCODING = 'binary/slipway-host';
const FORMAT = '1';
const KEY_BYTES = 32;

type Direction = 'call' | 'reply';

/** It keeps the id of the operator's key, and tells nothing of that key or of another queue's. */
export function hostKey({ id, secret }: Key, queue: string): Key {
  return { id, secret: Buffer.from(hkdfSync('sha256', secret, ENCODING, queue, KEY_BYTES)) };
}

/** Names a host worker's program by its code. */
export const buildOf = (code: Uint8Array) => createHash('sha256').update(code).digest('hex').slice(0, 12);

const boundOf = (direction: Direction, place: string) => `${ENCODING} ${FORMAT} ${direction} ${place}`;

/** Any one of `keys` opens it, so a host keeps working for as long as the key that it came from is in the keyring. */
function seal(payload: Payload, keys: Key[], bound: string, note?: string): Payload {
  const secret = randomBytes(KEY_BYTES);
  const wrapped = keys.map((key) => [`key-${key.id}`, encrypt(key.secret, bound, secret)] as const);
  return {
    metadata: { encoding: Buffer.from(ENCODING), format: Buffer.from(FORMAT), ...Object.fromEntries(wrapped) },
    data: encrypt(secret, bound, flatten(payload, note)),
  };
}

function unseal(sealed: Payload, keys: Key[], bound: string): ReturnType<typeof unflatten> {
  if (fieldOf(sealed, 'encoding') === ENCODING && fieldOf(sealed, 'format') === FORMAT) {
    for (const key of keys) {
      const secret = decrypt(key.secret, bound, sealed.metadata?.[`key-${key.id}`]);
      const plain = secret && decrypt(secret, bound, sealed.data);
      if (plain) return unflatten(plain);
    }
  }
  throw new SealError("A payload is not sealed for this call with this host's key.");
}

/** `build` names the program that the host must be running. */
export function sealCall(payloads: Payload[], keys: Key[], call: ActivitySerializationContext, build: string) {
  return payloads.map((each, index) => seal(each, keys, boundOf('call', placeIn(call, index, payloads.length)), build));
}

/** What does not open becomes null. An error here would let one host stop the whole workflow instead of its own step. */
export function openReply(payloads: Payload[], keys: Key[], call: ActivitySerializationContext): Payload[] {
  return payloads.map((each, index) => {
    try {
      const { payload } = unseal(each, keys, boundOf('reply', placeIn(call, index, payloads.length)));
      return defaultPayloadConverter.toPayload(defaultPayloadConverter.fromPayload(payload));
    } catch {
      return defaultPayloadConverter.toPayload(null);
    }
  });
}

/** The host's side: it opens only calls, and seals only replies. */
export function hostCodec(address: string, key: Key, build: string): PayloadCodec {
  const each = (direction: Direction, change: (payload: Payload, bound: string) => Payload) => {
    return (payloads: Payload[], context?: SerializationContext) =>
      Promise.resolve().then(() => {
        if (context?.type !== 'activity') throw new SealError('A host worker only runs activities.');
        const boundAt = (index: number) => boundOf(direction, placeIn(context, index, payloads.length));
        return payloads.map((payload, index) => change(payload, boundAt(index)));
      });
  };
  return {
    encode: each('reply', (payload, bound) => seal(payload, [key], bound)),
    decode: each('call', (sealed, bound) => {
      const { payload, note: wanted } = unseal(sealed, [key], bound);
      if (wanted === build) return payload;
      const found = `is outdated: it is build ${build}, and this Slipway needs build ${wanted ?? 'unknown'}`;
      throw ApplicationFailure.nonRetryable(found, 'refused', [
        hostWorkerProblem(address, 'HostWorkerOutdated', found),
      ]);
    }),
  };
}
