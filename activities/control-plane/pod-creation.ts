// Whether the API would take a new pod. A dead admission webhook stops that, while all that runs looks well.
import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { Failure, messageOf, type Problem } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { COREDNS, KUBE_PROXY } from '../addons/system-pods.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';

const fields = z.record(z.string(), z.json());
const ownerSchema = z.object({ spec: z.object({ template: z.object({ metadata: fields, spec: fields }) }) });
const ANY_POD = { metadata: {}, spec: { containers: [{ name: 'pause', image: 'pause' }] } };

/** Dry runs of the pods that Slipway replaces, so that a webhook's selectors count as they will then. */
export async function whyNoPods(api: Kubernetes): Promise<string | undefined> {
  const owners = await Promise.all([KUBE_PROXY, COREDNS].map((ref) => api.get(ref)));
  const templates = owners.flatMap((owner) => ownerSchema.safeParse(owner).data?.spec.template ?? []);
  for (const { metadata, spec } of templates.length > 0 ? templates : [ANY_POD]) {
    const named = { ...metadata, name: 'slipway-trial', namespace: 'kube-system' };
    const pod: ApiObject = { apiVersion: 'v1', kind: 'Pod', metadata: named, spec };
    const refusal = await api.applyAs('slipway', pod, { dryRun: true }).then(() => undefined, messageOf);
    // A pod that is replaced gives its share of a quota back.
    if (refusal !== undefined && !refusal.includes('exceeded quota')) return refusal;
  }
  return undefined;
}

async function problemsOf(api: Kubernetes): Promise<Problem[]> {
  // One webhook call may fail by chance.
  const refusal = (await whyNoPods(api)) && (await whyNoPods(api));
  if (!refusal) return [];
  const reason = `No pod can be created, so none that is evicted or replaced would come back. ${refusal}`;
  const remedy =
    'Mend or delete the admission webhook or policy that this names (`kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations`).';
  return [{ name: 'PodCreation', reason, remedy }];
}

export async function assertPodsCanBeCreated(api: Kubernetes): Promise<void> {
  const problems = await problemsOf(api);
  if (problems.length > 0) throw new Failure('refused', ...problems);
}

export async function podCreationProblems(at: Attempt, site: Site): Promise<Problem[]> {
  return problemsOf(await apiOf(at, site));
}
