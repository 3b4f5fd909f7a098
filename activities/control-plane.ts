import type { Site } from '../cluster/site.ts';
import type { Component, Node } from '../cluster/spec.ts';
import { manifestPath, staticPod } from '../render/static-pods.ts';
import type { Attempt } from './attempt.ts';
import { converge, type Resource } from './converge.ts';
import { runningPod } from './resources/static-pod.ts';

export type Server = Exclude<Component, 'etcd'>;

export function controlPlanePod(at: Attempt, site: Site, node: Node, component: Server): Resource {
  return runningPod(at, site, node, component, () => staticPod(component, site.settings, node));
}

/** Components given together start together, and each is waited for even if another fails. */
export async function controlPlane(at: Attempt, site: Site, node: Node, components: Server[]): Promise<void> {
  const runs = components.map((component) => converge(at, controlPlanePod(at, site, node, component)));
  await Promise.allSettled(runs);
  await Promise.all(runs);
}

/** Restarts a component whose certificates have changed, with its manifest otherwise as it is on the host. */
export function reloadComponent(at: Attempt, site: Site, node: Node, component: Component): Promise<void> {
  const resource = runningPod(at, site, node, component, (found) => {
    if (!found) throw new Error(`${manifestPath(component)} is missing; \`slipway apply\` writes it.`);
    return found.pod;
  });
  return converge(at, resource);
}
