// The phases that are API objects: what each consists of, and how it is changed if not by converging.
import type { Kubernetes } from '../access/host.ts';
import type { PhaseIn } from '../cluster/phases.ts';
import type { Site } from '../cluster/site.ts';
import { networkPolicyGuard } from './addons/network-policies.ts';
import { corednsResource, kubeProxyResource } from './addons/resources.ts';
import { coredns, kubeProxy } from './addons/rollout.ts';
import { bootstrapResource, configResource } from './control-plane/upload-config.ts';
import { converge, type Resource } from './resources/converge.ts';
import type { Attempt } from './runtime/attempt.ts';
import { apiToChange } from './runtime/clients.ts';

interface ObjectPhase {
  resources(api: Kubernetes, site: Site): Resource[];
  change?(at: Attempt, site: Site, former?: Site): Promise<void>;
}

export const OBJECT_PHASES: Record<PhaseIn<'config' | 'addon'>, ObjectPhase> = {
  'upload-config': { resources: (api, site) => [configResource(api, site), networkPolicyGuard(api, site)] },
  'bootstrap-token': { resources: (api, site) => [bootstrapResource(api, site)] },
  'addon/coredns': { resources: (api, site) => [corednsResource(api, site)], change: coredns },
  'addon/kube-proxy': { resources: (api, site) => [kubeProxyResource(api, site)], change: kubeProxy },
};

export async function applyObjects(
  at: Attempt,
  name: PhaseIn<'config' | 'addon'>,
  site: Site,
  former?: Site,
): Promise<void> {
  const phase = OBJECT_PHASES[name];
  await (phase.change?.(at, site, former) ?? converge(at, ...phase.resources(await apiToChange(at, site), site)));
}
