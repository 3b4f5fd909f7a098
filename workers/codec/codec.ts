// Seals every payload before it leaves this process, and accepts none that a holder of the keyring did not seal for
// that very place. The one exception is a host worker's reply, which counts only as the answer to a call made to it.
import type { DataConverter, Payload, PayloadCodec, SerializationContext } from '@temporalio/common';
import { join } from 'node:path';
import { callIdOf } from '../../cluster/calls.ts';
import { sealedIdOf } from '../../cluster/request.ts';
import { hostProgram } from '../host/program.ts';
import { hostKey, openReply, sealCall } from './host-codec.ts';
import type { Key, Keyring } from './keyring.ts';
import { decrypt, encrypt, fieldOf, flatten, placeIn, SealError, unflatten } from './seal.ts';

export { SealError };

const ENCODING = 'binary/slipway-sealed';
const FORMAT = '1';

const bound = (key: Key) => `${ENCODING} ${FORMAT} ${key.id}`;

function seal(payload: Payload, key: Key, place: string | undefined): Payload {
  return {
    metadata: { encoding: Buffer.from(ENCODING), format: Buffer.from(FORMAT), keyId: Buffer.from(key.id) },
    data: encrypt(key.secret, bound(key), flatten(payload, place)),
  };
}

/** Without a `place`, as when a payload is only shown, any will do. */
function unseal(sealed: Payload, keyring: Keyring, place: string | undefined): Payload {
  const field = (name: string) => fieldOf(sealed, name);
  if (field('encoding') !== ENCODING) throw new SealError('A payload is not sealed.');
  if (field('format') !== FORMAT) throw new SealError('A payload is sealed in a format newer than this Slipway.');
  const key = keyring.find(({ id }) => id === field('keyId'));
  if (!key) throw new SealError(`A payload is sealed with key ${field('keyId')}, which is not in this keyring.`);

  const plain = decrypt(key.secret, bound(key), sealed.data);
  if (!plain) throw new SealError(`A payload was altered, or sealed with another key named ${key.id}.`);
  const { payload, note: origin = place } = unflatten(plain);
  if (place !== undefined && origin !== place) throw new SealError('A payload was copied from somewhere else.');
  return payload;
}

function placeOf(context: SerializationContext | undefined, index: number, count: number): string | undefined {
  if (context?.type === 'activity') return placeIn(context, index, count);
  return context && JSON.stringify([context.type === 'workflow' ? sealedIdOf(context.workflowId) : null]);
}

export function sealingCodec(keyring: Keyring): PayloadCodec {
  const hostOf = (context: SerializationContext | undefined) => {
    if (context?.type !== 'activity') return undefined;
    const { queue } = callIdOf(context.activityId ?? '');
    return queue === undefined ? undefined : { call: context, keys: keyring.map((key) => hostKey(key, queue)) };
  };
  return {
    async encode(payloads, context) {
      const host = hostOf(context);
      if (host) return sealCall(payloads, host.keys, host.call, (await hostProgram()).build);
      return payloads.map((payload, index) => seal(payload, keyring[0], placeOf(context, index, payloads.length)));
    },
    decode: (payloads, context) =>
      Promise.resolve().then(() => {
        const host = hostOf(context);
        if (host) return openReply(payloads, host.keys, host.call);
        return payloads.map((payload, index) => unseal(payload, keyring, placeOf(context, index, payloads.length)));
      }),
  };
}

/** The build puts a copy beside the bundled modules. */
export const FAILURE_CONVERTER = join(import.meta.dirname, 'failure-converter.cjs');

/** For every client and worker of the operator. */
export function sealingConverter(keyring: Keyring): DataConverter {
  return { payloadCodecs: [sealingCodec(keyring)], failureConverterPath: FAILURE_CONVERTER };
}
