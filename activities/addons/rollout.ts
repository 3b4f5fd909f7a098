// Changing kube-proxy and CoreDNS. Where they run already, the new pods are proved, or else the former are put back.
import { z } from 'zod';
import type { Kubernetes } from '../../access/host.ts';
import { isReady, type PodView } from '../../access/kubernetes/objects.ts';
import { Failure, GO, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { imagesOf } from '../../cluster/versions.ts';
import { explained } from '../../inspect/diagnosis/workloads.ts';
import { assertPodsCanBeCreated } from '../control-plane/pod-creation.ts';
import { troubleOf } from '../diagnosis/pods.ts';
import { explaining } from '../diagnosis/workloads.ts';
import { listNodes } from '../node/nodes.ts';
import { converge, type Resource } from '../resources/converge.ts';
import { type Attempt, soak, until, wait } from '../runtime/attempt.ts';
import { apiOf, apiToChange } from '../runtime/clients.ts';
import { CONFIG_DIGEST, corednsResource, kubeProxyConfigDigest, kubeProxyResource } from './resources.ts';
import { COREDNS, KUBE_PROXY, readyDnsPods, systemPodRef, systemPods } from './system-pods.ts';

const SOAK_POLLS = 16;
const FATAL_RESTARTS = 2;
const REMEDY = 'Read the lines for the cause. Correct the file and apply it again, or mend the cluster and retry.';

const restartsOf = ({ status }: PodView) => Math.max(0, ...status.containerStatuses.map((each) => each.restartCount));
const restartsPods = async (resource: Resource) => (await resource.check(new Set())).some(({ restarts }) => restarts);

async function orPutBack(at: Attempt, name: string, former: Resource, change: () => Promise<void>): Promise<void> {
  await at.uninterrupted(`the trial of the new ${name}`, () =>
    change().catch(async (failure: unknown) => {
      const [problem] = failure instanceof Failure ? failure.problems : [];
      if (problem?.name !== name) throw failure;
      await converge(at, former);
      throw new Failure('refused', { ...problem, reason: `${problem.reason} Its former settings were put back.` });
    }),
  );
}

const strategySchema = z.object({ spec: z.object({ updateStrategy: z.object({ type: z.literal('OnDelete') }) }) });

/** The node that tries a new kube-proxy first. An interrupted trial goes on where it was. */
async function trialNode(at: Attempt, site: Site, api: Kubernetes): Promise<string | undefined> {
  const [nodes, pods, set] = await Promise.all([
    listNodes(at, site),
    systemPods(api, 'kube-proxy'),
    api.get(KUBE_PROXY),
  ]);
  const ready = nodes.filter((node) => node.ready).map(({ name }) => name);
  const served = (name: string) => pods.some((pod) => pod.spec.nodeName === name && isReady(pod));
  const interrupted = strategySchema.safeParse(set).success ? ready.findLast((name) => !served(name)) : undefined;
  return interrupted ?? ready.findLast(served);
}

/** kube-proxy has no readiness probe, so its DaemonSet would roll one that exits after a second over every node. */
async function tryKubeProxy(at: Attempt, site: Site, api: Kubernetes, node: string): Promise<void> {
  const resumed = strategySchema.safeParse(await api.get(KUBE_PROXY)).success;
  await converge(at, kubeProxyResource(api, site, { onDelete: true }));
  const isNew = ({ metadata, spec }: PodView) =>
    metadata.annotations[CONFIG_DIGEST] === kubeProxyConfigDigest(site) &&
    spec.containers.some(({ image }) => image === imagesOf(site.settings)['kube-proxy']);
  const old = (await systemPods(api, 'kube-proxy', node)).filter((pod) => !resumed || !isNew(pod));
  for (const { metadata } of old) await api.delete(systemPodRef(metadata.name));
  let pod: PodView | undefined;
  async function runs(): Promise<Verdict> {
    const pods = await systemPods(api, 'kube-proxy', node);
    pod = pods.find(({ metadata }) => !old.some((each) => each.metadata.uid === metadata.uid));
    const exiting = pod !== undefined && restartsOf(pod) >= FATAL_RESTARTS;
    if (pod && isReady(pod) && !exiting) return GO;
    const reason = `The new kube-proxy on ${node} ${exiting ? 'keeps exiting' : 'is not Ready'}.`;
    const object = exiting && pod ? await api.get(systemPodRef(pod.metadata.name)) : undefined;
    const problem = explained({ name: 'KubeProxy', reason, remedy: REMEDY }, object && (await troubleOf(api, object)));
    return { verdict: exiting ? 'refuse' : 'wait', ...problem };
  }
  const awaitPod = async () => {
    await until(
      at,
      site.settings.timeouts.controlPlaneComponentHealthCheck,
      explaining(at, api, KUBE_PROXY, runs, [node]),
    );
    return pod && restartsOf(pod);
  };
  for (;;) {
    const restarts = await awaitPod();
    await soak(at, SOAK_POLLS, `kube-proxy on ${node}`);
    if ((await awaitPod()) === restarts) return;
  }
}

/** `former` is what the cluster has run until now, if it has. */
export async function kubeProxy(at: Attempt, site: Site, former?: Site): Promise<void> {
  const api = await apiToChange(at, site);
  const wanted = kubeProxyResource(api, site);
  if (former && (await restartsPods(wanted))) {
    await assertPodsCanBeCreated(api);
    const node = await trialNode(at, site, api);
    if (node) await orPutBack(at, 'KubeProxy', kubeProxyResource(api, former), () => tryKubeProxy(at, site, api, node));
  }
  await converge(at, wanted);
}

const count = z.number().default(0);
const deploymentSchema = z.object({
  metadata: z.object({ generation: count }),
  spec: z.object({ replicas: count }),
  status: z.object({ observedGeneration: count, replicas: count, updatedReplicas: count }).prefault({}),
});

/** Waits until as many CoreDNS pods are Ready as `before`, or as are wanted now, and none is of a former template. */
export async function awaitDns(at: Attempt, site: Site, before: number): Promise<void> {
  const api = await apiOf(at, site);
  async function back(): Promise<Verdict> {
    const deployment = deploymentSchema.optional().parse(await api.get(COREDNS));
    if (!deployment) return GO;
    const { metadata, spec, status } = deployment;
    const rolled = status.observedGeneration >= metadata.generation && status.replicas <= status.updatedReplicas;
    const [ready, wanted] = [(await readyDnsPods(api)).length, Math.min(before, spec.replicas)];
    if (rolled && ready >= wanted) return GO;
    return wait('CoreDNS', `CoreDNS has not come back: ${ready} of ${wanted} pods are Ready.`, REMEDY);
  }
  await until(at, site.settings.timeouts.controlPlaneComponentHealthCheck, explaining(at, api, COREDNS, back));
}

export async function coredns(at: Attempt, site: Site, former?: Site): Promise<void> {
  const api = await apiToChange(at, site);
  const wanted = corednsResource(api, site);
  const ready = former && (await restartsPods(wanted)) ? (await readyDnsPods(api)).length : 0;
  if (!former || ready === 0) return converge(at, wanted);
  await assertPodsCanBeCreated(api);
  const change = () => converge(at, wanted).then(() => awaitDns(at, site, ready));
  await orPutBack(at, 'CoreDNS', corednsResource(api, former), change);
}
