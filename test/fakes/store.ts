// The objects of one cluster, with the API's rules for applying, patching and evicting.
import type { ApiObject, ObjectRef } from '../../access/host.ts';
import { isReady, podSchema, refOf } from '../../access/kubernetes/objects.ts';
import { canonical, isObject, type Json, type JsonObject } from '../../cluster/json.ts';

const keyOf = ({ kind, namespace = '', name }: ObjectRef) => `${kind} ${namespace}/${name}`;

function merged(base: Json | undefined, patch: Json): Json {
  if (!isObject(patch)) return patch;
  const result = { ...(isObject(base) && base) };
  for (const [key, value] of Object.entries(patch)) if (value !== undefined) result[key] = merged(result[key], value);
  return Object.fromEntries(Object.entries(result).filter(([, value]) => value !== null));
}

/** The merge patch that removes what `earlier` has and `later` lacks. */
function dropped(earlier: JsonObject, later: JsonObject): JsonObject {
  const entries = Object.entries(earlier).flatMap(([key, value]) => {
    const now = later[key];
    if (now === undefined) return [[key, null]];
    return isObject(value) && isObject(now) ? [[key, dropped(value, now)]] : [];
  });
  return Object.fromEntries(entries);
}

/** `a=b,c`, where a key alone asks only that it is there. */
function termsOf(selector: string | undefined, pathOf: (key: string) => string[]) {
  return (selector?.split(',') ?? []).map((term) => {
    const [key = '', value] = term.split('=');
    const path = pathOf(key);
    return (object: ApiObject) => {
      const found = path.reduce((inner, name) => inner?.[name], object);
      return value === undefined ? found !== undefined : found === value;
    };
  });
}

export class Store {
  /** An object is replaced, never changed in place. */
  readonly objects = new Map<string, ApiObject>();
  readonly byKind = new Map<string, Map<string, ApiObject>>();
  readonly lastApplied = new Map<string, ApiObject>();
  revision = 0;

  get(ref: ObjectRef): ApiObject | undefined {
    return this.objects.get(keyOf(ref));
  }

  list(kind: string, only: { namespace?: string; labels?: string; fields?: string } = {}): ApiObject[] {
    const terms = [
      ...termsOf(only.fields, (key) => key.split('.')),
      ...termsOf(only.labels, (key) => ['metadata', 'labels', key]),
      ...termsOf(only.namespace && `namespace=${only.namespace}`, (key) => ['metadata', key]),
    ];
    return [...(this.byKind.get(kind)?.values() ?? [])].filter((object) => terms.every((holds) => holds(object)));
  }

  put(object: ApiObject): void {
    const key = keyOf(refOf(object));
    this.objects.set(key, object);
    this.byKind.set(object.kind, (this.byKind.get(object.kind) ?? new Map()).set(key, object));
  }

  apply(object: ApiObject): void {
    const ref = refOf(object);
    this.patch(ref, dropped(this.lastApplied.get(keyOf(ref)) ?? {}, object), object);
    this.lastApplied.set(keyOf(ref), structuredClone(object));
  }

  /** Creates an absent object. Patches that change nothing leave the resource version alone. */
  patch(ref: ObjectRef, ...patches: JsonObject[]): void {
    const { apiVersion, kind, ...metadata } = ref;
    const before = this.get(ref);
    const creationTimestamp = new Date().toISOString();
    const blank = { apiVersion, kind, metadata: { ...metadata, uid: `uid-${this.revision}`, creationTimestamp } };
    const after = patches.reduce<Json>(merged, before ?? blank) as ApiObject;
    if (canonical(after) === canonical(before)) return;
    const newSpec = canonical(after.spec) !== canonical(before?.spec);
    const generation = Number(before?.metadata.generation ?? 0) + (newSpec ? 1 : 0);
    const resourceVersion = String(++this.revision);
    this.put({ ...after, metadata: { ...after.metadata, generation, resourceVersion } });
  }

  delete(ref: ObjectRef): void {
    this.objects.delete(keyOf(ref));
    this.byKind.get(ref.kind)?.delete(keyOf(ref));
    this.lastApplied.delete(keyOf(ref));
  }

  /** Why a disruption budget does not let this pod go, if one does not. */
  objection(pod: ApiObject): string | undefined {
    const { namespace } = pod.metadata;
    for (const { metadata, spec } of this.list('PodDisruptionBudget', { namespace })) {
      const terms = Object.entries(spec.selector.matchLabels).map((pair) => pair.join('='));
      const healthy = this.list('Pod', { namespace, labels: terms.join() }).filter((each) =>
        isReady(podSchema.parse(each)),
      );
      if (healthy.includes(pod) && healthy.length <= spec.minAvailable) {
        return `The disruption budget ${metadata.name} needs ${spec.minAvailable} healthy pods and has ${healthy.length} currently`;
      }
    }
    return undefined;
  }
}
