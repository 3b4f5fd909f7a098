// The Cluster document's fields on where a host's software comes from.
import type { Supply } from '../cluster/sources.ts';
import type { ClusterConfiguration, Settings } from '../cluster/spec.ts';
import { readArtifacts } from './artifacts.ts';
import type { FileContext } from './context.ts';
import type { Documents } from './documents.ts';
import { readProxy } from './proxy.ts';
import { readRegistries } from './registries.ts';

export function readSupply(
  { cluster, absent }: Documents,
  kubeadm: ClusterConfiguration,
  context: FileContext,
): Supply & Pick<Settings, 'kubeletArtifact'> {
  if (!cluster) return readArtifacts({}, absent, context);
  const { value, place } = cluster;
  const addresses = value.hosts.flatMap(({ address, secondAddress }) => [address, secondAddress ?? []].flat());
  return {
    ...readArtifacts(value.artifacts ?? {}, place.at('artifacts'), context),
    ...(value.registries && { registries: readRegistries(value.registries, place.at('registries'), context) }),
    ...(value.proxy && { proxy: readProxy(value.proxy, place.at('proxy'), { kubeadm, addresses }, context) }),
    ...(value.prepare === false && { preparation: { off: true } }),
    ...(typeof value.prepare === 'object' && { preparation: value.prepare }),
  };
}

/** `own` is what the host or its pool says. */
export function isPrepared(settings: Settings, own: boolean | undefined): boolean {
  return own ?? !settings.preparation?.off;
}
