// The API server's EncryptionConfiguration. It reads with every provider, and writes with the first.
import { randomBytes } from 'node:crypto';
import { parse } from 'yaml';
import { z } from 'zod';
import { encryptionPath } from '../../cluster/encryption.ts';
import type { Settings } from '../../cluster/spec.ts';
import type { File } from '../output.ts';
import { yamlText } from '../yaml.ts';

export interface Encryption {
  /** The name is no secret: etcd has it in front of every value. */
  key: { name: string; secret: string };
  /** False while some API server may still be unable to read what the key encrypts. */
  writes: boolean;
  /** During a rotation, the key that is only read with. */
  other?: Encryption['key'];
}

const keySchema = z.strictObject({ name: z.string(), secret: z.base64().length(44) });
const secretbox = z.strictObject({ secretbox: z.strictObject({ keys: z.tuple([keySchema, keySchema.optional()]) }) });
const identity = z.strictObject({ identity: z.object({}) });
const keysOf = ({ secretbox: { keys } }: z.output<typeof secretbox>) => ({
  key: keys[0],
  ...(keys[1] && { other: keys[1] }),
});
const providers = z.union([
  z.tuple([secretbox, identity]).transform(([first]) => ({ ...keysOf(first), writes: true })),
  z.tuple([identity, secretbox]).transform(([, last]) => ({ ...keysOf(last), writes: false })),
]);
const schema = z.object({ resources: z.tuple([z.object({ resources: z.tuple([z.literal('secrets')]), providers })]) });

export function newEncryptionKey(): Encryption['key'] {
  return { name: `slipway-${randomBytes(4).toString('hex')}`, secret: randomBytes(32).toString('base64') };
}

/** secretbox, because aescbc is not authenticated and an aesgcm key must be replaced every 200,000 writes. */
export function encryptionFile(settings: Settings, { key, other, writes }: Encryption): File {
  const both = [{ secretbox: { keys: [{ ...key }, ...(other ? [{ ...other }] : [])] } }, { identity: {} }];
  const content = yamlText({
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'EncryptionConfiguration',
    resources: [{ resources: ['secrets'], providers: writes ? both : both.toReversed() }],
  });
  return { path: encryptionPath(settings), content, mode: 0o600 };
}

/** Undefined for anything that `encryptionFile` did not write. It gives no error, since a parser's quotes its input. */
export function readEncryptionFile(text: string): Encryption | undefined {
  try {
    return schema.parse(parse(text, { logLevel: 'error' })).resources[0].providers;
  } catch {
    return undefined;
  }
}
