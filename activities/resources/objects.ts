import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import { KUBEADMS_OWN } from '../../cluster/adoption.ts';
import { canonical, isObject, type Json } from '../../cluster/json.ts';
import { type Difference, diffOfDocuments, type Resource } from './converge.ts';

/** The part of `live` that `wanted` speaks of. The API server's defaults and other managers' fields are no drift. */
function projection(live: Json | undefined, wanted: Json | undefined): Json | undefined {
  if (Array.isArray(wanted) && Array.isArray(live)) {
    return live.map((item, index) => projection(item, wanted[index] ?? item) ?? null);
  }
  if (!isObject(wanted) || !isObject(live)) return live;
  return Object.fromEntries(Object.entries(wanted).map(([key, value]) => [key, projection(live[key], value)]));
}

function titleOf({ kind, metadata }: ApiObject): string {
  return `${kind} ${metadata.namespace ? `${metadata.namespace}/` : ''}${metadata.name}`;
}

const managers = z.array(z.looseObject({ manager: z.string().default('') })).default([]);
export const managersOf = ({ metadata }: ApiObject) => managers.parse(metadata.managedFields);

export function differenceOf(wanted: ApiObject, live: ApiObject | undefined): Difference | undefined {
  if (!live) return { what: titleOf(wanted), reason: 'missing' };
  const present = projection(live, wanted);
  if (canonical(present) === canonical(wanted)) return undefined;
  const names = managersOf(live).map(({ manager }) => manager);
  const foreign = names.length > 0 && !names.includes('slipway');
  const restarts = wanted.kind === 'Deployment' || wanted.kind === 'DaemonSet' ? wanted.metadata.name : undefined;
  return {
    what: titleOf(wanted),
    reason: foreign ? KUBEADMS_OWN : 'differs',
    diff: diffOfDocuments(isObject(present) ? present : {}, wanted),
    restarts,
  };
}

/** API objects. `adjust` may keep parts of the live object that belong to the cluster's users. */
export function objects(
  api: Kubernetes,
  rendered: ApiObject[],
  adjust: (wanted: ApiObject, live: ApiObject | undefined) => ApiObject = (wanted) => wanted,
): Resource {
  const compare = () =>
    Promise.all(
      rendered.map(async (object) => {
        const live = await api.get(refOf(object));
        const wanted = adjust(object, live);
        return { wanted, difference: differenceOf(wanted, live) };
      }),
    );
  return {
    check: async () => (await compare()).flatMap(({ difference }) => difference ?? []),
    async apply() {
      for (const { wanted, difference } of await compare()) if (difference) await api.apply(wanted);
    },
  };
}

/** Objects of Slipway's own that the file no longer calls for. */
export function absentObjects(api: Kubernetes, rendered: ApiObject[]): Resource {
  return {
    async check() {
      const found = await Promise.all(rendered.map((object) => api.get(refOf(object))));
      return found.flatMap((live) => (live ? [{ what: titleOf(live), reason: 'is deleted' }] : []));
    },
    async apply() {
      for (const object of rendered.toReversed()) await api.delete(refOf(object));
    },
  };
}
