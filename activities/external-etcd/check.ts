// Whether an API server on this host could use the external etcd. It only reads.
import type { Etcd } from '../../access/host.ts';
import { etcdPrefixOf } from '../../cluster/etcd.ts';
import { Failure, type Problem, refusal } from '../../cluster/problem.ts';
import { certificatesIn } from '../../cluster/rotation.ts';
import type { Site } from '../../cluster/site.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { bestOf, endpointsOf, ETCD_REMEDY } from './members.ts';

/** none: a cluster is being created. some: it runs. ours: it runs, and is being pointed at other data. */
export type Holding = 'none' | 'some' | 'ours';

/** Gives warnings. A running cluster can do without a member; a new one starts only on an etcd that is whole. */
export async function checkExternalEtcd(at: Attempt, site: Site, holding?: Holding): Promise<Problem[]> {
  const { external } = site.settings.kubeadm.etcd;
  if (!external) return [];
  const endpoints = await endpointsOf(at, external);
  const etcd = bestOf(endpoints);
  const unwell = endpoints.flatMap(({ complaint: reason }) =>
    reason === undefined ? [] : [{ name: 'ExternalEtcd', reason, remedy: ETCD_REMEDY }],
  );
  if (unwell.length === endpoints.length || (holding === 'none' && unwell.length > 0))
    throw new Failure('transient', ...unwell);
  const clusters = new Map(endpoints.flatMap(({ url, status }) => (status ? [[status.clusterId, url] as const] : [])));
  if (clusters.size > 1) {
    const reason = `These endpoints belong to different etcd clusters: ${[...clusters.values()].join(', ')}.`;
    throw refusal('ExternalEtcd', reason, 'List the members of one cluster.');
  }
  const objection = holding && (await objectionTo(etcd, site, holding));
  if (objection) throw new Failure('refused', { name: 'ExternalEtcdData', ...objection });
  return unwell;
}

async function objectionTo(etcd: Etcd, { settings, ca = '' }: Site, holding: Holding) {
  const prefix = etcdPrefixOf(settings);
  const taken = (await etcd.first(prefix)) !== undefined;
  if (holding === 'none') {
    if (!taken) return undefined;
    return {
      reason: `The external etcd already holds a Kubernetes cluster, under ${prefix}.`,
      remedy: `If that cluster runs, use \`slipway adopt\`. Otherwise give the API server another etcd-prefix, or delete the keys yourself with \`etcdctl del --prefix ${prefix}\`.`,
    };
  }
  const remedy =
    "Check etcd.external.endpoints and any etcd-prefix. If the data is lost, restore etcd's snapshot first.";
  if (!taken) return { reason: `The external etcd holds nothing under ${prefix}, but the cluster has run.`, remedy };
  if (holding === 'some') return undefined;
  const root = (await etcd.first(`${prefix}configmaps/kube-system/kube-root-ca.crt`))?.toString('latin1');
  // An operator's own configuration may encrypt ConfigMaps too.
  if (root === undefined || root.startsWith('k8s:enc:') || certificatesIn(ca).some((pem) => root.includes(pem.trim())))
    return undefined;
  return { reason: `What the external etcd holds under ${prefix} is a cluster with another CA.`, remedy };
}
