// CoreDNS, kube-proxy and the addons' workloads, as `status` and a parked step see them.
import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { isReady, podSchema, refOf } from '../../access/kubernetes/objects.ts';
import { titleOf } from '../../cluster/addons.ts';
import type { Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { PodTrouble, Workload } from '../../inspect/diagnosis/examination.ts';
import { explained } from '../../inspect/diagnosis/workloads.ts';
import { COREDNS, KUBE_PROXY } from '../addons/system-pods.ts';
import { isOfOwnRelease, readInventory } from '../custom-addons/inventory.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';
import { troubleOf, whyNoPod } from './pods.ts';

/** Of one workload. Each costs a few requests. */
const PODS_EXAMINED = 5;
const FATAL_RESTARTS = 2;
const KINDS = ['Deployment', 'DaemonSet', 'StatefulSet'];

const count = z.number().optional();
const workloadSchema = z.object({
  spec: z.object({
    replicas: count,
    selector: z.object({ matchLabels: z.record(z.string(), z.string()).optional() }).optional(),
  }),
  status: z.object({ desiredNumberScheduled: count }).prefault({}),
});

async function podsOf(api: Kubernetes, workload: ApiObject) {
  const labels = Object.entries(workloadSchema.parse(workload).spec.selector?.matchLabels ?? {}).map((pair) =>
    pair.join('='),
  );
  const kind = { apiVersion: 'v1', kind: 'Pod', namespace: workload.metadata.namespace };
  const pods = labels.length > 0 ? await api.list(kind, { labels: labels.join() }) : [];
  return pods
    .map((object) => ({ object, view: podSchema.parse(object) }))
    .filter(({ view }) => view.metadata.deletionTimestamp === undefined && !/Succeeded|Failed/.test(view.status.phase));
}

async function examineWorkload(api: Kubernetes, object: ApiObject): Promise<Omit<Workload, 'name' | 'title'>> {
  const { spec, status } = workloadSchema.parse(object);
  const pods = await podsOf(api, object);
  const unready = pods.filter(({ view }) => !isReady(view));
  const wanted = spec.replicas ?? status.desiredNumberScheduled ?? 0;
  const troubles = unready.map(async ({ object: pod, view }, index): Promise<PodTrouble> =>
    index < PODS_EXAMINED
      ? troubleOf(api, pod)
      : { pod: view.metadata.name, node: view.spec.nodeName, state: 'is not Ready', restarts: 0 },
  );
  return {
    wanted,
    ready: pods.length - unready.length,
    nodes: pods.flatMap(({ view }) => view.spec.nodeName ?? []),
    troubles: await Promise.all(troubles),
    unmade: pods.length < wanted ? await whyNoPod(api, object) : undefined,
  };
}

/** An addon's log may hold anything, so it counts as output. */
export async function examineAddon(api: Kubernetes, object: ApiObject): Promise<Workload> {
  const seen = await examineWorkload(api, object);
  const troubles = seen.troubles.map(({ log, ...each }) => (log ? { ...each, cause: undefined, output: log } : each));
  return { name: 'Addon', title: titleOf(refOf(object)), ...seen, troubles };
}

async function addonWorkloads(api: Kubernetes): Promise<ApiObject[]> {
  const inventory = await readInventory(api);
  const listed = inventory.objects.filter(({ apiVersion, kind }) => apiVersion === 'apps/v1' && KINDS.includes(kind));
  const labels = 'app.kubernetes.io/managed-by=Helm';
  const [applied, charted] = await Promise.all([
    Promise.all(listed.map(({ apiVersion, kind, namespace, name }) => api.get({ apiVersion, kind, namespace, name }))),
    Promise.all(
      (inventory.releases.length > 0 ? KINDS : []).map((kind) => api.list({ apiVersion: 'apps/v1', kind }, { labels })),
    ),
  ]);
  return [
    ...applied.filter((each) => each !== undefined),
    ...charted.flat().filter((each) => isOfOwnRelease(inventory, each)),
  ];
}

export async function examineWorkloads(at: Attempt, site: Site): Promise<Workload[]> {
  const api = await apiOf(at, site);
  const { dns, proxy } = site.settings.kubeadm;
  const system = async (name: Workload['name'], title: string, ref: typeof COREDNS): Promise<Workload> => {
    const object = await api.get(ref);
    return {
      name,
      title,
      ...(object ? await examineWorkload(api, object) : { absent: true, wanted: 0, ready: 0, nodes: [], troubles: [] }),
    };
  };
  const addons = (await addonWorkloads(api)).map((object) => examineAddon(api, object));
  return Promise.all([
    ...(proxy.disabled ? [] : [system('KubeProxy', 'kube-proxy', KUBE_PROXY)]),
    ...(dns.disabled ? [] : [system('CoreDNS', 'CoreDNS', COREDNS)]),
    ...addons,
  ]);
}

/** Adds the cause to a gate's wait for a workload, and ends the wait once a pod has kept exiting during it. */
export function explaining(
  { pollMs }: Attempt,
  api: Kubernetes,
  ref: typeof COREDNS,
  gate: () => Promise<Verdict>,
  nodes?: string[],
) {
  const first = new Map<string, number>();
  let last: { at: number; seen?: Omit<Workload, 'name' | 'title'> } = { at: Date.now() };
  return async (): Promise<Verdict> => {
    const verdict = await gate();
    if (verdict.verdict !== 'wait') return verdict;
    if (Date.now() - last.at >= 10 * pollMs) {
      const object = await api.get(ref);
      last = { seen: object && (await examineWorkload(api, object)), at: Date.now() };
    }
    const troubles =
      last.seen?.troubles.filter(({ node }) => !nodes || node === undefined || nodes.includes(node)) ?? [];
    for (const { pod, restarts } of troubles) if (!first.has(pod)) first.set(pod, restarts);
    const looping = troubles.find(
      ({ pod, state, restarts }) =>
        state === 'keeps exiting' && restarts >= FATAL_RESTARTS && restarts > (first.get(pod) ?? 0),
    );
    return { ...explained(verdict, looping ?? troubles[0], last.seen?.unmade), verdict: looping ? 'refuse' : 'wait' };
  };
}
