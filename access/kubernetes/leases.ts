import { z } from 'zod';
import type { Kubernetes } from '../host.ts';

const leaseSchema = z.object({ spec: z.object({ renewTime: z.string(), holderIdentity: z.string().optional() }) });

/** Undefined for one that has never been held. */
export async function leaseOf(api: Kubernetes, namespace: string, name: string) {
  const lease = await api.get({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', namespace, name });
  return leaseSchema.safeParse(lease).data?.spec;
}

/** When a node's kubelet last reported, by its own clock. So only a change of it means anything. */
export async function heartbeatOf(api: Kubernetes, node: string): Promise<string | undefined> {
  return (await leaseOf(api, 'kube-node-lease', node))?.renewTime;
}
