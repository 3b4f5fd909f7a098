// The Cluster document's fields on where a host's software comes from.
import { z } from 'zod';
import type { Artifact, ClusterConfiguration, Settings } from '../spec.ts';
import type { Supply } from '../supply.ts';
import type { Documents } from './documents.ts';
import * as is from './formats.ts';
import { resolvePath, type Surroundings } from './surroundings.ts';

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
  is.exact('VERSION/ARCH', 'Write one such as 1.34.3/amd64.', (text) => /^v?1\.\d+\.\d+\/(amd64|arm64)$/.test(text)),
  is.format(
    'a SHA-256 checksum',
    'Give its 64 hex digits.',
    (text) => /^(?:sha256:)?([\da-f]{64})$/.exec(text.toLowerCase())?.[1],
  ),
);

export const supplyFields = {
  artifacts: is
    .section({ kubelet: z.union([source, is.section({ source, checksums })]) })
    .optional()
    .describe('Where the kubelet comes from: a path or URL with {version} and {arch}.'),
};

export function readSupply(
  documents: Documents,
  _kubeadm: ClusterConfiguration,
  surroundings: Surroundings,
): Supply & Pick<Settings, 'kubeletArtifact'> {
  return { kubeletArtifact: readArtifact(documents, surroundings) };
}

/** `own` is what the host or its pool says. */
export function isPrepared(_settings: Settings, own: boolean | undefined): boolean {
  return own ?? false;
}

function readArtifact({ cluster }: Documents, surroundings: Surroundings): Artifact {
  const given = cluster?.value.artifacts?.kubelet ?? {};
  const { source = UPSTREAM_KUBELET, checksums = {} } = typeof given === 'string' ? { source: given } : given;
  if (source.startsWith('http://') && Object.keys(checksums).length === 0) {
    cluster?.place
      .at('artifacts', 'kubelet')
      .warn('Over plain HTTP, the published checksum proves nothing.', 'Use https, or give checksums.');
  }
  return {
    source: source.includes('://') ? source : resolvePath(source, surroundings),
    checksums: Object.fromEntries(Object.entries(checksums).map(([key, sum]) => [key.replace(/^v/, ''), sum])),
  };
}
