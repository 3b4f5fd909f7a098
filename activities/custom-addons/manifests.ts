// An addon of manifests: what differs, by the server's own dry run, and applying that.
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { refOf } from '../../access/kubernetes/objects.ts';
import { type Addon, type ManifestAddon, titleOf } from '../../cluster/addons.ts';
import { canonical, mapIn } from '../../cluster/json.ts';
import { Failure, GO, type Verdict } from '../../cluster/problem.ts';
import { privateValuesOf, withoutValues } from '../../cluster/redact.ts';
import { readAddon } from '../../config/addon-files.ts';
import { formatDiagnostic, Place, Report } from '../../config/diagnostic.ts';
import type { Manifest } from '../../config/manifests.ts';
import { sha256 } from '../resources/converge.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { amendInventory, type Entry, type Inventory, isOfOwnRelease, readInventory, unsettling } from './inventory.ts';
import {
  ADDON,
  annotationsOf,
  declared,
  deletesItself,
  diffBetween,
  find,
  isContainer,
  isDefinition,
  isSecret,
  placed,
} from './objects.ts';
import { awaitReady } from './readiness.ts';

/** Not `slipway`: a manifest that sets one field of CoreDNS would then remove all the others. */
const MANAGER = 'slipway-addons';
/** For a moment after a CRD has changed, the server still checks objects against its old schema. */
const REFUSALS = 3;

function prepared(object: ApiObject, addon: string): ApiObject {
  const copy = declared(object);
  copy.metadata.annotations = { ...annotationsOf(object), [ADDON]: addon };
  // A controller fills these in, and would undo an empty list each time.
  if (copy.kind === 'ClusterRole' && copy.aggregationRule) delete copy.rules;
  const plain = Object.entries(mapIn(copy.stringData));
  if (isSecret(copy) && plain.length > 0 && plain.every(([, value]) => typeof value === 'string')) {
    // The server does not remove a key that is dropped from stringData.
    const encoded = (value: unknown) => Buffer.from(String(value)).toString('base64');
    copy.data = { ...mapIn(copy.data), ...Object.fromEntries(plain.map(([key, value]) => [key, encoded(value)])) };
    delete copy.stringData;
  }
  return copy;
}

/** Reads the addon's files, and rejects unless they are the ones that were planned. Namespaces and CRDs come first. */
export function plannedManifests(addon: Addon): Manifest[] {
  const report = new Report();
  const { digest, manifests } = readAddon(addon, new Place(report, addon.name));
  if (digest !== addon.digest || report.errors.length > 0) {
    throw new Failure('outdated', {
      name: 'AddonFiles',
      reason: `The files of addon ${addon.name} are not the ones that the plan was made from.`,
      evidence: report.errors.slice(0, 5).map(formatDiagnostic),
      remedy: 'Apply again, which plans with the files as they are now.',
    });
  }
  return manifests
    .map(({ object, place }) => ({ object: prepared(object, addon.name), place }))
    .sort((a, b) => Number(isContainer(b.object)) - Number(isContainer(a.object)));
}

interface Comparison extends Manifest {
  title: string;
  live?: ApiObject;
  entry?: Entry;
  state: 'same' | 'missing' | 'differs';
  diff?: string;
  /** Why the dry run did not pass. */
  objection?: Failure;
}

const jobOf = (object: ApiObject) => (deletesItself(object) ? sha256(canonical(object.spec)) : undefined);

/** The same failure, saying where the object is written. */
/** The API server quotes the values that it rejects. */
function discreet({ kind, problems }: Failure, object: ApiObject): Failure {
  const hide = (text: string) => withoutValues(text, privateValuesOf(object));
  return new Failure(
    kind,
    ...problems.map((each) => ({ ...each, reason: hide(each.reason), evidence: each.evidence?.map(hide) })),
  );
}

export function located({ place }: Manifest, { kind, problems }: Failure): Failure {
  const where = `${place.file}:${place.position.line}`;
  return new Failure(kind, ...problems.map((problem) => ({ ...problem, reason: `${where}: ${problem.reason}` })));
}

export async function compare(
  api: Kubernetes,
  inventory: Inventory,
  manifest: Manifest,
  namespace: string,
): Promise<Comparison> {
  const object = await placed(api, manifest.object, namespace);
  const ref = { namespace, ...refOf(object) };
  const title = titleOf(refOf(object));
  const entry = inventory.objects.find((each) => each.name === ref.name && titleOf(each) === title);
  // Until its addon has been ready, a Job that is gone may have failed, or never have been made.
  const hasRun = entry?.job !== undefined && entry.job === jobOf(object) && !inventory.unsettled.includes(entry.addon);
  for (let tries = 1; ; tries++) {
    const live = await find(api, ref);
    const known = { ...manifest, object, title, entry, live };
    if (!live && hasRun) return { ...known, state: 'same' };
    let result;
    try {
      result = await api.applyAs(MANAGER, object, { dryRun: true });
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      return { ...known, state: live ? 'differs' : 'missing', objection: discreet(error, object) };
    }
    if (!live) return { ...known, state: 'missing' };
    const diff = diffBetween(live, result);
    // A controller may have written between the two calls.
    if (diff !== undefined && live.metadata.resourceVersion !== result.metadata.resourceVersion && tries < 3) continue;
    return { ...known, diff, state: diff === undefined && entry ? 'same' : 'differs' };
  }
}

function entered(inventory: Inventory, addon: string, changing: Comparison[]): Entry[] {
  const entries = new Map(inventory.objects.map((entry) => [titleOf(entry), entry]));
  for (const { object, title, live } of changing) {
    const created = !live || (entries.get(title)?.created ?? isOfOwnRelease(inventory, live));
    entries.set(title, { ...refOf(object), addon, created, job: jobOf(object) });
  }
  return [...entries.values()];
}

/** An object may have to wait for another of the same addon: for its kind, its webhook or its service account. */
async function applyAll(
  at: Attempt,
  api: Kubernetes,
  inventory: Inventory,
  addon: ManifestAddon,
  manifests: Manifest[],
): Promise<void> {
  let [pending, rounds] = [manifests, 0];
  await until(at, addon.timeoutSeconds, async (): Promise<Verdict> => {
    const compared = await Promise.all(pending.map((each) => compare(api, inventory, each, addon.namespace)));
    const due = compared.filter(({ state }) => state !== 'same');
    const refused = due.find(({ objection }) => objection?.kind === 'refused');
    if (++rounds >= REFUSALS && refused?.objection) throw located(refused, refused.objection);
    const passed = due.filter(({ objection }) => !objection);
    if (passed.length > 0) {
      await amendInventory(api, (found) => ({
        ...unsettling(found, addon.name),
        objects: entered(found, addon.name, passed),
      }));
    }
    for (const { object, title } of passed) {
      at.signal.throwIfAborted();
      await api.applyAs(MANAGER, object);
      at.did(title);
    }
    const held = due.filter(({ objection }) => objection);
    pending = held;
    const [first] = held;
    if (!first?.objection) return GO;
    const remedy = 'Check that what it needs, such as its namespace or its CRD, is in this addon or an earlier one.';
    return wait('Addon', located(first, first.objection).message, remedy);
  });
}

/** Gives the addon's objects. */
export async function installManifests(at: Attempt, api: Kubernetes, addon: ManifestAddon): Promise<ApiObject[]> {
  const manifests = plannedManifests(addon);
  const inventory = await readInventory(api);
  const objects = manifests.map(({ object }) => object);
  const first = manifests.filter(({ object }) => isContainer(object));
  await applyAll(at, api, inventory, addon, first);
  await awaitReady(at, api, addon, objects.filter(isDefinition));
  await applyAll(at, api, inventory, addon, manifests.slice(first.length));
  return objects;
}
