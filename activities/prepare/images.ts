// Images from a bundle, put into a host's runtime.
import { openBundle } from '../../access/artifacts/bundle.ts';
import { fullNameOf } from '../../cluster/image.ts';
import { GO } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { allImagesOf } from '../../cluster/supply.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { type LazyResource, runCommand } from './mend.ts';
import { ownsRuntime } from './record.ts';
import { INCOMING, send } from './send.ts';

const SEEN_SECONDS = 30;

// The kubelet never collects an image that containerd reports as pinned.
const INTO_CONTAINERD = `
run() { ctr --address "$SOCKET" --namespace k8s.io images "$@"; }
run import "$ARCHIVE"
run label "$IMAGE" io.cri-containerd.pinned=pinned
rm "$ARCHIVE"`;

const INTO_CRIO = 'podman load -q -i "$ARCHIVE"\nrm "$ARCHIVE"';

/** For a plan, so that no change begins that the bundle cannot finish. It reads only the bundle's index. */
export async function assertImagesBundled(at: Attempt, { settings }: Site, node: Node): Promise<void> {
  const path = at.locate(settings).artifacts?.bundle;
  if (path === undefined || node.imagePullPolicy === 'Never') return;
  const bundle = await openBundle(path);
  for (const image of allImagesOf(settings, node))
    bundle.find({ kind: 'image', name: fullNameOf(image), arch: node.arch });
}

export async function importImage(at: Attempt, node: Node, path: string, image: string): Promise<void> {
  const bundle = await openBundle(path);
  const content = await bundle.open(bundle.find({ kind: 'image', name: fullNameOf(image), arch: node.arch }));
  const archive = `${INCOMING}/${content.sha256}.tar`;
  at.waiting(`Importing ${image}.`);
  await send(at, { path: archive, mode: 0o600 }, content);
  const runtime = at.host.runtime(node.criSocket);
  const { name } = await runtime.version();
  const remedy = 'Check the free disk space. Images go into containerd through ctr, and into CRI-O through podman.';
  await runCommand(at, {
    script: name === 'cri-o' ? INTO_CRIO : INTO_CONTAINERD,
    env: { SOCKET: node.criSocket.replace('unix://', ''), ARCHIVE: archive, IMAGE: fullNameOf(image) },
    failure: { name: 'ImageImport', reason: `${image} could not be imported into ${name}.`, remedy },
  });
  // containerd's CRI side hears of an import a moment later.
  const unseen = wait('ImageImport', `${name} does not show ${image}, which was imported.`, remedy);
  await until(at, SEEN_SECONDS, async () => ((await runtime.hasImage(image)) ? GO : unseen));
}

/** The further images that the file names. Those of Kubernetes come when a release is staged. */
export function furtherImages(at: Attempt, { settings }: Site, node: Node): LazyResource {
  return (found) => {
    const { bundle: path, images = [] } = at.locate(settings).artifacts ?? {};
    if (path === undefined || node.imagePullPolicy === 'Never') return undefined;
    // A plan is made before Slipway's runtime runs.
    const has = (image: string) =>
      at.host
        .runtime(node.criSocket)
        .hasImage(image)
        .catch((error: unknown) => {
          if (ownsRuntime(settings, node, found)) return false;
          throw error;
        });
    return {
      async check() {
        const there = await Promise.all(images.map(has));
        const missing = images.filter((_, index) => !there[index]);
        return missing.map((what) => ({ what, reason: 'missing; imported from the bundle' }));
      },
      async apply(differences) {
        for (const { what } of differences) await importImage(at, node, path, what);
      },
    };
  };
}
