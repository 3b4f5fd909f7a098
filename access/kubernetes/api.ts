// The Kubernetes API as raw JSON.
import { z } from 'zod';
import type { Json, JsonObject } from '../../cluster/json.ts';
import { Failure } from '../../cluster/problem.ts';
import type { ApiObject, Credentials, Kubernetes, ObjectRef } from '../host.ts';
import type { Dial } from '../transport.ts';
import { apiServerOver, type Reply, wordsOf } from './api-server.ts';
import { forward } from './forward.ts';
import { refOf } from './objects.ts';
import { execOver } from './pod-exec.ts';

type Kind = Omit<ObjectRef, 'name'>;

const PAGE_SIZE = '500';

/** Only ever given what JSON.parse made, so there is no need to walk it. */
const json = z.custom<Json>();
const itemSchema = z
  .object({ metadata: z.object({ name: z.string(), namespace: z.string().optional() }).catchall(json) })
  .catchall(json);
const pageSchema = z.object({
  metadata: z.object({ continue: z.string().optional() }),
  items: z.array(itemSchema).nullable(),
});
const discoverySchema = z.object({
  resources: z.array(
    z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean(), verbs: z.array(z.string()).nullish() }),
  ),
});
const groupsSchema = z.object({
  groups: z.array(z.object({ name: z.string(), versions: z.array(z.object({ groupVersion: z.string() })) })),
});
type Resource = z.infer<typeof discoverySchema>['resources'][number];

/** Where one object lives. */
interface Place {
  path: string;
  plural: string;
  name: string;
  namespace?: string;
}

export function kubernetesOver(
  dial: Dial,
  address: string,
  port: number,
  credentials: Credentials,
  timeoutMs = 20_000,
): Kubernetes & { close(): void } {
  const server = apiServerOver(dial, address, port, credentials, timeoutMs);
  const discovered = new Map<string, Resource[]>();
  const discovering = new Map<string, Promise<Resource[]>>();

  async function discover(apiVersion: string): Promise<Resource[]> {
    const reply = await server.send({ method: 'GET', path: groupPath(apiVersion) });
    const resources = reply.code === 404 ? [] : server.json(reply, discoverySchema).resources;
    discovered.set(apiVersion, resources);
    return resources;
  }

  function rediscover(apiVersion: string): Promise<Resource[]> {
    const pending = discovering.get(apiVersion) ?? discover(apiVersion).finally(() => discovering.delete(apiVersion));
    discovering.set(apiVersion, pending);
    return pending;
  }

  /** A kind that is not known is asked for again, since its definition may be new. */
  async function resourceOf({ apiVersion, kind }: Kind): Promise<Resource> {
    const found = discovered.get(apiVersion)?.find(serves(kind)) ?? (await rediscover(apiVersion)).find(serves(kind));
    if (found) return found;
    throw new Failure('transient', {
      name: 'KubernetesAPI',
      reason: `The API server at ${address} serves no kind ${kind} in ${apiVersion}.`,
      remedy: 'Check the apiVersion and kind, and that their CustomResourceDefinition is installed.',
    });
  }

  async function locate(ref: ObjectRef): Promise<Place> {
    const resource = await resourceOf(ref);
    const namespace = resource.namespaced ? ref.namespace || 'default' : undefined;
    const path = `${collectionPath(ref.apiVersion, resource, namespace)}/${segment(ref.name)}`;
    return { path, plural: resource.name, name: ref.name, namespace };
  }

  async function patch(ref: ObjectRef, body: JsonObject, suffix = ''): Promise<void> {
    const path = (await locate(ref)).path + suffix;
    server.text(await server.send({ method: 'PATCH', path, contentType: 'application/merge-patch+json', body }));
  }

  async function apply(fieldManager: string, body: ApiObject, dryRun = false): Promise<Reply> {
    const { path } = await locate(refOf(body));
    const query = { fieldManager, force: 'true', dryRun: dryRun ? 'All' : undefined };
    return server.send({ method: 'PATCH', path, query, contentType: 'application/apply-patch+yaml', body });
  }

  async function get(ref: ObjectRef): Promise<ApiObject | undefined> {
    const place = await locate(ref);
    const reply = await server.send({ method: 'GET', path: place.path });
    if (isAbsent(reply, place)) return undefined;
    return { ...server.json(reply, itemSchema), apiVersion: ref.apiVersion, kind: ref.kind };
  }

  return {
    get,

    async list({ apiVersion, kind, namespace }, { labels, fields } = {}) {
      const path = collectionPath(apiVersion, await resourceOf({ apiVersion, kind }), namespace);
      const objects: ApiObject[] = [];
      let next: string | undefined;
      do {
        const query = { labelSelector: labels, fieldSelector: fields, limit: PAGE_SIZE, continue: next };
        const page = server.json(await server.send({ method: 'GET', path, query }), pageSchema);
        for (const item of page.items ?? []) objects.push({ ...item, apiVersion, kind });
        next = page.metadata.continue;
      } while (next);
      return objects;
    },

    async apply(object) {
      server.text(await apply('slipway', object));
    },

    async applyAs(manager, object, options) {
      const stored = server.json(await apply(manager, object, options?.dryRun), itemSchema);
      return { ...stored, apiVersion: object.apiVersion, kind: object.kind };
    },

    patch: (ref, body) => patch(ref, body),
    patchPart: (ref, part, body) => patch(ref, body, `/${segment(part)}`),

    async scopeOf({ apiVersion, kind }) {
      const resource = (await rediscover(apiVersion)).find(serves(kind));
      return resource && (resource.namespaced ? 'namespace' : 'cluster');
    },

    async kinds(only) {
      const { groups } = server.json(await server.send({ method: 'GET', path: '/apis' }), groupsSchema);
      const all = [{ name: '', versions: [{ groupVersion: 'v1' }] }, ...groups];
      const found = new Map<string, { apiVersion: string; kind: string; namespaced: boolean }>();
      for (const group of all.filter(({ name }) => name === (only ?? name))) {
        for (const { groupVersion: apiVersion } of group.versions.toReversed()) {
          for (const { kind, namespaced, verbs } of await rediscover(apiVersion)) {
            if (verbs?.includes('list') && verbs.includes('delete'))
              found.set(`${kind}.${group.name}`, { apiVersion, kind, namespaced });
          }
        }
      }
      return [...found.values()];
    },

    forward: () => forward(dial),
    exec: execOver(dial, address, credentials),

    async delete(ref) {
      const place = await locate(ref);
      // Left to their defaults, Jobs and ReplicationControllers would leave their pods behind.
      const body = { apiVersion: 'v1', kind: 'DeleteOptions', propagationPolicy: 'Background' };
      const reply = await server.send({ method: 'DELETE', path: place.path, body });
      if (!isAbsent(reply, place)) server.text(reply);
    },

    async evict({ namespace, name, uid }) {
      const ref = { apiVersion: 'v1', kind: 'Pod', namespace, name };
      // A successor may have the name, as in a StatefulSet. The precondition spares it too, but takes 10 s to say so.
      if ((await get(ref))?.metadata.uid !== uid) return { evicted: true };
      const place = await locate(ref);
      const deleteOptions = { preconditions: { uid } };
      const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name }, deleteOptions };
      const reply = await server.send({ method: 'POST', path: `${place.path}/eviction`, body });
      if (reply.ok || isAbsent(reply, place)) return { evicted: true };
      if (!isDeclined(reply)) server.text(reply);
      return { evicted: false, reason: wordsOf(reply) };
    },

    async review(type, spec) {
      const path = collectionPath(type.apiVersion, await resourceOf(type), undefined);
      const reply = await server.send({ method: 'POST', path, body: { ...type, spec } });
      return server.json(reply, z.object({ status: json })).status;
    },

    text: async (path) => server.text(await server.send({ method: 'GET', path })),

    close: () => server.close(),
  };
}

const serves = (kind: string) => (resource: Resource) => resource.kind === kind && !resource.name.includes('/');

/** A proxy, or a server that lacks the resource, also says 404. Only the API's own word on this object counts. */
function isAbsent({ code, status }: Reply, place: Place): boolean {
  if (code !== 404 || status?.reason !== 'NotFound') return false;
  const { kind, name } = status.details;
  if (kind === place.plural && name === place.name) return true;
  return kind === 'namespaces' && name !== undefined && name === place.namespace;
}

/** 429: a budget. 403: a webhook, or a namespace that is being deleted. 409: another pod has the name. */
function isDeclined({ code, status }: Reply): boolean {
  if (!status) return false;
  return [403, 409, 429].includes(code) || status.message.includes('more than one PodDisruptionBudget');
}

function groupPath(apiVersion: string): string {
  return `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion.split('/').map(segment).join('/')}`;
}

function collectionPath(apiVersion: string, resource: Resource, namespace: string | undefined): string {
  const scope = resource.namespaced && namespace ? `/namespaces/${segment(namespace)}` : '';
  return `${groupPath(apiVersion)}${scope}/${resource.name}`;
}

/** Each of the names refused here would address something else: deleting "" deletes the whole collection. */
function segment(name: string): string {
  if (['', '.', '..'].includes(name) || name.includes('/')) {
    throw new Failure('refused', {
      name: 'KubernetesAPI',
      reason: `${JSON.stringify(name)} cannot be a name in the Kubernetes API.`,
      remedy: 'Correct the name, namespace or apiVersion of the object.',
    });
  }
  return encodeURIComponent(name).replaceAll('%3A', ':');
}
