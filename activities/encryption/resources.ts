// Rewriting the Secrets that were stored before encryption. That it was done is noted in etcd, beside the Secrets
// themselves, so a restore of older data takes the note back with it.
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Kubernetes, ObjectRef } from '../../access/host.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import type { Site } from '../../cluster/site.ts';
import type { Resource } from '../resources/converge.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf, apiToChange } from '../runtime/clients.ts';
import { encryptionOn } from './key.ts';

const NOTE = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'kube-system', name: 'slipway-encryption' };
const noteSchema = z.object({ data: z.object({ format: z.literal('1'), key: z.string() }) });
const AT_ONCE = 3;

export function encryptionCheck(at: Attempt, site: Site): Pick<Resource, 'check'> {
  return {
    async check() {
      if (!site.settings.encryptSecrets) return [];
      const [found, note] = await Promise.all([encryptionOn(at, site), (await apiOf(at, site)).get(NOTE)]);
      if (found?.writes && noteSchema.safeParse(note).data?.data.key === found.key.name) return [];
      const reason = found?.writes
        ? 'are rewritten, once every API server encrypts'
        : 'are encrypted: once every API server has the key, each restarts to write with it, and all are rewritten';
      return [{ what: 'Secrets', reason }];
    },
  };
}

/** The API server stores even an empty patch, if the Secret was stored with another provider than its first. */
async function rewrite(api: Kubernetes, secret: ObjectRef): Promise<void> {
  await api.patch(secret, {}).catch(async (error: unknown) => {
    if (await api.get(secret)) throw error;
  });
}

/** Every API server must be writing with `key`. A Secret that is encrypted already is left as it is. */
export async function rewriteSecrets(at: Attempt, site: Site, key: string): Promise<void> {
  const api = await apiToChange(at, site);
  let count = 0;
  // By namespace, so that they are never all in memory.
  for (const { metadata } of await api.list({ apiVersion: 'v1', kind: 'Namespace' })) {
    at.waiting(`Rewriting the Secrets in ${metadata.name}; ${count} are done.`);
    const secrets = (await api.list({ apiVersion: 'v1', kind: 'Secret', namespace: metadata.name })).map(refOf);
    await pLimit(AT_ONCE).map(secrets, (secret) => {
      at.signal.throwIfAborted();
      return rewrite(api, secret);
    });
    count += secrets.length;
  }
  const { apiVersion, kind, ...metadata } = NOTE;
  await api.apply({ apiVersion, kind, metadata, data: { format: '1', key } });
  if (count > 0) at.did(`rewrote ${count === 1 ? 'one Secret' : `${count} Secrets`}`);
}
