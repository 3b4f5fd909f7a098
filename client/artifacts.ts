// What a cluster file needs from outside, and a bundle of it. Neither touches a host.
import { createHash } from 'node:crypto';
import type { Readable } from 'node:stream';
import { openArtifact } from '../access/artifacts/artifact.ts';
import { type Part, titleOf, writeBundle } from '../access/artifacts/bundle.ts';
import { pullImage } from '../access/artifacts/registry.ts';
import { hopsOf, neverBackwards, stopoverSettings } from '../cluster/gates/skew.ts';
import { fullNameOf } from '../cluster/image.ts';
import { Failure } from '../cluster/problem.ts';
import { RUNTIME_PROGRAMS } from '../cluster/sources.ts';
import type { Cluster, Settings } from '../cluster/spec.ts';
import { allImagesOf, type ProgramName, releaseOfProgram, sourceOf } from '../cluster/supply.ts';
import { imagesOf, restoreImageOf } from '../cluster/versions.ts';

export interface ArtifactScope {
  archs: ('amd64' | 'arm64')[];
  /** The version that the cluster runs, if the artifacts are for an upgrade. */
  from?: string;
}

export type Needed =
  | { kind: 'binary'; name: ProgramName; version: string; arch: string; source: string }
  | { kind: 'image'; name: string; arch: string };

export function listArtifacts({ settings, hosts, upgradePath }: Cluster, { archs, from }: ArtifactScope): Needed[] {
  const order = neverBackwards(from, settings.version);
  if (order.verdict !== 'go') throw new Failure('refused', { ...order, remedy: 'Check --from and kubernetesVersion.' });
  // A control-plane host that joins during an upgrade starts at the old version.
  const versions = from === undefined ? [settings.version] : [from, ...hopsOf(from, settings.version, upgradePath)];
  const releases = versions.map((version) => ({ ...settings, version }));
  const programs = [
    ...releases.map((each) => ({ name: 'kubelet' as const, release: releaseOfProgram(each, 'kubelet') })),
    ...(hosts.some(({ prepare }) => prepare) ? RUNTIME_PROGRAMS : []).map((name) => ({
      name,
      release: releaseOfProgram(settings, name),
    })),
  ];
  const imagesFor = (each: Settings) => [
    ...allImagesOf(each, { role: 'control-plane' }),
    ...(each.kubeadm.etcd.external ? [] : [restoreImageOf(each)]),
  ];
  const stopovers = releases.flatMap((each, index) => stopoverSettings(releases[index - 1] ?? each, each) ?? []);
  const images = new Set(
    [...releases.flatMap(imagesFor), ...stopovers.map((each) => imagesOf(each).etcd)].map(fullNameOf),
  );
  return archs.flatMap((arch): Needed[] => [
    ...programs.map(({ name, release }): Needed => {
      const { version } = release;
      return { kind: 'binary', name, version, arch, source: sourceOf(release, version, arch) };
    }),
    ...[...images].map((name): Needed => ({ kind: 'image', name, arch })),
  ]);
}

async function gather({ settings }: Cluster, needed: Needed, cache: string): Promise<Part & { open: () => Readable }> {
  const { kind, name, arch } = needed;
  if (needed.kind === 'binary') {
    const { version } = needed;
    const content = await openArtifact(releaseOfProgram(settings, needed.name), version, arch, cache, settings);
    return { kind, name, version, arch, sha256: content.sha256, size: content.size, open: () => content.open() };
  }
  const open = await pullImage(name, arch, cache, settings);
  const chunks: AsyncIterable<Buffer> = open();
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of chunks) {
    hash.update(chunk);
    size += chunk.length;
  }
  return { kind, name, arch, sha256: hash.digest('hex'), size, open };
}

/** Downloads stay in `cache`, so after a break only the rest is fetched. */
export async function bundleArtifacts(
  cluster: Cluster,
  scope: ArtifactScope,
  { path, cache, progress }: { path: string; cache: string; progress: (title: string) => void },
): Promise<{ sha256: string; parts: Part[] }> {
  const parts = [];
  for (const needed of listArtifacts(cluster, scope)) {
    progress(titleOf(needed));
    parts.push(await gather(cluster, needed, cache));
  }
  return { sha256: await writeBundle(path, parts), parts: parts.map(({ open, ...part }) => part) };
}
