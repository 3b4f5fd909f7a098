// `encryptSecrets` in the Cluster document.
import { ENCRYPTION_FLAG } from '../cluster/encryption.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Cluster, HostSpec, Settings } from '../cluster/spec.ts';
import { placeOfArgument } from './arguments.ts';
import type { Documents } from './documents.ts';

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

/** Not where the user has a configuration of their own, by a flag or by a patch. */
export function encryptionDefault(
  given: boolean | undefined,
  settings: Settings,
  hosts: HostSpec[],
): Pick<Cluster, 'encryptsByDefault'> {
  const edits = [settings.kubeadm.apiServer.extraArgs, ...hosts.filter(isControlPlane).map(({ patches }) => patches)];
  return given === undefined && !JSON.stringify(edits).includes(ENCRYPTION_FLAG) ? { encryptsByDefault: true } : {};
}
