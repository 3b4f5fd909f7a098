// `encryptSecrets` in the Cluster document.
import { ENCRYPTION_FLAG } from '../encryption.ts';
import type { Settings } from '../spec.ts';
import { placeOfArgument } from './arguments.ts';
import type { Documents } from './documents.ts';
import * as is from './formats.ts';

export const encryptionFields = {
  encryptSecrets: is.flag
    .optional()
    .describe('Encrypt Secrets in etcd. It cannot be turned off again. Default: false.'),
};

export function readEncryption({ cluster, configuration }: Documents): Pick<Settings, 'encryptSecrets'> {
  if (!cluster?.value.encryptSecrets) return {};
  for (const [index, argument] of configuration.value.apiServer.extraArgs.entries()) {
    if (!argument.name.startsWith(ENCRYPTION_FLAG)) continue;
    placeOfArgument(configuration.place.at('apiServer', 'extraArgs'), argument, index).error(
      `--${argument.name} cannot be set beside encryptSecrets, which gives the API server a configuration of its own.`,
      'To keep your own keys or KMS, remove encryptSecrets. Otherwise remove this flag.',
    );
  }
  return { encryptSecrets: true };
}
