// Whether a kubelet is up: on its host, and in the eyes of the cluster.
import type { Kubernetes } from '../../access/host.ts';
import { heartbeatOf } from '../../access/kubernetes/leases.ts';
import { isReady, nodeRef, nodeSchema } from '../../access/kubernetes/objects.ts';
import { splitHostPort } from '../../cluster/net.ts';
import { KUBELET_CLIENT_CERTIFICATE, KUBELET_UNIT } from '../../cluster/paths.ts';
import { GO, messageOf, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { kubeletHealthUrl } from '../../render/kubelet.ts';
import { kubeletEntryOf } from '../../render/pki/kubeconfigs.ts';
import { systemPods } from '../addons/system-pods.ts';
import { logOf, READ_THE_LOG } from '../resources/instance.ts';
import { type Attempt, complaintOf, readFile, untilUp } from '../runtime/attempt.ts';

/** systemd has started it again this often, so it will not come up by waiting. */
const FATAL_RESTARTS = 2;

export function kubeletLog(at: Attempt, node: Node): Promise<string[]> {
  return logOf(at, node, undefined);
}

/** Waits for `complaint` to give none, and gives up early on a kubelet that keeps exiting. */
export async function awaitKubelet(
  at: Attempt,
  site: Site,
  node: Node,
  complaint = () => complaintOf(at, kubeletHealthUrl(site.settings, node)),
): Promise<void> {
  let first: number | undefined;
  async function healthy(): Promise<Verdict> {
    const said = await complaint();
    const { active, restarts } = await at.host.service(KUBELET_UNIT);
    if (active && said === undefined) return GO;
    first ??= restarts;
    const fatal = restarts - first >= FATAL_RESTARTS;
    const reason = `The kubelet is not up: ${fatal ? 'it keeps exiting' : (said ?? 'its unit is not active')}.`;
    return { verdict: fatal ? 'refuse' : 'wait', name: 'KubeletHealth', reason, remedy: READ_THE_LOG };
  }
  await untilUp(at, site.settings.timeouts.kubeletHealthCheck, healthy, () => kubeletLog(at, node));
}

/** The API as this host's kubelet reaches it, with the kubelet's own rights. */
export async function kubeletsApi(at: Attempt, site: Site, node: Node): Promise<Kubernetes> {
  const pem = (await readFile(at, KUBELET_CLIENT_CERTIFICATE)) ?? '';
  const server = splitHostPort(kubeletEntryOf(site.settings, node, site.endpoint).server.replace('https://', ''));
  return at.host.kubernetes(server.host, server.port ?? 443, { ca: site.ca ?? '', cert: pem, key: pem });
}

/** What is wrong with a node, by kind. A new kubelet must add no kind to those that its predecessor had. */
export async function troublesOf(api: Kubernetes, name: string): Promise<Map<string, string>> {
  const [object, proxies] = await Promise.all([api.get(nodeRef(name)), systemPods(api, 'kube-proxy', name)]);
  const conditions = nodeSchema.optional().parse(object)?.status.conditions ?? [];
  const troubles = new Map<string, string>();
  const ready = conditions.find(({ type }) => type === 'Ready');
  if (ready?.status !== 'True')
    troubles.set('Ready', `its Node is not Ready: ${ready?.message ?? 'it has not reported'}`);
  for (const { type, status } of conditions)
    if (type.endsWith('Pressure') && status === 'True') troubles.set(type, `its Node reports ${type}`);
  if (!proxies.some(isReady)) troubles.set('kube-proxy', 'kube-proxy has not come back on it');
  return troubles;
}

/**
 * To be called once the former kubelet has ended. A Node says Ready for most of a minute after that, so only a lease
 * that is renewed from now on counts. Where the node's `former` troubles are not known, that is all that is asked.
 */
export async function reporting(api: Kubernetes, name: string, former: Map<string, string> | undefined) {
  const heartbeat = async () => (await heartbeatOf(api, name)) ?? '';
  let first = await heartbeat().catch(() => undefined);
  return async (): Promise<string | undefined> => {
    try {
      const now = await heartbeat();
      if (now === (first ??= now)) return 'it has not renewed its lease';
      return former && [...(await troublesOf(api, name))].find(([kind]) => !former.has(kind))?.[1];
    } catch (error) {
      return `it cannot use the API: ${messageOf(error).replace(/\.$/, '')}`;
    }
  };
}
