// What kubeadm keeps in the API: its ConfigMaps, cluster-info and their RBAC.
import type { Kubernetes } from '../access/host.ts';
import type { Site } from '../cluster/site.ts';
import { adminBinding, bootstrapObjects } from '../render/rbac.ts';
import { configObjects } from '../render/upload-config.ts';
import type { Attempt } from './attempt.ts';
import { apiToChange } from './clients.ts';
import { converge, type Resource } from './converge.ts';
import { networkPolicyGuard } from './network-policies.ts';
import { objects } from './resources/objects.ts';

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
