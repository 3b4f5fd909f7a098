import type { FileToWrite } from '../../access/host.ts';
import { canonical, type JsonObject } from '../../cluster/json.ts';
import { KUBELET_UNIT, STATE } from '../../cluster/paths.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { type Component, COMPONENTS, type Node } from '../../cluster/spec.ts';
import { filesReadBy, MANIFEST_MODE, manifestPath, manifestText } from '../../render/static-pods.ts';
import { essenceOf } from '../../render/reverse/manifest.ts';
import { adoptedState } from '../adoption/state.ts';
import { type Attempt, readFile } from '../attempt.ts';
import { type Difference, diffOf, type Resource } from '../converge.ts';
import { mayRestart } from '../membership.ts';
import { awaitInstance, inputsDigest, instanceOf, type Manifest, newRevision, readManifest } from './instance.ts';
import { apiIsReady, halt, removeSandboxes, sandboxesOf } from './swap.ts';

/** Holds the last manifest that was seen healthy, for as long as its successor has not been. */
export const PREVIOUS = `${STATE}/previous`;
export const previousPath = (component: Component) => `${PREVIOUS}/${component}.yaml`;

export interface WantedPod {
  component: Component;
  podFor(found: Manifest | undefined): JsonObject;
}

/**
 * Static pods that run, healthy, from the wanted manifests and the present certificates. They are given in the order
 * in which they depend on each other, and those that differ restart together, so the host is out of service once.
 */
export function runningPods(at: Attempt, site: Site, node: Node, wanted: WantedPod[]): Resource {
  async function look(pod: WantedPod, pending: ReadonlySet<string>) {
    const { component } = pod;
    const [found, digest] = await Promise.all([readManifest(at, component), inputsDigest(at, site, component)]);
    const changing = filesReadBy(component, site.settings).find((path) => pending.has(path));
    const stale = found && staleness(found, pod.podFor(found), digest, changing);
    const kept = stale && !changing && (await isAsAdopted(at, component, found, pod.podFor(found), digest));
    return { component, pod, found, digest, stale: kept ? undefined : stale };
  }

  async function differencesOf(pod: WantedPod, pending: ReadonlySet<string>): Promise<Difference[]> {
    const { component, found, stale } = await look(pod, pending);
    const what = manifestPath(component);
    if (!found) return [{ what, reason: 'missing' }];
    if (stale) return [{ what, restarts: component, ...stale }];
    const { complaint } = await instanceOf(at, site, node, component, found);
    if (complaint !== undefined) return [{ what, reason: `not healthy: ${complaint}` }];
    // Left for long, it could be put back over a later release.
    const leftover = (await readFile(at, previousPath(component))) !== undefined;
    return leftover ? [{ what: previousPath(component), reason: 'left by an interrupted change' }] : [];
  }

  /** One that is merely starting is left to it. One that keeps exiting gets a new instance, free of back-off. */
  async function replacementOf(pod: WantedPod) {
    const { component, found, digest, stale } = await look(pod, new Set());
    const instance = found && (await instanceOf(at, site, node, component, found));
    if (found && !stale && !instance?.crashing) return [];
    const healthy = found && instance?.complaint === undefined;
    const previous = healthy ? [{ path: previousPath(component), content: found.text, mode: MANIFEST_MODE }] : [];
    return [{ component, found, files: [...previous, newRevision(component, pod.podFor(found), digest)] }];
  }

  return {
    check: async (pending) => (await Promise.all(wanted.map((pod) => differencesOf(pod, pending)))).flat(),
    async apply() {
      const replacements = (await Promise.all(wanted.map(replacementOf))).flat();
      const replaced = replacements.filter(({ found }) => found).map(({ component }) => component);
      const etcd = replaced.includes('etcd');
      if (etcd || replaced.includes('kube-apiserver')) await mayRestart(at, site, node, { etcd });
      const halted = await install(
        at,
        node,
        replaced,
        replacements.flatMap(({ files }) => files),
      );
      const awaited = [...new Set([...wanted.map(({ component }) => component), ...halted])];
      awaited.sort((a, b) => COMPONENTS.indexOf(a) - COMPONENTS.indexOf(b));
      for (const [index, component] of awaited.entries()) {
        await awaitInstance(at, site, node, component).catch((failure: unknown) =>
          putBack(at, site, node, awaited.slice(index), failure),
        );
        await at.change.remove([previousPath(component)]);
      }
    },
  };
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
    return { reason: 'differs', diff: diffOf(manifestText(found.pod), manifestText(wanted)) };
  }
  if (changing) return { reason: `${changing} changes` };
  if (!found.revision?.startsWith(`${digest}.`)) return { reason: 'started before its certificates changed' };
  return found.mode === MANIFEST_MODE ? undefined : { reason: `mode ${found.mode.toString(8)}, wanted 600` };
}

/**
 * Writes manifests, and gives the components that it had to stop. An API server goes down with its etcd member: left
 * up, it would keep clients and the kubelet hanging instead of sending them elsewhere at once.
 */
async function install(at: Attempt, node: Node, replaced: Component[], files: FileToWrite[]): Promise<Component[]> {
  const serving = replaced.length > 0 && (await apiIsReady(at, node));
  const unaided = replaced.includes('etcd') || !serving;
  const halted = unaided ? [...new Set([...replaced, ...(serving ? (['kube-apiserver'] as const) : [])])] : [];
  if (halted.length > 0) await halt(at, node, halted);
  // Left to the kubelet, an API server would sit out its whole grace period for the sake of open watches.
  const lingering =
    !unaided && replaced.includes('kube-apiserver') ? await sandboxesOf(at, node, 'kube-apiserver') : [];
  if (files.length > 0) await at.change.write(files);
  // The kubelet is removing it too, and may get there first.
  await removeSandboxes(at, node, lingering).catch(() => undefined);
  if (!(await at.host.service(KUBELET_UNIT)).active) await at.change.service(KUBELET_UNIT, 'restart');
  return halted;
}

/**
 * Puts back the component that failed and those that depend on it. One that came up stays, since etcd may not be able
 * to go back. Only a failure of the component itself counts: a lost connection says nothing about it.
 */
async function putBack(at: Attempt, site: Site, node: Node, components: Component[], failure: unknown): Promise<never> {
  if (!(failure instanceof Failure) || failure.problems[0]?.name !== 'ComponentHealth') throw failure;
  const saved = await at.host.read(components.map(previousPath));
  const restorable = components.filter((component) => saved.has(previousPath(component)));
  if (restorable[0] !== components[0]) throw failure;
  const files = restorable.flatMap((component) => {
    const file = saved.get(previousPath(component));
    return file ? [{ ...file, path: manifestPath(component) }] : [];
  });
  await install(at, node, restorable, files);
  let outcome = 'It was put back as it was, and is healthy.';
  try {
    for (const component of restorable) await awaitInstance(at, site, node, component);
    await at.change.remove(restorable.map(previousPath));
  } catch (error) {
    outcome = `Its former manifest was put back, but: ${messageOf(error)}`;
  }
  throw new Failure('refused', { ...failure.problems[0], reason: `${failure.message} ${outcome}` });
}
