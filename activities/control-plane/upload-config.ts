// What kubeadm keeps in the API: its ConfigMaps, cluster-info and their RBAC.
import type { Kubernetes } from '../../access/host.ts';
import type { Site } from '../../cluster/site.ts';
import { adminBinding, bootstrapObjects } from '../../render/rbac.ts';
import { configObjects } from '../../render/upload-config.ts';
import { networkPolicyGuard } from '../addons/network-policies.ts';
import { converge, type Resource } from '../resources/converge.ts';
import { objects } from '../resources/objects.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiToChange } from '../runtime/clients.ts';

export function configResource(api: Kubernetes, { settings, endpoint }: Site): Resource {
  return objects(api, [adminBinding(), ...configObjects(settings, endpoint)]);
}

export function bootstrapResource(api: Kubernetes, { endpoint, ca = '' }: Site): Resource {
  return objects(api, bootstrapObjects(endpoint, ca));
}

export async function uploadConfig(at: Attempt, site: Site): Promise<void> {
  const api = await apiToChange(at, site);
  await converge(at, configResource(api, site), networkPolicyGuard(api, site));
}

/** The objects that let stock kubeadm join a node and kubelets rotate their certificates. It makes no token. */
export async function bootstrapToken(at: Attempt, site: Site): Promise<void> {
  await converge(at, bootstrapResource(await apiToChange(at, site), site));
}
