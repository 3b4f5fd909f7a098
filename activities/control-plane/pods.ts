import type { Site } from '../../cluster/site.ts';
import { type Component, componentsOf, type Node } from '../../cluster/spec.ts';
import { withSigner } from '../../render/pki/keyring.ts';
import { manifestPath, staticPod } from '../../render/static-pods.ts';
import { wantedEtcd } from '../etcd/member.ts';
import { converge, type Resource } from '../resources/converge.ts';
import { runningPods, type WantedPod } from '../resources/static-pod.ts';
import type { Attempt } from '../runtime/attempt.ts';

export function componentPods(at: Attempt, site: Site, node: Node, components: Component[]): Resource {
  const wanted = (component: Component): WantedPod =>
    component === 'etcd'
      ? wantedEtcd(site, node)
      : { component, podFor: () => withSigner(staticPod(component, site.settings, node), site) };
  return runningPods(at, site, node, components.map(wanted));
}

export function controlPlane(at: Attempt, site: Site, node: Node, components: Component[]): Promise<void> {
  return converge(at, componentPods(at, site, node, components));
}

/** The components, with their present certificates, and their manifests otherwise as they are on the host. */
export function reloadedPods(at: Attempt, site: Site, node: Node): Resource {
  const asFound = (component: Component): WantedPod => ({
    component,
    asFound: true,
    podFor(found) {
      if (!found) throw new Error(`${manifestPath(component)} is missing; \`slipway apply\` writes it.`);
      return withSigner(found.pod, site);
    },
  });
  return runningPods(at, site, node, componentsOf(site.settings).map(asFound));
}

export function reloadControlPlane(at: Attempt, site: Site, node: Node): Promise<void> {
  return converge(at, reloadedPods(at, site, node));
}
