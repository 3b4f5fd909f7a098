import type { Kubernetes } from '../../access/host.ts';
import type { Site } from '../../cluster/site.ts';
import { NETWORK_POLICY_GUARD, refusesNetworkPolicies } from '../../render/network-policy.ts';
import type { Resource } from '../resources/converge.ts';
import { absentObjects, objects } from '../resources/objects.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';

export function networkPolicyGuard(api: Kubernetes, { settings }: Site): Resource {
  return (refusesNetworkPolicies(settings) ? objects : absentObjects)(api, NETWORK_POLICY_GUARD);
}

/** `NAMESPACE/NAME` of those that have no effect, unless the file accepts that. */
export async function unenforcedPolicies(at: Attempt, site: Site): Promise<string[]> {
  if (!refusesNetworkPolicies(site.settings)) return [];
  const policies = await (await apiOf(at, site)).list({ apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' });
  return policies.map(({ metadata }) => `${metadata.namespace ?? ''}/${metadata.name}`);
}
