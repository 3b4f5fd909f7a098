// What would stop the drains of an operation, found before it begins.
import type { Read } from '../activities/runtime/contract.ts';
import { messageOf, type Problem } from '../cluster/problem.ts';
import { rolloutOf } from '../cluster/site.ts';
import type { Cluster, HostSpec } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';
import { runningSite } from '../inspect/survey.ts';

/** They are warnings, since pods come and go before a host has its turn. */
export async function rehearseDrains(
  read: Read,
  cluster: Cluster,
  survey: Survey,
  hosts: HostSpec[],
): Promise<Problem[]> {
  const server = cluster.hosts.find(({ address }) => address === survey.server);
  const nodes = hosts.flatMap((host) =>
    host.name ? [{ name: host.name, host: host.address, policy: rolloutOf(cluster, host).drain }] : [],
  );
  if (nodes.length === 0) return [];
  const unknown = (why: string) => [
    { name: 'Drain', reason: `The drains could not be rehearsed: ${why}`, remedy: 'Plan again once it answers.' },
  ];
  if (!server) return unknown('no API server answers.');
  return read(server, 'drainObstacles', runningSite(cluster, survey), nodes).catch((error: unknown) =>
    unknown(messageOf(error)),
  );
}
