// Deleting a Namespace or a CRD deletes all that is in it, whoever made that.
import { z } from 'zod';
import type { ApiObject, Kubernetes, ObjectRef } from '../../access/host.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import { titleOf } from '../../cluster/addons.ts';
import { mapIn } from '../../cluster/json.ts';
import { definitionSchema, find, isDefinition, isNamespace } from './objects.ts';
import { releaseTitle } from './releases.ts';

/** What Kubernetes and controllers put into a namespace unasked. */
const INCIDENTAL =
  /^((Event|Event\.events\.k8s\.io|Endpoints|Lease\.coordination\.k8s\.io) .*|ServiceAccount .*\/default|ConfigMap .*\/kube-root-ca\.crt)$/;

const ownersSchema = z
  .array(z.object({ apiVersion: z.string(), kind: z.string(), name: z.string(), uid: z.string() }))
  .default([]);

async function contentsOf(api: Kubernetes, container: ApiObject): Promise<ApiObject[]> {
  if (isNamespace(container)) {
    const kinds = (await api.kinds()).filter(({ namespaced }) => namespaced);
    const namespace = container.metadata.name;
    return (await Promise.all(kinds.map((kind) => api.list({ ...kind, namespace })))).flat();
  }
  if (!isDefinition(container)) return [];
  const { group, names } = definitionSchema.parse(container.spec);
  const kind = (await api.kinds(group)).find((each) => each.kind === names.kind);
  return kind ? api.list(kind) : [];
}

/** The titles of what would go with it, and is neither `doomed` nor made by something that is. */
export async function occupantsOf(api: Kubernetes, container: ApiObject, doomed: Set<string>): Promise<string[]> {
  const contents = await contentsOf(api, container);
  const inside = new Set(contents.map(({ metadata }) => metadata.uid));
  const goesAnyway = (object: ApiObject) => {
    const { namespace, labels, ownerReferences, deletionTimestamp } = object.metadata;
    const { owner, name } = mapIn(labels);
    const title = titleOf(refOf(object));
    if (doomed.has(title) || INCIDENTAL.test(title) || deletionTimestamp) return true;
    if (owner === 'helm' && typeof name === 'string' && namespace) return doomed.has(releaseTitle({ name, namespace }));
    return ownersSchema
      .parse(ownerReferences)
      .some((ref) => inside.has(ref.uid) || doomed.has(titleOf(ref)) || doomed.has(titleOf({ ...ref, namespace })));
  };
  return contents.flatMap((object) => (goesAnyway(object) ? [] : [titleOf(refOf(object))])).sort();
}

/** Those that exist, parted by whether they may go: the plan must have said so, and nothing else may go with them. */
export async function deletable(
  api: Kubernetes,
  refs: ObjectRef[],
  doomed: Set<string>,
): Promise<{ going: ApiObject[]; staying: ApiObject[] }> {
  const [going, staying]: [ApiObject[], ApiObject[]] = [[], []];
  for (const live of await Promise.all(refs.map((ref) => find(api, ref)))) {
    if (!live) continue;
    const free = doomed.has(titleOf(refOf(live))) && (await occupantsOf(api, live, doomed)).length === 0;
    (free ? going : staying).push(live);
  }
  return { going, staying };
}
