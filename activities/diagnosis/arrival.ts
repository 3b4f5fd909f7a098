// Why a Node does not arrive, seen from its own host.
import { causeIn } from '../../cluster/cause.ts';
import { hostPort, splitHostPort } from '../../cluster/net.ts';
import type { Problem } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { componentProblem } from '../../inspect/diagnosis/components.ts';
import { kubeletEntryOf } from '../../render/pki/kubeconfigs.ts';
import { kubeletLog } from '../node/kubelet-health.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { kubelet, runtime, runtimeUnitOf } from './examine.ts';

export interface Arrival {
  /** What keeps it away for as long as it lasts. */
  obstacle?: Problem;
  /** The API server that the kubelet dials, if that is the obstacle. */
  server?: { host: string; port: number };
  /** The kubelet's last error, with the lines before it. */
  cause?: string;
  lines: string[];
}

export async function examineArrival(at: Attempt, site: Site, node: Node): Promise<Arrival> {
  const url = kubeletEntryOf(site.settings, node, site.endpoint).server;
  const { host, port = 443 } = splitHostPort(url.replace('https://', ''));
  const [engine, agent, met, log] = await Promise.all([
    runtime(at, node),
    kubelet(at, site, node),
    at.host.probe(host, port),
    kubeletLog(at, node),
  ]);
  const down = [{ name: 'runtime', ...engine } as const, { name: 'kubelet', ...agent } as const].find(
    ({ state }) => state === 'stopped' || state === 'exiting',
  );
  if (down) return { obstacle: componentProblem(down, runtimeUnitOf(node)), lines: [] };
  if (met === 'open') return causeIn(log, 'running');
  const obstacle = {
    name: 'EndpointUnreachable',
    reason: `${node.name} cannot reach ${hostPort(host, port)}: ${met === 'closed' ? 'refused' : 'no answer'}.`,
    remedy: 'Let the host through to that address and port, in its own firewall and any on the way. Then retry.',
  };
  return { obstacle, server: { host, port }, lines: [] };
}
