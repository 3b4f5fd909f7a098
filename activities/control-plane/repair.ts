import { KUBELET_UNIT } from '../../cluster/paths.ts';
import { type Phase, PHASE_OF_COMPONENT } from '../../cluster/phases.ts';
import type { Site } from '../../cluster/site.ts';
import { type Component, componentsOf, type Node } from '../../cluster/spec.ts';
import { adoptedState } from '../adoption/state.ts';
import { changeKubelet } from '../node/kubelet-change.ts';
import { kubeletStart } from '../node/kubelet.ts';
import { hasKubelet } from '../node/stage.ts';
import { instanceOf } from '../resources/instance.ts';
import { readManifest } from '../resources/manifest.ts';
import { unprovedChange } from '../resources/previous-unit.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { controlPlane } from './pods.ts';

async function complaintAbout(at: Attempt, site: Site, node: Node, component: Component): Promise<string | undefined> {
  const manifest = await readManifest(at, component);
  return manifest ? (await instanceOf(at, site, node, component, manifest)).complaint : 'its manifest is missing';
}

/** What is down on a control-plane host, whatever the file wants there. */
export async function componentsDown(at: Attempt, site: Site, node: Node): Promise<string[]> {
  const components = componentsOf(site.settings).map(async (component) => {
    const complaint = await complaintAbout(at, site, node, component);
    return complaint === undefined ? [] : [`${component}: ${complaint}`];
  });
  const [kubelet, ...others] = await Promise.all([at.host.service(KUBELET_UNIT), ...components]);
  return [...(kubelet.active ? [] : ['kubelet: not running']), ...others.flat()];
}

/**
 * Converges what is down and nothing that is up, so it may run on several hosts at once: two members that are both
 * down can only become healthy together. In an upgrade the kubelet must not get ahead of the API servers, so one
 * that still has the old binary is started as it is. So is an adopted one, whose takeover is no repair.
 */
export async function repair(
  at: Attempt,
  site: Site,
  node: Node,
  scope: { skip: Phase[]; upgrading: boolean },
): Promise<void> {
  const first = site.settings.kubeadm.etcd.external ? 'kube-apiserver' : 'etcd';
  const active = async () => (await at.host.service(KUBELET_UNIT)).active;
  if (!scope.skip.includes('kubelet-start') && (!(await active()) || (await complaintAbout(at, site, node, first)))) {
    const asItIs =
      (await adoptedState(at))?.kubelet === true || (scope.upgrading && !(await hasKubelet(at, site, node)));
    // A change that was cut off still has the former kubelet to go back to.
    if ((await unprovedChange(at, KUBELET_UNIT)).length > 0) await changeKubelet(at, site, node);
    else if (!asItIs) await kubeletStart(at, site, node);
    else if (!(await active())) await at.change.service(KUBELET_UNIT, 'restart');
  }
  for (const component of componentsOf(site.settings).filter(
    (each) => !scope.skip.includes(PHASE_OF_COMPONENT[each]),
  )) {
    if (await complaintAbout(at, site, node, component)) await controlPlane(at, site, node, [component]);
  }
}
