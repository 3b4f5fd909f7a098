// Putting a release's binary and images on a host, while nothing that runs is touched.
import { readSecret } from '../../access/secret.ts';
import { parseImage } from '../../cluster/image.ts';
import { KUBELET_BINARY } from '../../cluster/paths.ts';
import { mayGetRuntime } from '../../cluster/preparation.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import { allImagesOf, systemImagesOf } from '../../cluster/supply.ts';
import { imagesOf } from '../../cluster/versions.ts';
import { importImage } from '../prepare/images.ts';
import { hasOwnRuntime } from '../prepare/record.ts';
import { preparation } from '../prepare/resources.ts';
import { ownRuntimeIsDown } from '../prepare/runtime.ts';
import { programFor, RELEASES } from '../prepare/send.ts';
import { converge } from '../resources/converge.ts';
import type { Attempt } from '../runtime/attempt.ts';

export { RELEASES };
export const stagedPath = (version: string) => `${RELEASES}/${version}/kubelet`;

export const kubeletArtifact = (at: Attempt, site: Site, node: Node) => programFor(at, site, node, 'kubelet');

/** Whether the installed binary is that of the site's version. */
export async function hasKubelet(at: Attempt, site: Site, node: Node): Promise<boolean> {
  const [artifact, digests] = await Promise.all([kubeletArtifact(at, site, node), at.host.digests([KUBELET_BINARY])]);
  return digests.get(KUBELET_BINARY) === artifact.sha256;
}

export async function stageKubelet(at: Attempt, site: Site, node: Node): Promise<void> {
  const path = stagedPath(site.settings.version);
  const [artifact, digests] = await Promise.all([
    kubeletArtifact(at, site, node),
    at.host.digests([KUBELET_BINARY, path]),
  ]);
  if ([...digests.values()].includes(artifact.sha256)) return;
  await at.change.deliver({ path, mode: 0o755 }, artifact);
  at.did(path);
}

/**
 * For a runtime that keeps its own settings. A runtime offers a pull's login to every mirror too, so there is none for
 * a registry with mirrors.
 */
async function loginFor(image: string, { registries }: Settings) {
  const { login, mirrors = [] } = registries?.find(({ name }) => name === parseImage(image)?.registry) ?? {};
  if (!login || mirrors.length > 0) return undefined;
  return { username: login.username, password: await readSecret(login.password) };
}

export async function stageImages(at: Attempt, site: Site, node: Node, more: string[] = []): Promise<void> {
  if (node.imagePullPolicy === 'Never') return;
  const settings = at.locate(site.settings);
  const bundle = settings.artifacts?.bundle;
  const runtime = at.host.runtime(node.criSocket);
  // Slipway's own containerd moves to the release's sandbox image, without which no pod starts again.
  const sandbox = !bundle && mayGetRuntime(node) ? [imagesOf(settings).pause] : [];
  const own = bundle ? allImagesOf(settings, node) : [...sandbox, ...systemImagesOf(settings, node.role)];
  for (const image of new Set([...own, ...more])) {
    if ((bundle !== undefined || node.imagePullPolicy !== 'Always') && (await runtime.hasImage(image))) continue;
    if (sandbox.includes(image) && !(await hasOwnRuntime(at, node))) continue;
    if (bundle) {
      await importImage(at, node, bundle, image);
    } else {
      at.waiting(`Pulling ${image}.`);
      await runtime.pull(image, await loginFor(image, settings));
    }
    at.did(image);
  }
}

export async function stage(at: Attempt, site: Site, node: Node, moreImages: string[] = []): Promise<void> {
  // One that an earlier change left unable to start would hold up the very upgrade whose file corrects it.
  if (await ownRuntimeIsDown(at, node)) await converge(at, ...preparation(at, site, node).rest);
  await Promise.all([stageKubelet(at, site, node), stageImages(at, site, node, moreImages)]);
}
