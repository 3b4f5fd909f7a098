// Whether a host may go out of service, and whether it is back.
import { heartbeatOf } from '../../access/kubernetes/leases.ts';
import { isReady, nodeRef, nodeSchema } from '../../access/kubernetes/objects.ts';
import { GO } from '../../cluster/problem.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { examine } from '../diagnosis/examine.ts';
import { mayRestart } from '../etcd/membership.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';
import { AWAY_SECONDS, awayVerdict } from './away.ts';

/** A script may do anything, so on a control-plane host it counts as taking the member down, as a reboot does. */
export async function mayMaintain(at: Attempt, site: Site, node: Node): Promise<void> {
  if (isControlPlane(node)) await mayRestart(at, site, node, { etcd: true });
}

/** For a host that an earlier operation may have left in the middle of its reboot. */
export function awaitLogin(at: Attempt): Promise<void> {
  return until(at, AWAY_SECONDS, () => at.host.facts().then(() => GO, awayVerdict));
}

export function awaitHealthy(at: Attempt, site: Site, node: Node): Promise<void> {
  return until(at, site.settings.timeouts.controlPlaneComponentHealthCheck, async () => {
    const unhealthy = (await examine(at, site, node)).components.find(({ state }) => state !== 'up');
    if (!unhealthy) return GO;
    return {
      verdict: 'wait',
      name: 'ComponentHealth',
      reason: `${unhealthy.name} is not up: ${unhealthy.detail ?? unhealthy.state}.`,
      remedy: '`slipway status` names the cause. Repair the host, then retry: it is not rebooted again.',
      evidence: unhealthy.log,
    };
  });
}

/**
 * A Node says Ready for most of a minute after its kubelet has gone. So it must report the new `boot`, or, where there
 * was no reboot, renew its lease during this wait. Neither depends on any clock.
 */
export async function awaitHeartbeat(at: Attempt, site: Site, name: string, boot: string | null): Promise<void> {
  const api = await apiOf(at, site);
  const renewal = () => heartbeatOf(api, name);
  const before = boot === null ? await renewal() : undefined;
  const remedy = 'Read `journalctl -u kubelet` on the host, and check that it reaches the endpoint. Then retry.';
  await until(at, site.settings.timeouts.tlsBootstrap, async () => {
    const renewed = boot === null && ((await renewal()) ?? before) !== before;
    const node = nodeSchema.optional().parse(await api.get(nodeRef(name)));
    if (!node || !(renewed || node.status.nodeInfo.bootID === boot)) {
      return wait('NodeHeartbeat', `Node ${name} has not reported since its maintenance.`, remedy);
    }
    const complaint = node.status.conditions.find(({ type }) => type === 'Ready')?.message ?? 'it has not reported';
    // Until the user's own pod network is installed, no node can be Ready.
    if (isReady(node) || (site.settings.network === 'none' && complaint.includes('NetworkPluginNotReady'))) return GO;
    return wait('NodeReady', `Node ${name} is not Ready: ${complaint}.`, remedy);
  });
}
