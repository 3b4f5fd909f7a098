// Putting a release's binary and images on a host, while nothing that runs is touched.
import { openArtifact } from '../access/artifact.ts';
import { KUBELET_BINARY, STATE } from '../cluster/paths.ts';
import { Failure } from '../cluster/problem.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import { componentsOf, type Node } from '../cluster/spec.ts';
import { imagesOf } from '../cluster/versions.ts';
import type { Attempt } from './attempt.ts';

export const RELEASES = `${STATE}/releases`;
export const stagedPath = (version: string) => `${RELEASES}/${version}/kubelet`;

export function kubeletArtifact(at: Attempt, { settings }: Site, node: Node) {
  return openArtifact(at.locate(settings.kubeletArtifact), settings.version, node.arch, at.cache).catch(
    (error: unknown) => {
      if (!(error instanceof Failure) || at.contact.queue === undefined) throw error;
      const note =
        'A host worker gets the kubelet by itself, so give a URL that the host can reach, or a path on the host.';
      throw new Failure(error.kind, ...error.problems.map((each) => ({ ...each, remedy: `${each.remedy} ${note}` })));
    },
  );
}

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
  await at.change.upload({ path, mode: 0o755, sha256: artifact.sha256 }, artifact.open());
  at.did(path);
}

async function stageImages(at: Attempt, { settings }: Site, node: Node): Promise<void> {
  if (node.imagePullPolicy === 'Never') return;
  const images = imagesOf(settings);
  const wanted = [
    ...(isControlPlane(node) ? componentsOf(settings).map((component) => images[component]) : []),
    ...(settings.kubeadm.proxy.disabled ? [] : [images['kube-proxy']]),
    // A drain may send CoreDNS to any host.
    ...(settings.kubeadm.dns.disabled ? [] : [images.coredns]),
  ];
  const runtime = at.host.runtime(node.criSocket);
  for (const image of wanted) {
    if (node.imagePullPolicy !== 'Always' && (await runtime.hasImage(image))) continue;
    at.waiting(`Pulling ${image}.`);
    await runtime.pull(image);
    at.did(image);
  }
}

export async function stage(at: Attempt, site: Site, node: Node): Promise<void> {
  await Promise.all([stageKubelet(at, site, node), stageImages(at, site, node)]);
}
