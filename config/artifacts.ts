// The Cluster document's `artifacts`: where binaries and images come from.
import { z } from 'zod';
import { parseImage } from '../cluster/image.ts';
import { type Artifact, RUNTIME_PROGRAMS, type Supply } from '../cluster/sources.ts';
import type { Settings } from '../cluster/spec.ts';
import { UPSTREAM } from '../cluster/supply.ts';
import { resolvePath, type FileContext } from './context.ts';
import type { Place } from './diagnostic.ts';
import * as is from './formats.ts';

const UPSTREAM_KUBELET = 'https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubelet';

const source = is.format(
  'a path or an http(s) URL',
  'The placeholders are {version} and {arch}. A URL cannot hold a password or a query.',
  (text) => {
    const sample = text.replace(/\{(version|arch)}/g, 'x');
    if (!/^[^{}$\p{C}]+$/u.test(sample)) return undefined;
    if (!sample.includes('://')) return text;
    return /^https?:\/\/[^/@\s]+\/[^?#\s]*$/.test(sample) && URL.canParse(sample) ? text : undefined;
  },
  () => 'This',
);

const checksums = z.record(
  is.exact('VERSION/ARCH', 'Write one such as 1.34.3/amd64.', (text) => /^v?\d+\.\d+\.\d+\/(amd64|arm64)$/.test(text)),
  is.format(
    'a SHA-256 checksum',
    'Give its 64 hex digits.',
    (text) => /^(?:sha256:)?([\da-f]{64})$/.exec(text.toLowerCase())?.[1],
  ),
);

const version = is.format(
  'an exact version',
  'Give all three numbers, such as 1.7.28.',
  (text) => /^v?(\d+\.\d+\.\d+)$/i.exec(text)?.[1],
);
const release = z.union([source, is.section({ version, source, checksums })]);

export const image = is.format(
  'an image reference',
  'Write one such as quay.io/cilium/cilium:v1.18.2, in lower case and without https://.',
  (text) => parseImage(text)?.full,
);

export const artifacts = is.section({
  kubelet: z.union([source, is.section({ source, checksums })]),
  containerd: release,
  runc: release,
  cniPlugins: release,
  bundle: is.localPath.describe('A file from `slipway artifacts bundle`. All binaries and images then come from it.'),
  images: z.array(image).describe('Further images for the bundle and for every host, such as those of addons.'),
});

export function readArtifacts(
  given: z.output<typeof artifacts>,
  place: Place,
  context: FileContext,
): Pick<Settings, 'kubeletArtifact' | 'artifacts'> {
  function read(name: keyof typeof given, entry: string | Partial<Artifact>, upstream: string): Artifact {
    const { source = upstream, checksums = {} } = typeof entry === 'string' ? { source: entry } : entry;
    if (source.startsWith('http://') && Object.keys(checksums).length === 0) {
      place.at(name).warn('Over plain HTTP, the published checksum proves nothing.', 'Use https, or give checksums.');
    }
    return {
      source: source.includes('://') ? source : resolvePath(source, place.at(name, 'source'), context),
      checksums: Object.fromEntries(Object.entries(checksums).map(([key, sum]) => [key.replace(/^v/, ''), sum])),
    };
  }

  const rest: Supply['artifacts'] = {};
  for (const name of RUNTIME_PROGRAMS) {
    const entry = given[name];
    if (entry === undefined) continue;
    const version = typeof entry === 'string' ? undefined : entry.version;
    const artifact = read(name, entry, UPSTREAM[name].source);
    const keys = Object.keys(artifact.checksums);
    const used = version ?? UPSTREAM[name].version;
    if (keys.length > 0 && !keys.some((key) => key.startsWith(`${used}/`))) {
      place.at(name, 'checksums').error(`None of these is for ${used}, the version in use.`, 'Set version to match.');
    }
    rest[name] = { ...artifact, ...(version && { version }) };
  }
  if (given.bundle?.includes('://'))
    place.at('bundle').error('A bundle cannot be a URL.', 'Give a path on this machine.');
  if (given.bundle !== undefined) rest.bundle = resolvePath(given.bundle, place.at('bundle'), context);
  if (given.images?.length) rest.images = [...new Set(given.images)];
  return {
    kubeletArtifact: read('kubelet', given.kubelet ?? {}, UPSTREAM_KUBELET),
    ...(Object.keys(rest).length > 0 && { artifacts: rest }),
  };
}
