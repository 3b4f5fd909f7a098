import { canonical, type JsonObject } from '../../cluster/json.ts';
import { filesUsedBy } from '../../cluster/managed-files.ts';
import type { Site } from '../../cluster/site.ts';
import type { Component, Node } from '../../cluster/spec.ts';
import { essenceOf } from '../../render/reverse/manifest.ts';
import { filesReadBy, MANIFEST_MODE, manifestPath } from '../../render/static-pods.ts';
import { adoptedState } from '../adoption/state.ts';
import { mayRestart } from '../etcd/membership.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { type Difference, diffOfDocuments, type Resource } from './converge.ts';
import { owesDuty } from './duties.ts';
import { instanceOf } from './instance.ts';
import { clearInbox, fileDifferences, fileWrites } from './managed-files.ts';
import { inputsDigest, type Manifest, newRevision, readManifest } from './manifest.ts';
import { keeping, keepingFiles, previousFiles } from './previous-manifest.ts';
import { replacePods } from './replacement.ts';

export interface WantedPod {
  component: Component;
  /** Its managed files stay as they are on the host. */
  asFound?: true;
  /** It has served nobody yet, so there is nothing to put back. */
  unused?: boolean;
  podFor(found: Manifest | undefined): JsonObject;
}

/**
 * Static pods that run, healthy, from the wanted manifests and the present certificates. They are given in the order
 * in which they depend on each other, and those that differ restart together, so the host is out of service once.
 */
export function runningPods(at: Attempt, site: Site, node: Node, wanted: WantedPod[]): Resource {
  async function look(pod: WantedPod, pending: ReadonlySet<string>) {
    const { component } = pod;
    const managed = pod.asFound ? [] : filesUsedBy(component, site.settings, node);
    const differences = await fileDifferences(at, site, managed);
    const due = managed.filter(({ path }) => differences.some(({ what }) => what === path));
    const [found, digest] = await Promise.all([
      readManifest(at, component),
      inputsDigest(at, site, node, component, due),
    ]);
    const changing = due[0]?.path ?? filesReadBy(component, site.settings).find((path) => pending.has(path));
    const stale = found && staleness(found, pod.podFor(found), digest, changing);
    const kept = stale && !changing && (await isAsAdopted(at, component, found, pod.podFor(found), digest));
    return { component, pod, found, digest, stale: kept ? undefined : stale, differences, due };
  }

  async function differencesOf(pod: WantedPod, pending: ReadonlySet<string>): Promise<Difference[]> {
    const { component, found, stale, differences } = await look(pod, pending);
    const what = manifestPath(component);
    if (!found) return [...differences, { what, reason: 'missing' }];
    if (stale) return [...differences, { what, restarts: component, ...stale }];
    const { complaint } = await instanceOf(at, site, node, component, found);
    if (complaint !== undefined) return [{ what, reason: `not healthy: ${complaint}` }];
    // Left for long, it could be put back over a later release.
    return (await previousFiles(at, component)).map((path) => ({
      what: path,
      reason: 'left by an interrupted change',
    }));
  }

  /** One that is merely starting is left to it. One that keeps exiting gets a new instance, free of back-off. */
  async function replacementOf(pod: WantedPod) {
    const { component, found, digest, stale, due } = await look(pod, new Set());
    const instance = found && (await instanceOf(at, site, node, component, found));
    if (found && !stale && !instance?.crashing) return [];
    const to = pod.podFor(found);
    const manifest = newRevision(component, to, digest);
    const healthy = instance?.complaint === undefined;
    if (!found || pod.unused || (!healthy && canonical(found.pod) === canonical(to)))
      return [{ component, found, due, kept: [], manifest }];
    const duty =
      healthy && (await owesDuty(at, site, node, component, { from: found.pod, to, newFiles: due.length > 0 }));
    const kept = [
      ...(await keepingFiles(at, component, due)),
      ...(await keeping(at, component, found, { healthy, duty })),
    ];
    return [{ component, found, due, kept, manifest }];
  }

  return {
    check: async (pending) => (await Promise.all(wanted.map((pod) => differencesOf(pod, pending)))).flat(),
    async apply() {
      const replacements = (await Promise.all(wanted.map(replacementOf))).flat();
      const replaced = replacements.filter(({ found }) => found).map(({ component }) => component);
      const etcd = replaced.includes('etcd');
      if (etcd || replaced.includes('kube-apiserver')) await mayRestart(at, site, node, { etcd });
      const bystanders = replaced.includes('kube-apiserver') ? await healthyControllers(at, site, node) : [];
      const components = [...wanted.map(({ component }) => component), ...bystanders];
      const due = [...new Set(replacements.flatMap((replacement) => replacement.due))];
      const files = [
        ...replacements.flatMap(({ kept }) => kept),
        ...(await fileWrites(at, due)),
        ...replacements.map(({ manifest }) => manifest),
      ];
      const replace = () => replacePods(at, site, node, { components, replaced, files });
      await (replaced.length === 0
        ? replace()
        : at.uninterrupted(`the restart of ${replaced.join(', ')} on ${node.name}`, replace));
      await clearInbox(at, due);
    },
  };
}

/** They use their own host's API server, and a leader exits if that is away for ten seconds. */
async function healthyControllers(at: Attempt, site: Site, node: Node): Promise<Component[]> {
  const healthy = (['kube-controller-manager', 'kube-scheduler'] as const).map(async (component) => {
    const manifest = await readManifest(at, component);
    return manifest && !(await instanceOf(at, site, node, component, manifest)).complaint ? [component] : [];
  });
  return (await Promise.all(healthy)).flat();
}

/** On an adopted host a manifest stays for as long as it means the same, and it started with the present certificates. */
async function isAsAdopted(at: Attempt, component: Component, found: Manifest, wanted: JsonObject, digest: string) {
  if (canonical(essenceOf(found.pod)) !== canonical(essenceOf(wanted))) return false;
  const state = await adoptedState(at);
  if (!state) return false;
  return found.revision?.startsWith(`${digest}.`) ?? (!state.inputs || state.inputs[component] === digest);
}

function staleness(
  found: Manifest,
  wanted: JsonObject,
  digest: string,
  changing: string | undefined,
): Omit<Difference, 'what'> | undefined {
  if (canonical(found.pod) !== canonical(wanted)) {
    return { reason: 'differs', diff: diffOfDocuments(found.pod, wanted) };
  }
  if (changing) return { reason: `${changing} changes` };
  if (!found.revision?.startsWith(`${digest}.`)) return { reason: 'started before its certificates or files changed' };
  return found.mode === MANIFEST_MODE ? undefined : { reason: `mode ${found.mode.toString(8)}, wanted 600` };
}
