// Replacing static pods: the new instances are proved, or else the former ones are put back.
import type { FileToWrite } from '../../access/host.ts';
import { KUBELET_UNIT } from '../../cluster/paths.ts';
import { Failure, messageOf, refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { type Component, COMPONENTS, type Node } from '../../cluster/spec.ts';
import { mainContainerOf } from '../../render/pod-flags.ts';
import { MANIFEST_MODE, manifestPath } from '../../render/static-pods.ts';
import { type Attempt, soak } from '../runtime/attempt.ts';
import { awaitDuty } from './duties.ts';
import { awaitInstance, READ_THE_LOG } from './instance.ts';
import { readManifest } from './manifest.ts';
import { isDutyOwed, previousFiles, previousManifest, previousPaths, putBackFiles } from './previous-manifest.ts';
import { apiGrace, apiIsReady, GRACE_SECONDS, halt, removeSandboxes, sandboxesOf } from './swap.ts';

const SOAK_POLLS = 12;
/** A controller exits once when it loses its API server, so one restart during the soak is no verdict. */
const SOAKS = 3;

export interface Replacement {
  /** All that must be healthy afterwards. */
  components: Component[];
  /** Those that have an instance which must go. */
  replaced: Component[];
  files: FileToWrite[];
}

const inOrder = (components: Component[]) => COMPONENTS.filter((each) => components.includes(each));

export async function replacePods(at: Attempt, site: Site, node: Node, replacement: Replacement): Promise<void> {
  const { components, replaced, files } = replacement;
  const awaited = inOrder([...components, ...(await install(at, node, replaced, files))]);
  const instances = new Map<Component, string | undefined>();
  const onTrial: Component[] = [];
  for (const component of awaited) if ((await previousFiles(at, component)).length > 0) onTrial.push(component);

  /** Gives the components whose instance is not the one that was last seen. */
  async function awaitAll(first: boolean): Promise<Component[]> {
    const restarted: Component[] = [];
    for (const component of awaited) {
      try {
        const id = (await awaitInstance(at, site, node, component))?.id;
        if (id !== instances.get(component)) restarted.push(component);
        instances.set(component, id);
        if (first && onTrial.includes(component) && (await isDutyOwed(at, component)))
          await awaitDuty(at, site, node, component);
      } catch (failure) {
        await putBack(at, site, node, awaited, component, failure);
      }
    }
    return restarted;
  }

  await awaitAll(true);
  if (onTrial.length === 0) return;
  for (let round = 1; ; round++) {
    await soak(at, SOAK_POLLS, onTrial.join(', '));
    const [restless] = await awaitAll(false);
    if (!restless) return at.change.remove(onTrial.flatMap(previousPaths));
    if (round < SOAKS) continue;
    const failure = refusal('ComponentHealth', `${restless} does not stay up.`, READ_THE_LOG);
    return putBack(at, site, node, awaited, restless, failure);
  }
}

/**
 * Writes manifests, and gives the components that it had to stop. An API server goes down with its etcd member: left
 * up, it would keep clients and the kubelet hanging instead of sending them elsewhere at once.
 */
async function install(at: Attempt, node: Node, replaced: Component[], files: FileToWrite[]): Promise<Component[]> {
  const serving = replaced.length > 0 && (await apiIsReady(at, node));
  const server = replaced.includes('kube-apiserver');
  // The kubelet would cut a long shutdown short.
  const unaided = replaced.includes('etcd') || !serving || (server && (await apiGrace(at)) > GRACE_SECONDS);
  const halted = unaided ? inOrder([...replaced, ...(serving ? (['kube-apiserver'] as const) : [])]) : [];
  if (halted.length > 0) await halt(at, node, halted);
  // Left to the kubelet, an API server would sit out its whole grace period for the sake of open watches.
  const lingering = !unaided && server ? await sandboxesOf(at, node, 'kube-apiserver') : [];
  if (files.length > 0) await at.change.write(files);
  // The kubelet is removing it too, and may get there first.
  await removeSandboxes(at, node, lingering).catch(() => undefined);
  if (!(await at.host.service(KUBELET_UNIT)).active) await at.change.service(KUBELET_UNIT, 'restart');
  return halted;
}

/**
 * The former manifests of the component that failed and of those that depend on it. One that came up stays, since etcd
 * may not be able to go back to another version. But if the one that failed is unchanged, the settings of one before
 * it must be the cause.
 */
async function formerManifests(at: Attempt, components: Component[], failed: Component, exiting: boolean) {
  const formers = [];
  for (const component of components) {
    const [former, now] = await Promise.all([previousManifest(at, component, exiting), readManifest(at, component)]);
    const sameImage = mainContainerOf(former?.pod)?.image === mainContainerOf(now?.pod)?.image;
    if (former) formers.push({ component, content: former.text, sameImage });
  }
  const rank = (component: Component) => COMPONENTS.indexOf(component);
  const first = formers.findLastIndex(({ component }) => rank(component) <= rank(failed));
  const culprit = formers[first];
  return culprit && (culprit.component === failed || culprit.sameImage) ? formers.slice(first) : [];
}

/** Only a failure of the component itself counts: a lost connection says nothing about it. */
async function putBack(
  at: Attempt,
  site: Site,
  node: Node,
  components: Component[],
  failed: Component,
  failure: unknown,
): Promise<never> {
  if (!(failure instanceof Failure) || failure.problems[0]?.name !== 'ComponentHealth') throw failure;
  const formers = await formerManifests(at, components, failed, failure.kind === 'refused');
  if (formers.length === 0) throw failure;
  const restored = formers.map(({ component }) => component);
  const files = formers.map(({ component, content }) => ({
    path: manifestPath(component),
    content,
    mode: MANIFEST_MODE,
  }));
  for (const component of restored) await putBackFiles(at, component);
  const halted = await install(at, node, restored, files);
  const subject = restored[0] === failed ? 'It' : restored[0];
  let outcome = `${subject} was put back as it was, and is healthy.`;
  try {
    for (const component of inOrder([...restored, ...halted])) await awaitInstance(at, site, node, component);
    await at.change.remove(components.flatMap(previousPaths));
  } catch (error) {
    outcome = `The former manifest of ${restored.join(', ')} was put back, but: ${messageOf(error)}`;
  }
  throw new Failure('refused', { ...failure.problems[0], reason: `${failure.message} ${outcome}` });
}
