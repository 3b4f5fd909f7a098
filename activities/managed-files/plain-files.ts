import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { componentsOf, type Node } from '../../cluster/spec.ts';
import { hostPathsOf, inputFlagsOf, onHost } from '../../render/pod-flags.ts';
import { converge } from '../resources/converge.ts';
import { clearInbox, droppedFiles, keptBy, managedFiles } from '../resources/managed-files.ts';
import { readManifest } from '../resources/manifest.ts';
import type { Attempt } from '../runtime/attempt.ts';

/** Writes the files that nothing restarts for, and deletes those that were dropped. */
export async function plainFiles(at: Attempt, site: Site, node: Node): Promise<void> {
  const dropped = await droppedFiles(at, site, node, ['pods']);
  for (const component of dropped.length > 0 ? componentsOf(site.settings) : []) {
    const pod = (await readManifest(at, component))?.pod ?? {};
    const named = [...hostPathsOf(pod), ...inputFlagsOf(pod).map(({ value }) => onHost(pod, value))];
    const path = dropped.find((each) => named.includes(each));
    if (path) {
      const remedy = "Take it out of the component's settings too, and apply with every phase.";
      throw refusal('ManagedFile', `${path} is not deleted, because ${component} still uses it.`, remedy);
    }
  }
  await converge(at, managedFiles(at, site, node, 'nobody'));
  await clearInbox(at, keptBy('nobody', site, node));
}
