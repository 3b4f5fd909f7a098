// Objects of any kind: finding them, and showing how two differ.
import { z } from 'zod';
import type { ApiObject, Kubernetes, ObjectRef } from '../../access/host.ts';
import { groupOf } from '../../cluster/addons.ts';
import { canonical, type JsonObject, mapIn } from '../../cluster/json.ts';
import { diffOfDocuments } from '../resources/converge.ts';

/** On each object that a manifest applied, with the addon's name. */
export const ADDON = 'slipway.io/addon';

export const annotationsOf = ({ metadata }: ApiObject) => mapIn(metadata.annotations);

type Kind = Pick<ObjectRef, 'apiVersion' | 'kind'>;
const isKind = (kind: string, group: string) => (ref: Kind) => ref.kind === kind && groupOf(ref.apiVersion) === group;
export const isDefinition = isKind('CustomResourceDefinition', 'apiextensions.k8s.io');
export const isNamespace = isKind('Namespace', '');
export const isSecret = isKind('Secret', '');
const isJob = isKind('Job', 'batch');
/** Others cannot be made before it, and are deleted with it. */
export const isContainer = (ref: Kind) => isDefinition(ref) || isNamespace(ref);

/** The spec of a CRD. */
export const definitionSchema = z.object({
  group: z.string(),
  names: z.object({ kind: z.string() }),
  versions: z.array(z.object({ name: z.string() })),
});

export const deletesItself = (object: ApiObject) =>
  isJob(object) && typeof mapIn(object.spec).ttlSecondsAfterFinished === 'number';

function without(map: JsonObject, ...keys: string[]): JsonObject {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !keys.includes(key)));
}

/** Without what only the server may set, which an object exported from a cluster still has. */
export function declared(object: ApiObject): ApiObject {
  const { apiVersion, kind, metadata } = object;
  const own = ['uid', 'resourceVersion', 'generation', 'creationTimestamp', 'managedFields', 'selfLink'];
  const kept = { ...without(metadata, ...own), name: metadata.name };
  return { ...without(object, 'status'), apiVersion, kind, metadata: kept };
}

/** In whichever version its kind is served now. */
export async function find(api: Kubernetes, ref: ObjectRef): Promise<ApiObject | undefined> {
  if (await api.scopeOf(ref)) return api.get(ref);
  const other = (await api.kinds(groupOf(ref.apiVersion))).find(({ kind }) => kind === ref.kind);
  return other && api.get({ ...ref, apiVersion: other.apiVersion });
}

/** With a namespace only if its kind has one. Where that cannot be known yet, with the one that it names. */
export async function placed(api: Kubernetes | undefined, object: ApiObject, fallback: string): Promise<ApiObject> {
  const scope = await api?.scopeOf(object);
  if (!scope) return object;
  const { namespace = fallback, ...metadata } = object.metadata;
  return { ...object, metadata: scope === 'namespace' ? { ...metadata, namespace } : metadata };
}

/** Undefined if they are the same. */
export function diffBetween(found: ApiObject, wanted: ApiObject): string | undefined {
  const [before, after] = [declared(found), declared(wanted)];
  return canonical(before) === canonical(after) ? undefined : diffOfDocuments(before, after);
}
