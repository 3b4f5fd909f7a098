// Whether a control-plane component does its job. Its health endpoint says only that it runs.
import { z } from 'zod';
import type { Kubernetes } from '../../access/host.ts';
import { leaseOf } from '../../access/kubernetes/leases.ts';
import type { JsonObject } from '../../cluster/json.ts';
import { GO, messageOf } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Component, Node } from '../../cluster/spec.ts';
import { commandOf } from '../../render/pod-flags.ts';
import { whyNoPods } from '../control-plane/pod-creation.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';
import { READ_THE_LOG } from './instance.ts';

/** Several times as long as a lease takes to pass to a new leader. */
const LEADER_SECONDS = 60;
/** Meanwhile it fails its share of the cluster's requests. */
const SERVER_SECONDS = 15;
/** A leader starts its controllers, and may exit over their settings, only after its first. */
const RENEWALS = 3;

const ACCESS_REVIEW = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview' };
const answerSchema = z.object({ allowed: z.boolean() });

/** Slipway's own certificate passes any authorizer, so the API server is asked about those of others. */
async function apiComplaint(api: Kubernetes, { name }: Node): Promise<string | undefined> {
  const clients = [
    { user: `system:node:${name}`, groups: ['system:nodes'], namespace: 'kube-node-lease', name },
    { user: 'system:kube-controller-manager', groups: [], namespace: 'kube-system', name: 'kube-controller-manager' },
  ];
  for (const { user, groups, ...lease } of clients) {
    const resourceAttributes = { verb: 'update', group: 'coordination.k8s.io', resource: 'leases', ...lease };
    const answer = await api.review(ACCESS_REVIEW, { user, groups, resourceAttributes });
    if (!answerSchema.parse(answer).allowed) return `it does not let ${user} renew its lease`;
  }
  const refusal = await whyNoPods(api);
  return refusal && `it lets no pod be created. ${refusal.replace(/\.$/, '')}`;
}

/** Whether the new instance must prove its duty. It need not where the running one fails it too. */
export async function owesDuty(
  at: Attempt,
  site: Site,
  node: Node,
  component: Component,
  { from, to, newFiles }: { from: JsonObject; to: JsonObject; newFiles: boolean },
): Promise<boolean> {
  const command = commandOf(to);
  if (component === 'etcd' || (!newFiles && commandOf(from).join() === command.join())) return false;
  // These move the lease, or do without one.
  if (command.some((word) => /^--(config|leader-elect-|leader-elect=false)/.test(word))) return false;
  try {
    const api = await apiOf(at, site);
    if (component === 'kube-apiserver') return (await apiComplaint(api, node)) === undefined;
    return (await leaseOf(api, 'kube-system', component)) !== undefined;
  } catch {
    return false;
  }
}

export async function awaitDuty(at: Attempt, site: Site, node: Node, component: Component): Promise<void> {
  const api = await apiOf(at, site);
  const renewals = new Map<string | undefined, Set<string>>();

  async function leaderComplaint(): Promise<string | undefined> {
    const { holderIdentity, renewTime = '' } = (await leaseOf(api, 'kube-system', component)) ?? {};
    const seen = (renewals.get(holderIdentity) ?? new Set<string>()).add(renewTime);
    renewals.set(holderIdentity, seen);
    return seen.size >= RENEWALS ? undefined : 'no instance keeps the lead';
  }

  const seconds = Math.min(
    component === 'kube-apiserver' ? SERVER_SECONDS : LEADER_SECONDS,
    site.settings.timeouts.controlPlaneComponentHealthCheck,
  );
  await until(at, seconds, async () => {
    const complaint = await (component === 'kube-apiserver' ? apiComplaint(api, node) : leaderComplaint()).catch(
      (error: unknown) => `it fails a request. ${messageOf(error).replace(/\.$/, '')}`,
    );
    return complaint ? wait('ComponentHealth', `${component} runs, but ${complaint}.`, READ_THE_LOG) : GO;
  });
}
