// The builtin network on one host.
import { isIpv6 } from '../cluster/net.ts';
import { NETWORK_UNIT, ROUTE_PROTOCOL } from '../cluster/paths.ts';
import type { Site } from '../cluster/site.ts';
import type { Node } from '../cluster/spec.ts';
import type { LiveNode } from '../cluster/survey.ts';
import { NETWORK_FILES, networkFiles } from '../render/network.ts';
import { stampDropIn } from '../render/stamp.ts';
import type { Attempt } from './attempt.ts';
import { converge, type Resource } from './converge.ts';
import { files } from './resources/files.ts';
import { runningService } from './resources/service.ts';

export type PodRange = Pick<LiveNode, 'name' | 'addresses' | 'podCidrs'>;

export function networkResources(at: Attempt, site: Site, node: Node, ranges: PodRange[]): Resource[] {
  const own = ranges.find(({ name }) => name === node.name);
  if (!own || own.podCidrs.length === 0) return [];
  const routes = ranges
    .filter((range) => range !== own)
    .flatMap(({ addresses, podCidrs }) =>
      podCidrs.flatMap((to) => {
        const via = addresses.find((address) => isIpv6(address) === to.includes(':')) ?? addresses[0];
        return via === undefined ? [] : [{ to, via }];
      }),
    );
  const restart = () => at.change.service(NETWORK_UNIT, 'restart');
  const inKernel: Resource = {
    async check(pending) {
      if (pending.has(NETWORK_UNIT)) return [];
      const present = new Set((await at.host.routes(ROUTE_PROTOCOL)).map(({ to, via }) => `${to} ${via}`));
      const missing = routes.filter(({ to, via }) => !present.has(`${to} ${via}`));
      return missing.map(({ to, via }) => ({ what: `route to ${to} via ${via}`, reason: 'missing' }));
    },
    apply: restart,
  };
  return [
    files(at, [stampDropIn(NETWORK_UNIT, NETWORK_FILES), ...networkFiles(site.settings, node, own.podCidrs, routes)]),
    runningService(at, { unit: NETWORK_UNIT, inputs: NETWORK_FILES }, restart),
    inKernel,
  ];
}

export function network(at: Attempt, site: Site, node: Node, ranges: PodRange[]): Promise<void> {
  return converge(at, ...networkResources(at, site, node, ranges));
}
