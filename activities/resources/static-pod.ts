import type { FileToWrite } from '../../access/host.ts';
import { canonical, type JsonObject } from '../../cluster/json.ts';
import { KUBELET_UNIT, STATE } from '../../cluster/paths.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Component, Node } from '../../cluster/spec.ts';
import { filesReadBy, manifestPath, manifestText } from '../../render/static-pods.ts';
import { type Attempt, readFile } from '../attempt.ts';
import { type Difference, diffOf, type Resource } from '../converge.ts';
import { mayRestart } from '../membership.ts';
import { awaitInstance, inputsDigest, instanceOf, type Manifest, newRevision, readManifest } from './instance.ts';
import { apiIsReady, halt } from './swap.ts';

/** The last manifest that was seen healthy, kept while its successor has not been. */
export const PREVIOUS = `${STATE}/previous`;
export const previousPath = (component: Component) => `${PREVIOUS}/${component}.yaml`;

/** A static pod that runs, healthy, from the wanted manifest and the present certificates. */
export function runningPod(
  at: Attempt,
  site: Site,
  node: Node,
  component: Component,
  wantedFor: (found: Manifest | undefined) => JsonObject,
): Resource {
  const what = manifestPath(component);

  function staleness(
    found: Manifest,
    digest: string,
    pending: ReadonlySet<string>,
  ): Omit<Difference, 'what'> | undefined {
    const wanted = wantedFor(found);
    if (canonical(found.pod) !== canonical(wanted)) {
      return { reason: 'differs', diff: diffOf(manifestText(found.pod), manifestText(wanted)) };
    }
    const changing = filesReadBy(component, site.settings).find((path) => pending.has(path));
    if (changing) return { reason: `${changing} changes` };
    if (!found.revision?.startsWith(`${digest}.`)) return { reason: 'started before its certificates changed' };
    return found.mode === 0o600 ? undefined : { reason: `mode ${found.mode.toString(8)}, wanted 600` };
  }

  const look = () => Promise.all([readManifest(at, component), inputsDigest(at, site, component)]);

  async function replace(found: Manifest | undefined, digest: string, healthy: boolean): Promise<void> {
    if (found && (component === 'etcd' || component === 'kube-apiserver')) {
      await mayRestart(at, site, node, { etcd: component === 'etcd' });
    }
    const previous = found && healthy ? [{ path: previousPath(component), content: found.text, mode: 0o600 }] : [];
    await install([...previous, newRevision(component, wantedFor(found), digest)], found !== undefined);
  }

  async function install(files: FileToWrite[], replacing: boolean): Promise<void> {
    const unaided = replacing && !(await apiIsReady(at, node));
    if (unaided) await halt(at, node, [component]);
    await at.change.write(files);
    if (unaided) await at.change.service(KUBELET_UNIT, 'restart');
  }

  /** Only a component that failed by itself is put back: a lost connection says nothing about it. */
  async function putBack(failure: unknown): Promise<never> {
    if (!(failure instanceof Failure) || failure.problems[0]?.name !== 'ComponentHealth') throw failure;
    const previous = await readFile(at, previousPath(component));
    if (previous === undefined) throw failure;
    await install([{ path: what, content: previous, mode: 0o600 }], true);
    const outcome = await awaitInstance(at, site, node, component).then(
      async () => {
        await at.change.remove([previousPath(component)]);
        return `${component} was put back as it was, and is healthy.`;
      },
      (error: unknown) => `Its former manifest was put back, but: ${messageOf(error)}`,
    );
    throw new Failure('refused', { ...failure.problems[0], reason: `${failure.message} ${outcome}` });
  }

  return {
    async check(pending) {
      const [found, digest] = await look();
      if (!found) return [{ what, reason: 'missing' }];
      const stale = staleness(found, digest, pending);
      if (stale) return [{ what, restarts: component, ...stale }];
      const { complaint } = await instanceOf(at, site, node, component, found);
      if (complaint !== undefined) return [{ what, reason: `not healthy: ${complaint}` }];
      // Left for long, it could be put back over a later release.
      const leftover = (await readFile(at, previousPath(component))) !== undefined;
      return leftover ? [{ what: previousPath(component), reason: 'left by an interrupted change' }] : [];
    },
    async apply() {
      const [found, digest] = await look();
      const instance = found && (await instanceOf(at, site, node, component, found));
      // One that is merely starting is waited for. One that keeps exiting gets a new instance, free of back-off.
      if (!found || staleness(found, digest, new Set()) || instance?.crashing) {
        await replace(found, digest, instance !== undefined && instance.complaint === undefined);
      }
      if (!(await at.host.service(KUBELET_UNIT)).active) await at.change.service(KUBELET_UNIT, 'restart');
      await awaitInstance(at, site, node, component).catch(putBack);
      await at.change.remove([previousPath(component)]);
    },
  };
}
