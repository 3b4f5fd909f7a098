import { z } from 'zod';
import { type Fact, fact, NONE, section } from './description.ts';
import { conditionFacts, conditions, identityFacts, listOf, metadata, metadataOf, pairs } from './metadata.ts';
import { statusFacts, text, textMap, texts } from './metadata.ts';

const node = z.object({
  metadata,
  spec: z
    .object({
      unschedulable: z.boolean().default(false),
      providerID: text,
      podCIDRs: texts,
      taints: listOf(z.object({ key: text, value: text, effect: text })),
    })
    .prefault({}),
  status: z
    .object({
      conditions,
      addresses: listOf(z.object({ type: text, address: text })),
      capacity: textMap,
      allocatable: textMap,
      nodeInfo: z.record(z.string(), z.unknown()).default({}),
    })
    .prefault({}),
});

const SYSTEM_INFO = {
  machineID: 'Machine ID',
  systemUUID: 'System UUID',
  bootID: 'Boot ID',
  kernelVersion: 'Kernel Version',
  osImage: 'OS Image',
  operatingSystem: 'Operating System',
  architecture: 'Architecture',
  containerRuntimeVersion: 'Container Runtime Version',
  kubeletVersion: 'Kubelet Version',
  kubeProxyVersion: 'Kube-Proxy Version',
};

function rolesOf(labels: Record<string, string>): string {
  const roles = Object.entries(labels).map(([key, value]) =>
    key === 'kubernetes.io/role' ? value : /^node-role\.kubernetes\.io\/(.*)/.exec(key)?.[1],
  );
  return [...new Set(roles.filter(Boolean))].sort().join() || NONE;
}

/** `pods` are those on the node that have not finished. */
export function nodeFacts(object: unknown, { pods }: { pods: unknown[] }, now: number): Fact[] {
  const { metadata: meta, spec, status } = node.parse(object);
  const taints = spec.taints
    .sort((a, b) => (`${a.effect},${a.key}` < `${b.effect},${b.key}` ? -1 : 1))
    .map(({ key, value, effect }) => `${key}${value && `=${value}`}:${effect}`);
  const system = Object.entries(SYSTEM_INFO).map(([key, label]) => fact(label, text.parse(status.nodeInfo[key])));
  const podNames = pods.map(metadataOf).map(({ namespace, name }) => `${namespace}/${name}`);
  return [
    identityFacts(meta),
    statusFacts(meta, undefined, now),
    fact('Roles', rolesOf(meta.labels)),
    fact('Taints', taints),
    fact('Unschedulable', spec.unschedulable),
    fact('ProviderID', spec.providerID),
    fact('PodCIDRs', spec.podCIDRs.join()),
    conditionFacts(status.conditions),
    section('Addresses', ...status.addresses.map(({ type, address }) => fact(type, address))),
    section('System Info', ...system),
    fact('Capacity', pairs(status.capacity).join(', ')),
    fact('Allocatable', pairs(status.allocatable).join(', ')),
    fact('Non-terminated Pods', podNames),
  ].flat();
}
