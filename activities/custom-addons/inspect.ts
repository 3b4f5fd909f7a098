// The addons' part of a plan. It only reads.
import type { ApiObject, ObjectRef } from '../../access/host.ts';
import { helmMajor } from '../../access/kubernetes/helm.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import { type Addon, type ChartAddon, type ManifestAddon, titleOf } from '../../cluster/addons.ts';
import { some } from '../../cluster/lists.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Difference } from '../resources/converge.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { isOwn, type Prospect, render, type Standing, standingOf } from './charts.ts';
import { connected, type Connection, type ApiAccess } from './connection.ts';
import { type Inventory, isOfOwnRelease, NOTHING, readInventory } from './inventory.ts';
import { compare, located, plannedManifests } from './manifests.ts';
import { ADDON, annotationsOf, definitionSchema, diffBetween, find, isDefinition, isNamespace } from './objects.ts';
import { occupantsOf } from './occupants.ts';
import { isKept, readRelease, releaseTitle } from './releases.ts';

const PLAN_SECONDS = 300;
const NAMED = 5;

class Inspection {
  readonly changes: Difference[] = [];
  /** The addon that wants each object, by title. */
  readonly #wanted = new Map<string, string>();
  /** The titles that an object may turn out to have, while the scope of its kind is unknown. */
  readonly #perhaps = new Set<string>();
  readonly #dropped = new Map<string, { ref: ObjectRef; addon: string; stays?: string; marked?: boolean }>();
  readonly #prospect: Prospect;

  /** While `shifting`, something ahead in the plan may change what the server accepts. */
  constructor(
    private readonly at: Attempt,
    private readonly cluster: Connection | undefined,
    private readonly inventory: Inventory,
    version: string,
    private shifting: boolean,
  ) {
    this.#prospect = { version, apis: [] };
  }

  async addon(addon: Addon): Promise<void> {
    const before = this.changes.length;
    await ('chart' in addon ? this.#chart(addon) : this.#manifests(addon));
    if (this.changes.length === before && this.inventory.unsettled.includes(addon.name)) {
      this.changes.push({ what: `Addon ${addon.name}`, reason: 'has not been seen ready since its last change' });
    }
  }

  #want(object: ApiObject, { name, namespace }: Addon): void {
    const ref = refOf(object);
    const other = this.#wanted.get(titleOf(ref));
    if (other !== undefined && other !== name && this.cluster) {
      const reason = `${titleOf(ref)} is in both addon ${other} and addon ${name}.`;
      throw refusal('AddonOverlap', reason, 'Keep it in one of them.');
    }
    this.#wanted.set(titleOf(ref), name);
    this.#perhaps.add(titleOf({ namespace, ...ref })).add(titleOf({ ...ref, namespace: undefined }));
    const defined = definitionSchema.safeParse(isDefinition(object) && object.spec).data;
    if (!defined) return;
    for (const version of defined.versions) {
      const api = `${defined.group}/${version.name}`;
      this.#prospect.apis.push(api, `${api}/${defined.names.kind}`);
    }
  }

  async #manifests(addon: ManifestAddon): Promise<void> {
    const { cluster, inventory } = this;
    const manifests = plannedManifests(addon);
    const of = `(addon ${addon.name})`;
    if (!cluster) {
      for (const { object } of manifests) {
        this.#want(object, addon);
        this.changes.push({ what: titleOf(refOf(object)), reason: `missing ${of}` });
      }
      return;
    }
    const compared = await Promise.all(manifests.map((each) => compare(cluster.api, inventory, each, addon.namespace)));
    for (const each of compared) {
      const { object, title, state, live, entry, diff, objection } = each;
      this.#want(object, addon);
      if (state === 'same') continue;
      if (objection?.kind === 'refused' && !this.shifting) throw located(each, objection);
      this.shifting ||= isDefinition(object) || (isNamespace(object) && !live);
      const foreign = live && !entry && !isOfOwnRelease(inventory, live);
      const found = foreign ? 'was made by someone else: it is applied over, and never deleted' : state;
      // Such as a misspelt kind. Of a new object, it is no news while its namespace or CRD may yet come.
      const unchecked = objection && (live ?? !this.shifting) ? `; its dry run did not pass: ${objection.message}` : '';
      this.changes.push({ what: title, reason: `${found} ${of}${unchecked}`, diff });
    }
  }

  async #chart(addon: ChartAddon): Promise<void> {
    const { at, cluster, inventory } = this;
    const standing: Standing = cluster
      ? await standingOf(cluster.api, inventory, addon)
      : { reason: 'missing', missing: [] };
    const { release, reason, missing } = standing;
    if (reason === undefined) {
      for (const object of release?.objects.values() ?? []) this.#want(object, addon);
      return;
    }
    plannedManifests(addon);
    await helmMajor(at.signal);
    const { objects, objection } = await render(at, cluster, addon, this.#prospect);
    if (cluster && objection?.problems[0]?.output?.join().includes('cannot be imported')) {
      const found = await Promise.all([...objects.values()].map((object) => find(cluster.api, refOf(object))));
      const foreign = (live: ApiObject) => !isOwn(inventory, live) && !release?.objects.has(titleOf(refOf(live)));
      if (found.some((live) => live && foreign(live))) throw objection;
    }
    this.shifting = true;
    this.changes.push({ what: releaseTitle(addon), reason });
    for (const [what, object] of objects) {
      this.#want(object, addon);
      const before = missing.includes(what) ? undefined : release?.objects.get(what);
      const diff = before && diffBetween(before, object);
      if (!before) this.changes.push({ what, reason: `new in the release (addon ${addon.name})` });
      else if (diff !== undefined) this.changes.push({ what, reason: `differs (addon ${addon.name})`, diff });
    }
    this.#drop(addon.name, release?.objects);
  }

  #drop(addon: string, objects = new Map<string, ApiObject>()): void {
    for (const [title, object] of objects) {
      const stays = isKept(object) ? 'its chart says to keep it' : undefined;
      this.#dropped.set(title, { ref: refOf(object), addon, stays });
    }
  }

  /** Last, because only then is it known what has merely moved. */
  async removals(addons: Addon[]): Promise<void> {
    const { at, cluster, inventory } = this;
    if (!cluster) return;
    const doomed = new Set<string>();
    const charts = new Set(addons.flatMap((addon) => ('chart' in addon ? releaseTitle(addon) : [])));
    for (const release of inventory.releases.filter((each) => !charts.has(releaseTitle(each)))) {
      await helmMajor(at.signal);
      doomed.add(releaseTitle(release));
      this.changes.push({
        what: releaseTitle(release),
        reason: 'DELETED: it is no longer in the file',
        removal: 'deleted',
      });
      this.#drop(release.name, (await readRelease(cluster.api, release))?.objects);
    }
    for (const entry of inventory.objects) {
      const stays = entry.created ? undefined : 'Slipway did not make it';
      this.#dropped.set(titleOf(entry), { ref: entry, addon: entry.addon, stays, marked: true });
    }
    const leaving = await Promise.all(
      [...this.#dropped]
        .filter(([title]) => !this.#wanted.has(title) && !this.#perhaps.has(title))
        .map(async ([title, { ref, addon, stays, marked }]) => {
          const live = await find(cluster.api, ref);
          const replaced = marked && live && !(ADDON in annotationsOf(live)) && 'someone else has made it anew';
          return { title, addon, live, stays: stays ?? replaced };
        }),
    );
    for (const { title, stays } of leaving) if (!stays) doomed.add(title);
    for (const { title, addon, live, stays } of leaving) {
      const others = live && !stays ? await occupantsOf(cluster.api, live, doomed) : [];
      const why = others.length > 0 ? `deleting it would delete ${some(others, NAMED)}` : stays;
      const dropped = `no longer in addon ${addon}`;
      const reason = why ? `left in place: ${dropped}, but ${why}` : `DELETED: ${dropped}`;
      this.changes.push({ what: title, reason, removal: why ? 'left' : 'deleted' });
    }
  }
}

/** With `new`, the cluster does not exist and no host is asked. With `upgrading`, it is not yet at the site's version. */
export async function inspectAddons(
  at: Attempt,
  route: ApiAccess,
  addons: Addon[],
  stage: 'new' | 'upgrading' | 'running',
): Promise<Difference[]> {
  async function inspect(cluster?: Connection): Promise<Difference[]> {
    const inventory = cluster ? await readInventory(cluster.api) : NOTHING;
    const inspection = new Inspection(at, cluster, inventory, route.site.settings.version, stage !== 'running');
    for (const addon of addons) await inspection.addon(at.locateAddon(addon));
    await inspection.removals(addons);
    return inspection.changes;
  }
  return stage === 'new' ? inspect() : connected(at, route, PLAN_SECONDS, inspect);
}
