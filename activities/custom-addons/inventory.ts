// What Slipway owns, kept in the cluster. An entry is written before its object is made, and dropped after it is gone.
import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { canonical, isObject } from '../../cluster/json.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';
import { annotationsOf } from './objects.ts';

const KIND = { apiVersion: 'v1', kind: 'ConfigMap' };
const PLACE = { namespace: 'kube-system', name: 'slipway-addons' };

const entrySchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: z.string().optional(),
  name: z.string(),
  addon: z.string(),
  /** False for one that was there before, which is never deleted. */
  created: z.boolean(),
  /** Of a Job that deletes itself: the digest of its spec. */
  job: z.string().optional(),
});
const schema = z.object({
  format: z.literal(1),
  objects: z.array(entrySchema),
  releases: z.array(z.object({ name: z.string(), namespace: z.string() })),
  /** The addons that were changed, and have not been seen ready since. */
  unsettled: z.array(z.string()),
});
export type Entry = z.infer<typeof entrySchema>;
export type Inventory = z.infer<typeof schema>;

export const NOTHING: Inventory = { format: 1, objects: [], releases: [], unsettled: [] };

function inventoryIn(stored: ApiObject | undefined): Inventory {
  if (!stored) return NOTHING;
  try {
    return schema.parse(JSON.parse(z.string().parse(isObject(stored.data) && stored.data.inventory)));
  } catch {
    throw refusal(
      'AddonInventory',
      `The ConfigMap ${PLACE.namespace}/${PLACE.name} is damaged, or was written by a newer Slipway.`,
      'Use the newer Slipway. Or delete it: what is installed then stays, and is never pruned.',
    );
  }
}

export async function readInventory(api: Kubernetes): Promise<Inventory> {
  return inventoryIn(await api.get({ ...KIND, ...PLACE }));
}

/** An attempt that overlaps with this one makes it reject as transient. */
export async function amendInventory(api: Kubernetes, edit: (found: Inventory) => Partial<Inventory>): Promise<void> {
  const stored = await api.get({ ...KIND, ...PLACE });
  const found = inventoryIn(stored);
  const inventory = canonical({ ...found, ...edit(found) });
  if (inventory === canonical(found)) return;
  const metadata = { ...PLACE, resourceVersion: stored?.metadata.resourceVersion };
  await api.apply({ ...KIND, metadata, data: { inventory } });
}

export function unsettling({ unsettled }: Inventory, addon: string): Pick<Inventory, 'unsettled'> {
  return { unsettled: [...new Set([...unsettled, addon])] };
}

export function ownsRelease({ releases }: Inventory, release: { name?: unknown; namespace?: unknown }): boolean {
  return releases.some(({ name, namespace }) => name === release.name && namespace === release.namespace);
}

/** Whether the object belongs to one of Slipway's releases. */
export function isOfOwnRelease(inventory: Inventory, live: ApiObject): boolean {
  const { 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': namespace } = annotationsOf(live);
  return ownsRelease(inventory, { name, namespace });
}

/** All that a plan reads when the file has no addons. */
export async function ownsAddons(at: Attempt, site: Site): Promise<boolean> {
  const { objects, releases } = await readInventory(await apiOf(at, site));
  return objects.length + releases.length > 0;
}
