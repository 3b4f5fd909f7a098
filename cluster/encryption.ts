// Encryption of Secrets at rest: where its key is, and which changes to it are safe.
import type { Problem } from './problem.ts';
import type { ClusterRecord } from './records.ts';
import type { Cluster, Settings } from './spec.ts';

export const ENCRYPTION_FLAG = 'encryption-provider-config';

/** The API server's EncryptionConfiguration, which holds the key. */
export function encryptionPath({ kubeadm }: { kubeadm: { certificatesDir: string } }): string {
  return `${kubeadm.certificatesDir}/encryption.yaml`;
}

/** `encrypted` is what the cluster's record says, if there is one. */
export function withEncryptionDefault(cluster: Cluster, encrypted: boolean | undefined): Cluster {
  if (!cluster.encryptsByDefault || !(encrypted ?? cluster.adopt === undefined)) return cluster;
  return { ...cluster, settings: { ...cluster.settings, encryptSecrets: true } };
}

export const isEncrypted = (record: ClusterRecord | undefined) => record && record.applied.encryptSecrets === true;

/** Either change would leave API servers without the key to Secrets that are already stored. */
export function whyNotChangeEncryption(applied: Settings, wanted: Settings): Problem[] {
  if (applied.encryptSecrets && !wanted.encryptSecrets) {
    const reason = "The cluster's Secrets are encrypted, and could not be read without encryptSecrets.";
    return [{ name: 'Encryption', reason, remedy: 'Put `encryptSecrets: true` back. It cannot be turned off.' }];
  }
  if (!wanted.encryptSecrets || !applied.kubeadm.apiServer.extraArgs.some(({ name }) => name === ENCRYPTION_FLAG))
    return [];
  return [
    {
      name: 'Encryption',
      reason: `The API servers run with your own --${ENCRYPTION_FLAG}, and Slipway's key cannot read what that has encrypted.`,
      remedy: 'Keep the flag in place of encryptSecrets. Or decrypt all that it covers, and apply once with neither.',
    },
  ];
}

export const OLD_REVISIONS: Problem = {
  name: 'OldRevisions',
  reason: "Secrets from before encryption stay readable in etcd's files, and in earlier snapshots.",
  remedy:
    "Change the Secrets that matter. Compacting and defragmenting each member clears etcd's database, but not its write-ahead log: see docs/etcd.md.",
};

export function absentFromEncryption({ address, name }: { address: string; name: string }): Problem {
  return {
    name: 'ControlPlaneAbsent',
    host: address,
    reason: `Turning encryption on needs every control-plane host, and ${name} is held, silent or not in the file.`,
    remedy: 'Bring it in. `slipway status` says what is known of it.',
  };
}
