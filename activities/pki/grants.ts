// The role bindings of personal kubeconfigs. They are no part of any operation, so these need no claim on the cluster.
import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import { type Grant, groupOf } from '../../cluster/grants.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { harmless } from '../../inspect/describe/description.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';

const apiGroup = 'rbac.authorization.k8s.io';
const apiVersion = `${apiGroup}/v1`;
const LABEL = 'slipway.io/kubeconfig';
const [USER, EXPIRES, CA] = ['slipway.io/user', 'slipway.io/expires', 'slipway.io/ca'] as const;

const strings = z.record(z.string(), z.string()).default({});
const bindingSchema = z.object({
  metadata: z.object({ labels: strings, annotations: strings }),
  roleRef: z.object({ name: z.string() }),
  subjects: z.array(z.object({ kind: z.string(), name: z.string() })).nullish(),
});

async function bindings(api: Kubernetes, labels?: string): Promise<ApiObject[]> {
  const lists = ['ClusterRoleBinding', 'RoleBinding'].map((kind) => api.list({ apiVersion, kind }, { labels }));
  return (await Promise.all(lists)).flat();
}

function grantOf(binding: ApiObject): Grant {
  const { metadata, roleRef } = bindingSchema.parse(binding);
  const { labels, annotations } = metadata;
  return {
    id: labels[LABEL] ?? '',
    user: harmless(annotations[USER] ?? ''),
    role: harmless(roleRef.name),
    namespace: binding.metadata.namespace,
    // One whose expiry was edited away must not look as if it had passed.
    expiresAt: Date.parse(annotations[EXPIRES] ?? '') || Date.parse('9999'),
    ca: annotations[CA],
  };
}

export async function listGrants(at: Attempt, site: Site): Promise<Grant[]> {
  return (await bindings(await apiOf(at, site), LABEL)).map(grantOf);
}

/** Also clears away the bindings whose certificates have expired. */
export async function deleteGrants(at: Attempt, site: Site, ids: string[]): Promise<void> {
  const api = await apiOf(at, site);
  for (const binding of await bindings(api, LABEL)) {
    const { id, expiresAt } = grantOf(binding);
    if (!ids.includes(id) && expiresAt > Date.now()) continue;
    await api.delete(refOf(binding));
    at.did(`deleted the binding of kubeconfig ${id}`);
  }
}

/** `dryRun` only refuses a role or a namespace that does not exist. */
export async function createGrant(at: Attempt, site: Site, grant: Grant, dryRun = false): Promise<void> {
  const { id, user, role, namespace, expiresAt, ca } = grant;
  const api = await apiOf(at, site);
  if (!(await api.get({ apiVersion, kind: 'ClusterRole', name: role }))) {
    const remedy = 'Give view, edit, admin, cluster-admin, or another from `kubectl get clusterroles`.';
    throw refusal('Kubeconfig', `The cluster has no ClusterRole ${JSON.stringify(role)}.`, remedy);
  }
  if (namespace !== undefined && !(await api.get({ apiVersion: 'v1', kind: 'Namespace', name: namespace })))
    throw refusal('Kubeconfig', `The cluster has no namespace ${JSON.stringify(namespace)}.`, 'Create it first.');
  if (dryRun) return;
  const annotations = { [USER]: user, [EXPIRES]: new Date(expiresAt).toISOString(), [CA]: ca };
  await api.apply({
    apiVersion,
    kind: namespace === undefined ? 'ClusterRoleBinding' : 'RoleBinding',
    metadata: { name: groupOf(id), namespace, labels: { [LABEL]: id }, annotations },
    roleRef: { apiGroup, kind: 'ClusterRole', name: role },
    subjects: [{ apiGroup, kind: 'Group', name: groupOf(id) }],
  });
  await deleteGrants(at, site, []);
}

/** Those that name the user, and so give rights to any certificate with that name. */
export async function bindingsOfUser(at: Attempt, site: Site, user: string): Promise<string[]> {
  return (await bindings(await apiOf(at, site)))
    .filter((each) => bindingSchema.parse(each).subjects?.some(({ kind, name }) => kind === 'User' && name === user))
    .map(({ kind, metadata: { namespace, name } }) => harmless(`${kind} ${namespace ? `${namespace}/` : ''}${name}`));
}
