// After a restore, the API's view of nodes and pods is as old as the backup, and theirs of the API is too new.
import pLimit from 'p-limit';
import { heartbeatOf } from '../../access/kubernetes/leases.ts';
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import { GO } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { systemPodRef, systemPods } from '../addons/system-pods.ts';
import { adoptedState } from '../adoption/state.ts';
import { assertPodsCanBeCreated } from '../control-plane/pod-creation.ts';
import { kubeletTrust, oweKubeletRestart, reloadKubelet } from '../node/kubelet.ts';
import { listNodes } from '../node/nodes.ts';
import { hasKubelet } from '../node/stage.ts';
import { converge } from '../resources/converge.ts';
import { files } from '../resources/files.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { apiToChange } from '../runtime/clients.ts';

const DELETIONS_AT_ONCE = 16;

async function runsVersion(at: Attempt, site: Site, node: Node): Promise<boolean> {
  if (!(await adoptedState(at))?.kubelet) return hasKubelet(at, site, node);
  const asked = `"$(systemctl show --value -p ExecStart ${KUBELET_UNIT} | sed 's/^{ path=//; s/ ;.*//')" --version`;
  return (await at.change.script(asked, {}, 30_000)).output.match(/\d+\.\d+\.\d+/)?.[0] === site.settings.version;
}

/** False, with nothing done, for a kubelet of another version: changing that takes a drain, which is for `apply`. */
export async function reconnectKubelet(at: Attempt, site: Site, node: Node): Promise<boolean> {
  if (!(await runsVersion(at, site, node))) return false;
  await converge(at, files(at, kubeletTrust(site, node)));
  await oweKubeletRestart(at);
  await reloadKubelet(at, site, node);
  return true;
}

/** Its packet rules stay meanwhile. A new pod that is Ready also proves that its node's kubelet follows the API. */
export async function restartKubeProxy(at: Attempt, site: Site, names: string[]): Promise<void> {
  if (site.settings.kubeadm.proxy.disabled) return;
  const api = await apiToChange(at, site);
  const working = new Set(names);
  const pods = (await systemPods(api, 'kube-proxy')).filter(({ spec }) => working.has(spec.nodeName ?? ''));
  if (pods.length > 0) await assertPodsCanBeCreated(api);
  await pLimit(DELETIONS_AT_ONCE).map(pods, ({ metadata }) => api.delete(systemPodRef(metadata.name)));
  if (pods.length > 0) at.did('restarted kube-proxy');
}

/**
 * Takes CoreDNS off nodes that are gone, which Kubernetes would do only after minutes. A node other than the working
 * ones in `names` may be Ready only in the backup, so it is watched until it renews its lease or is marked as down.
 */
export async function rescueDns(at: Attempt, site: Site, names: string[]): Promise<void> {
  if (site.settings.kubeadm.dns.disabled || site.settings.network === 'none') return;
  const api = await apiToChange(at, site);
  const firstHeartbeats = new Map<string, string | undefined>();
  await until(at, site.settings.timeouts.controlPlaneComponentHealthCheck, async () => {
    const [pods, nodes] = await Promise.all([systemPods(api, 'kube-dns'), listNodes(at, site)]);
    for (const { metadata, spec } of pods) {
      const name = spec.nodeName;
      if (!name || names.includes(name)) continue;
      if (nodes.some((node) => node.name === name && node.ready)) {
        const heartbeat = await heartbeatOf(api, name);
        if (!firstHeartbeats.has(name)) firstHeartbeats.set(name, heartbeat);
        if (heartbeat === undefined || heartbeat !== firstHeartbeats.get(name)) continue;
      } else {
        await api.delete(systemPodRef(metadata.name));
        at.did(`moved CoreDNS off ${name}`);
      }
      const remedy = 'Check that the controller manager runs.';
      return wait('CoreDNS', `CoreDNS has a pod on ${name}, which has not been heard from.`, remedy);
    }
    return GO;
  });
}
