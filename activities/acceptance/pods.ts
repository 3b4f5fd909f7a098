// The pods of a check: starting them, and clearing them away.
import { z } from 'zod';
import type { Kubernetes } from '../../access/host.ts';
import { GO, messageOf, refusal } from '../../cluster/problem.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { CHECK_LABEL, CHECK_SECONDS, checkPod } from './objects.ts';

const START_SECONDS = 120;
const END_SECONDS = 30;
const NAMESPACES = { apiVersion: 'v1', kind: 'Namespace' };

const why = z.object({ reason: z.string().default(''), message: z.string().default('') });
const podSchema = z.object({
  status: why.extend({
    phase: z.string(),
    podIPs: z.array(z.object({ ip: z.string() })).default([]),
    containerStatuses: z.array(z.object({ state: z.record(z.string(), why) })).default([]),
  }),
});
const warningSchema = z.object({ message: z.string() });

/** Resolves to the pod's addresses. */
export async function startPod(
  at: Attempt,
  api: Kubernetes,
  namespace: string,
  node: string,
  image: string,
): Promise<string[]> {
  const ref = { apiVersion: 'v1', kind: 'Pod', namespace, name: node };
  await api.apply(checkPod(namespace, node, image)).catch((error: unknown) => {
    throw refusal('CheckPod', messageOf(error), 'Mend the admission webhook or policy that this names.');
  });
  let addresses: string[] = [];
  const warnings = async () =>
    (
      await api.list(
        { apiVersion: 'v1', kind: 'Event', namespace },
        { fields: `type=Warning,involvedObject.name=${node}` },
      )
    ).map((event) => warningSchema.parse(event).message);
  async function started() {
    const { status } = podSchema.parse(await api.get(ref));
    addresses = status.podIPs.map(({ ip }) => ip);
    if (status.phase === 'Running' && addresses.length > 0) return GO;
    const cause = Object.values(status.containerStatuses[0]?.state ?? {})[0] ?? status;
    const noImage = /Image/.test(cause.reason);
    const reason =
      `The pod on ${node} does not run. ${[cause.reason, cause.message].filter(Boolean).join(': ')}`.trim();
    const remedy = noImage
      ? 'Set check.image to a BusyBox image that the nodes have or can pull.'
      : `See \`slipway describe node ${node}\`, and check that check.image is a BusyBox image.`;
    const hopeless = noImage || status.phase === 'Failed' || status.phase === 'Succeeded';
    return hopeless
      ? { verdict: 'refuse' as const, name: 'CheckPod', reason, remedy }
      : wait('CheckPod', reason, remedy);
  }
  await until(at, START_SECONDS, started, warnings);
  return addresses;
}

/** A broken aggregated API keeps a namespace from going, so its pods are deleted first, and only they are waited for. */
export async function clearAway(at: Attempt, api: Kubernetes, namespace: string): Promise<void> {
  const kind = { apiVersion: 'v1', kind: 'Pod', namespace };
  for (const { metadata } of await api.list(kind)) await api.delete({ ...kind, name: metadata.name });
  await api.delete({ ...NAMESPACES, name: namespace });
  const remedy = 'They go once their kubelets answer.';
  await until(at, END_SECONDS, async () =>
    (await api.list(kind)).length === 0 ? GO : wait('CheckCleanUp', `Pods in ${namespace} have not ended.`, remedy),
  );
}

/** Those of checks that were killed. A younger one may be in use. */
export async function deleteLeftovers(api: Kubernetes): Promise<void> {
  for (const { metadata } of await api.list(NAMESPACES, { labels: CHECK_LABEL })) {
    const age = Date.now() - Date.parse(z.string().parse(metadata.creationTimestamp));
    const own = /^slipway-check-[\da-f]{8}$/.test(metadata.name);
    if (own && age > CHECK_SECONDS * 1000) await api.delete({ ...NAMESPACES, name: metadata.name });
  }
}
