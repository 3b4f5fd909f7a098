// Encryption of Secrets that the cluster's users set up themselves, as in a manifest that was edited by hand.
import { ENCRYPTION_FLAG } from '../encryption.ts';
import type { Problem } from '../problem.ts';
import type { HostSpec, Settings } from '../spec.ts';
import type { HostObservation } from '../survey.ts';

/** An API server without that configuration could not read the Secrets, and would write new ones in the clear. */
export function whyNotDropOwnEncryption(hosts: HostObservation[], joining: HostSpec[], settings: Settings): Problem[] {
  const user = hosts.find(({ seen }) => seen?.ownEncryption);
  if (!user?.seen?.ownEncryption) return [];
  const found = `The API server on ${user.spec.address} runs with your own --${ENCRYPTION_FLAG}`;
  if (settings.encryptSecrets) {
    const reason = `${found}, and Slipway's key cannot read what that has encrypted.`;
    return [{ name: 'Encryption', reason, remedy: 'Keep the flag in place of encryptSecrets.' }];
  }
  return joining
    .filter(({ patches }) => !JSON.stringify([settings.kubeadm.apiServer.extraArgs, patches]).includes(ENCRYPTION_FLAG))
    .map(({ address }) => ({
      name: 'Encryption',
      host: address,
      reason: `${found}, and this host would join without it.`,
      remedy: `Put ${user.seen?.ownEncryption ?? ''} on it, and give it the same patches or set the flag in ClusterConfiguration.`,
    }));
}
