// When an addon's objects are ready, and what to show when they are not.
import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { nodeSchema, refOf } from '../../access/kubernetes/objects.ts';
import { type Addon, groupOf, titleOf } from '../../cluster/addons.ts';
import { GO, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Workload } from '../../inspect/diagnosis/examination.ts';
import { explained } from '../../inspect/diagnosis/workloads.ts';
import { examineAddon } from '../diagnosis/workloads.ts';
import { listNodes } from '../node/nodes.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { deletesItself } from './objects.ts';

const count = z.number().default(0);
const text = z.string().default('');
const conditions = z.array(z.object({ type: text, status: text, reason: text, message: text })).nullish();
const viewSchema = z.object({
  metadata: z.object({ generation: count }),
  spec: z.object({
    replicas: count,
    paused: z.boolean().optional(),
    suspend: z.boolean().optional(),
    updateStrategy: z.object({ type: text, rollingUpdate: z.object({ partition: count }).optional() }).optional(),
  }),
  status: z
    .object({
      ...{ observedGeneration: count, replicas: count, updatedReplicas: count, availableReplicas: count },
      ...{ desiredNumberScheduled: count, updatedNumberScheduled: count, numberAvailable: count },
      conditions,
    })
    .prefault({}),
});
type View = z.infer<typeof viewSchema>;

const holds = ({ status }: View, type: string) =>
  status.conditions?.some((c) => c.type === type && c.status === 'True');
const short = (have: number, want: number, what: string) =>
  have < want ? `has ${have} of ${want} ${what}` : undefined;
const unseen = ({ metadata, status }: View) =>
  status.observedGeneration < metadata.generation ? 'has not been seen by its controller' : undefined;
const rolls = ({ spec }: View) => spec.updateStrategy?.type !== 'OnDelete';

/** What each kind still lacks. `silent` counts the nodes that are down, whose pods no wait would bring up. */
const LACKS: Record<string, (view: View, silent: number) => string | undefined> = {
  'Deployment.apps': (view) => {
    const { spec, status } = view;
    if (spec.paused) return undefined;
    return (
      unseen(view) ??
      short(status.updatedReplicas, Math.max(spec.replicas, status.replicas), 'pods up to date') ??
      short(status.availableReplicas, spec.replicas, 'pods available')
    );
  },
  'StatefulSet.apps': (view) => {
    const { spec, status } = view;
    const rolled = rolls(view) ? spec.replicas - (spec.updateStrategy?.rollingUpdate?.partition ?? 0) : 0;
    return (
      unseen(view) ??
      short(status.updatedReplicas, rolled, 'pods up to date') ??
      short(status.availableReplicas, spec.replicas, 'pods available')
    );
  },
  'DaemonSet.apps': (view, silent) => {
    const wanted = view.status.desiredNumberScheduled - silent;
    return (
      unseen(view) ??
      short(view.status.updatedNumberScheduled, rolls(view) ? wanted : 0, 'pods up to date') ??
      short(view.status.numberAvailable, wanted, 'pods available')
    );
  },
  'Job.batch': (view) => (view.spec.suspend === true || holds(view, 'Complete') ? undefined : 'has not completed'),
  'CustomResourceDefinition.apiextensions.k8s.io': (view) =>
    holds(view, 'Established') ? undefined : 'is not established',
};

const ruleFor = ({ kind, apiVersion }: ApiObject) => LACKS[`${kind}.${groupOf(apiVersion)}`];

async function silentNodes(api: Kubernetes): Promise<number> {
  const nodes = (await api.list({ apiVersion: 'v1', kind: 'Node' })).map((node) => nodeSchema.parse(node));
  return nodes.filter(({ status }) => status.conditions.some((c) => c.type === 'Ready' && c.status === 'Unknown'))
    .length;
}

export async function awaitReady(at: Attempt, api: Kubernetes, addon: Addon, objects: ApiObject[]): Promise<void> {
  const pending = objects.filter(ruleFor);
  // An addon's pod may exit until another is up, so a restart loop is told at once and ends no wait.
  let examined: { at: number; seen?: Workload } = { at: Date.now() };
  let last: View | undefined;
  const conditionLines = () =>
    (last?.status.conditions ?? []).flatMap(({ type, status, reason, message }) =>
      message ? `${type}=${status} ${reason}: ${message}` : [],
    );

  async function gate(): Promise<Verdict> {
    for (let [object] = pending; object; pending.shift(), [object] = pending) {
      const live = await api.get({ namespace: addon.namespace, ...refOf(object) });
      if (!live && deletesItself(object)) continue;
      const what = `${titleOf(refOf(live ?? object))} of addon ${addon.name}`;
      if (!live) return { verdict: 'refuse', name: 'AddonReady', reason: `${what} was deleted.`, remedy: 'Retry.' };
      const view = viewSchema.parse(live);
      last = view;
      if (holds(view, 'Failed')) {
        const remedy = 'Mend the cause, delete the Job, and retry: it is then made again.';
        return { verdict: 'refuse', name: 'AddonReady', reason: `${what} has failed.`, remedy };
      }
      const lack = ruleFor(object)?.(view, object.kind === 'DaemonSet' ? await silentNodes(api) : 0);
      const remedy = "Read its pods' logs and events, then retry. Or give the addon a longer timeout, or wait: false.";
      if (lack === undefined) continue;
      if (Date.now() - examined.at >= 10 * at.pollMs)
        examined = { at: Date.now(), seen: await examineAddon(api, live) };
      const { troubles = [], unmade } = examined.seen ?? {};
      return {
        verdict: 'wait',
        ...explained({ name: 'AddonReady', reason: `${what} ${lack}.`, remedy }, troubles[0], unmade),
      };
    }
    return GO;
  }

  await until(at, addon.timeoutSeconds, gate, () => Promise.resolve(conditionLines()));
}

/** With `network: none`, a node becomes Ready only once an addon has brought the pod network to it. */
export async function awaitPodNetwork(at: Attempt, site: Site, names: string[]): Promise<void> {
  await until(at, site.settings.timeouts.tlsBootstrap, async () => {
    const node = (await listNodes(at, site)).find(({ name, ready }) => !ready && names.includes(name));
    if (!node) return GO;
    return wait(
      'PodNetwork',
      `Node ${node.name} is not Ready, though the addons are installed: ${node.complaint ?? 'it has not reported'}.`,
      "With network: none, list the pod network as the first addon. If it is there, read its pods' logs, then retry.",
    );
  });
}
