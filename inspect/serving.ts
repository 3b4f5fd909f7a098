// Finds an API server for a command that takes no lock. Workers are not asked, so one that is down costs no time.
import type { ClusterReader } from '../activities/runtime/contract.ts';
import { Failure } from '../cluster/problem.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import type { HostSpec } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';
import { runningSite, survey } from './survey.ts';

export interface Serving {
  /** Of the control-plane hosts only. */
  found: Survey;
  site: Site;
  /** Its API server has just answered. */
  server: HostSpec;
}

export async function serving({ cluster, read }: ClusterReader): Promise<Serving> {
  const hosts = cluster.hosts.filter(isControlPlane);
  const found = await survey(read, { ...cluster, hosts });
  const server = hosts.find(({ address }) => address === found.server);
  if (server) return { found, site: runningSite(cluster, found), server };
  if (!found.record && found.hosts.every(({ seen }) => seen)) {
    const reason = `No host belongs to cluster ${cluster.name} yet.`;
    throw new Failure('refused', { name: 'NoCluster', reason, remedy: 'Create or adopt it with `slipway apply`.' });
  }
  throw new Failure('transient', ...found.hosts.flatMap(({ problems }) => problems), {
    name: 'KubernetesAPI',
    reason: `No API server of cluster ${cluster.name} answers.`,
    remedy: '`slipway status` works without one, and says what is down.',
  });
}
