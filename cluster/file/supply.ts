// The Cluster document's fields on where a host's software comes from.
import { z } from 'zod';
import type { ClusterConfiguration, Settings } from '../spec.ts';
import type { Supply } from '../supply.ts';
import { artifacts, readArtifacts } from './artifacts.ts';
import type { Documents } from './documents.ts';
import * as is from './formats.ts';
import { proxy, readProxy } from './proxy.ts';
import { readRegistries, registries } from './registries.ts';
import type { Surroundings } from './surroundings.ts';

const policy = is.section({
  swap: z.enum(['disable', 'keep']).describe('Default: disable, unless the kubelet has failSwapOn: false.'),
  selinux: z
    .enum(['permissive', 'keep'])
    .describe(
      'For a host that enforces SELinux. Required where Slipway installs the runtime; elsewhere the default is keep.',
    ),
  firewall: z.enum(['open', 'keep']).describe('Whether firewalld or ufw is opened for the cluster. Default: open.'),
  runtime: z
    .enum(['adopt', 'keep'])
    .describe('Whether Slipway takes over a containerd that it did not install. Default: keep.'),
});

export const supplyFields = {
  prepare: z
    .union([is.flag, policy])
    .optional()
    .describe('Whether, or how, Slipway installs a runtime and sets up the kernel on hosts. Default: true.'),
  artifacts: artifacts.optional().describe('Where binaries come from: paths or URLs with {version} and {arch}.'),
  registries: registries.optional().describe('Mirrors, CAs and logins, by the name of the registry.'),
  proxy: proxy.optional().describe('The HTTP proxy through which hosts reach the outside.'),
};

export function readSupply(
  { cluster }: Documents,
  kubeadm: ClusterConfiguration,
  surroundings: Surroundings,
): Supply & Pick<Settings, 'kubeletArtifact'> {
  if (!cluster) return readArtifacts({}, undefined, surroundings);
  const { value, place } = cluster;
  const addresses = value.hosts.flatMap(({ address, secondAddress }) => [address, secondAddress ?? []].flat());
  return {
    ...readArtifacts(value.artifacts ?? {}, place.at('artifacts'), surroundings),
    ...(value.registries && { registries: readRegistries(value.registries, place.at('registries'), surroundings) }),
    ...(value.proxy && { proxy: readProxy(value.proxy, place.at('proxy'), { kubeadm, addresses }, surroundings) }),
    ...(value.prepare === false && { preparation: { off: true } }),
    ...(typeof value.prepare === 'object' && { preparation: value.prepare }),
  };
}

/** `own` is what the host or its pool says. */
export function isPrepared(settings: Settings, own: boolean | undefined): boolean {
  return own ?? !settings.preparation?.off;
}
