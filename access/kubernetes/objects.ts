// Typed views of API objects. Each keeps only the fields that Slipway reads, so a view is never sent back.
import { z } from 'zod';
import type { ApiObject, ObjectRef } from '../host.ts';

const strings = z.record(z.string(), z.string()).default({});

const metadata = z.object({
  name: z.string(),
  uid: z.string(),
  resourceVersion: z.string(),
  labels: strings,
  annotations: strings,
});

const conditions = z
  .array(
    z.object({ type: z.string(), status: z.string(), reason: z.string().optional(), message: z.string().optional() }),
  )
  .default([]);

const taint = z.object({
  key: z.string(),
  value: z.string().optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']),
  // Taints are patched as a whole list, and losing this would restart the clock of every toleration.
  timeAdded: z.string().optional(),
});

export const nodeSchema = z.object({
  metadata,
  spec: z
    .object({
      unschedulable: z.boolean().default(false),
      taints: z.array(taint).default([]),
      podCIDRs: z.array(z.string()).default([]),
    })
    .prefault({}),
  status: z
    .object({
      conditions,
      addresses: z.array(z.object({ type: z.string(), address: z.string() })).default([]),
      /** Both are empty until a kubelet has reported. */
      nodeInfo: z.object({ kubeletVersion: z.string().default(''), bootID: z.string().default('') }).prefault({}),
    })
    .prefault({}),
});
export type NodeView = z.infer<typeof nodeSchema>;

export const podSchema = z.object({
  metadata: metadata.extend({
    namespace: z.string(),
    deletionTimestamp: z.string().optional(),
    finalizers: z.array(z.string()).default([]),
    ownerReferences: z
      .array(
        z.object({
          apiVersion: z.string(),
          kind: z.string(),
          name: z.string(),
          controller: z.boolean().default(false),
        }),
      )
      .default([]),
  }),
  spec: z
    .object({
      nodeName: z.string().optional(),
      containers: z.array(z.object({ image: z.string().optional() })).default([]),
      volumes: z.array(z.object({ name: z.string(), emptyDir: z.object({}).optional() })).default([]),
    })
    .prefault({}),
  status: z
    .object({
      phase: z.string().default('Pending'),
      podIP: z.string().optional(),
      conditions,
      containerStatuses: z.array(z.object({ restartCount: z.number() })).default([]),
    })
    .prefault({}),
});
export type PodView = z.infer<typeof podSchema>;

export function nodeRef(name: string): ObjectRef {
  return { apiVersion: 'v1', kind: 'Node', name };
}

export function refOf({ apiVersion, kind, metadata: { namespace, name } }: ApiObject): ObjectRef {
  return { apiVersion, kind, name, ...(namespace === undefined ? {} : { namespace }) };
}

export function internalAddresses(node: NodeView): string[] {
  return node.status.addresses.filter(({ type }) => type === 'InternalIP').map(({ address }) => address);
}

export function isReady(nodeOrPod: NodeView | PodView): boolean {
  return nodeOrPod.status.conditions.some(({ type, status }) => type === 'Ready' && status === 'True');
}
