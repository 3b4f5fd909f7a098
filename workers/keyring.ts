import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { z } from 'zod';
import { Failure } from '../cluster/problem.ts';
import { privateFolder } from './home.ts';
import { createState, readState } from './state-file.ts';

export interface Key {
  id: string;
  secret: Buffer;
}

/** The first key seals. Any of them unseals. */
export type Keyring = [Key, ...Key[]];

const KEY_BYTES = 32;
const key = z.object({
  id: z.string().regex(/^[\w-]{1,64}$/),
  secret: z
    .base64()
    .transform((text) => Buffer.from(text, 'base64'))
    .refine((secret) => secret.length === KEY_BYTES),
});
const file = z.object({ format: z.literal(1), keys: z.tuple([key], key) });

const REMEDY =
  'Restore it or upgrade Slipway. Failing that, move it away and run `slipway apply --take-over`: ' +
  'only the progress of earlier operations is sealed with it.';

/** Makes the keyring on first use. Commands that start together get the same one. */
export async function openKeyring(home: string): Promise<Keyring> {
  const path = join(await privateFolder(home), 'keyring.json');
  let found = await readState(path, file, REMEDY);
  if (!found) {
    const first = { id: randomBytes(8).toString('hex'), secret: randomBytes(KEY_BYTES).toString('base64') };
    await createState(path, { format: 1, keys: [first] });
    found = await readState(path, file, REMEDY);
  }
  if (found) return found.keys;
  throw new Failure('refused', { name: 'Home', reason: `${path} is a link to a missing file.`, remedy: REMEDY });
}
