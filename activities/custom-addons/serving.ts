// With serverTLSBootstrap, a kubelet serves nothing until its request is approved, and Kubernetes approves none itself.
import type { Kubernetes } from '../../access/host.ts';
import type { ServingNode } from '../../cluster/kubelet-setting.ts';
import { GO, messageOf } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Difference } from '../resources/converge.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { apiOf, apiToChange } from '../runtime/clients.ts';
import { objectionTo, requestSchema, SIGNER, USER_PREFIX } from './signing-request.ts';

const KIND = { apiVersion: 'certificates.k8s.io/v1', kind: 'CertificateSigningRequest' };
const APPROVED = { type: 'Approved', status: 'True', reason: 'SlipwayApprove', message: 'Its names are its own.' };
const titleOf = (node: string) => `the serving certificate of ${node}`;

async function pending(api: Kubernetes, nodes: ServingNode[]) {
  return (await api.list(KIND, { fields: `spec.signerName=${SIGNER}` }))
    .map((object) => requestSchema.parse(object))
    .filter(({ status }) => status.conditions.length === 0)
    .map((request) => ({
      ...request.metadata,
      node: request.spec.username.slice(USER_PREFIX.length),
      objection: objectionTo(request, nodes),
    }));
}

export async function inspectServing(at: Attempt, site: Site, nodes: ServingNode[]): Promise<Difference[]> {
  const fit = (await pending(await apiOf(at, site), nodes)).filter(({ objection }) => objection === undefined);
  const names = [...new Set(fit.map(({ node }) => node))].sort();
  return names.map((name) => ({ what: titleOf(name), reason: 'awaits approval' }));
}

/** A kubelet that has just started may not have asked yet, so it goes on until each of the `awaited` answers. */
export async function approveServing(at: Attempt, site: Site, nodes: ServingNode[], awaited: string[]): Promise<void> {
  const api = await apiToChange(at, site);
  const silent = new Set(awaited);
  await until(at, site.settings.timeouts.tlsBootstrap, async () => {
    const requests = await pending(api, nodes);
    for (const { name, resourceVersion, node, objection } of requests) {
      if (objection !== undefined) continue;
      // With the version, only the very request that was checked is approved.
      const approval = { metadata: { resourceVersion }, status: { conditions: [APPROVED] } };
      await api.patchPart({ ...KIND, name }, 'approval', approval);
      at.did(`approved ${titleOf(node)}`);
    }
    for (const awaitedNode of silent) {
      try {
        await api.text(`/api/v1/nodes/${awaitedNode}/proxy/healthz`);
        silent.delete(awaitedNode);
      } catch (error) {
        const evidence = requests.flatMap(({ name, node, objection }) =>
          node === awaitedNode && objection ? `Request ${name} was not approved: ${objection}.` : [],
        );
        const remedy =
          'Look at `kubectl get csr`, and approve a request that you trust. Check that port 10250 is open.';
        const reason = `The kubelet on ${awaitedNode} does not serve yet: ${messageOf(error)}`;
        return { ...wait('KubeletServing', reason, remedy), evidence };
      }
    }
    return GO;
  });
}
