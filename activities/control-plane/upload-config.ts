// What kubeadm keeps in the API: its ConfigMaps, cluster-info and their RBAC.
import type { Kubernetes } from '../../access/host.ts';
import type { Site } from '../../cluster/site.ts';
import { adminBinding, bootstrapObjects } from '../../render/rbac.ts';
import { configObjects } from '../../render/upload-config.ts';
import type { Resource } from '../resources/converge.ts';
import { objects } from '../resources/objects.ts';

export function configResource(api: Kubernetes, { settings, endpoint }: Site): Resource {
  return objects(api, [adminBinding(), ...configObjects(settings, endpoint)]);
}

/** What lets stock kubeadm join a node and kubelets rotate their certificates. It holds no token. */
export function bootstrapResource(api: Kubernetes, { endpoint, ca = '' }: Site): Resource {
  return objects(api, bootstrapObjects(endpoint, ca));
}
