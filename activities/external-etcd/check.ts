// Whether an API server on this host could use the external etcd. It only reads.
import { Failure, type Problem } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Attempt } from '../attempt.ts';
import { bestOf, endpointsOf, ETCD_REMEDY } from './members.ts';

/** none: a cluster is being created. some: it runs. ours: it runs, and is being pointed at other data. */
export type Holding = 'none' | 'some' | 'ours';

/** Gives warnings. A running cluster can do without a member; a new one starts only on an etcd that is whole. */
export async function checkExternalEtcd(at: Attempt, site: Site, holding?: Holding): Promise<Problem[]> {
  const { external } = site.settings.kubeadm.etcd;
  if (!external) return [];
  const endpoints = await endpointsOf(at, external);
  bestOf(endpoints);
  const unwell = endpoints.flatMap(({ complaint: reason }) =>
    reason === undefined ? [] : [{ name: 'ExternalEtcd', reason, remedy: ETCD_REMEDY }],
  );
  if (unwell.length === endpoints.length || (holding === 'none' && unwell.length > 0))
    throw new Failure('transient', ...unwell);
  const clusters = new Map(endpoints.flatMap(({ url, status }) => (status ? [[status.clusterId, url] as const] : [])));
  if (clusters.size > 1) {
    const reason = `These endpoints belong to different etcd clusters: ${[...clusters.values()].join(', ')}.`;
    throw new Failure('refused', { name: 'ExternalEtcd', reason, remedy: 'List the members of one cluster.' });
  }
  return unwell;
}
