// Takes a token through what `kubeadm join` would do with it, and changes nothing.
import { createHmac } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { Kubernetes } from '../../access/host.ts';
import { hostPort } from '../../cluster/net.ts';
import type { Problem } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { idOf, lackOf, NODE_GROUP, type Terms } from '../../cluster/tokens.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';
import { expirationOf, secretHalfOf, secretRef, tokenIn } from './secret.ts';

const NEW_TOKEN = 'Get a new one with `slipway token create --print-join-command`.';
/** A token that was made just now takes a moment to be signed, and to reach the API server's cache. */
const ROUNDS = 10;

const clusterInfoSchema = z.object({ data: z.record(z.string(), z.string()).default({}) });

/** A detached JWS, with the token's secret half as the key. */
function signs(token: string, content: string, jws: string): boolean {
  const [header = ''] = jws.split('.');
  const signed = `${header}.${Buffer.from(content).toString('base64url')}`;
  return jws === `${header}..${createHmac('sha256', secretHalfOf(token)).update(signed).digest('base64url')}`;
}

/** A joining node has no credentials yet, and trusts cluster-info because its token has signed it. */
async function discoveryProblems(at: Attempt, { ca }: Site, token: string): Promise<Problem[]> {
  const server = hostPort(at.contact.address, at.contact.bindPort);
  const path = '/api/v1/namespaces/kube-public/configmaps/cluster-info';
  const { status, body } = await at.host.get(`https://${server}${path}`, { ca });
  if (status !== 200) {
    const reason = `A node could not read cluster-info: without credentials, the API server answers ${status}.`;
    const remedy = 'Run `slipway apply` to put it back, and check that the API server allows anonymous requests.';
    return [{ name: 'ClusterInfo', reason, remedy }];
  }
  const { data } = clusterInfoSchema.parse(JSON.parse(body));
  if (signs(token, data.kubeconfig ?? '', data[`jws-kubeconfig-${idOf(token)}`] ?? '')) return [];
  const reason = `cluster-info has no valid signature by token ${idOf(token)}.`;
  const remedy = 'Check with `slipway status` that the controller manager runs, and that it has bootstrapsigner on.';
  return [{ name: 'TokenSignature', reason, remedy }];
}

const TOKEN_REVIEW = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview' };
const ACCESS_REVIEW = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview' };
const identitySchema = z.object({
  authenticated: z.literal(true),
  user: z.object({ username: z.string(), groups: z.array(z.string()).default([]) }),
});

const csr = { verb: 'create', group: 'certificates.k8s.io', resource: 'certificatesigningrequests' };
const configMap = (name: string) => ({ verb: 'get', resource: 'configmaps', namespace: 'kube-system', name });
/** What a join does as the token's user. */
const RIGHTS = {
  'read kubeadm-config': configMap('kubeadm-config'),
  'read kubelet-config': configMap('kubelet-config'),
  'look up its Node': { verb: 'get', resource: 'nodes' },
  'ask for a certificate': csr,
  'have it approved': { ...csr, subresource: 'nodeclient' },
};

/** The API server's own word on who the token is, and on what that user may do. */
async function accessProblems(api: Kubernetes, token: string, terms: Terms): Promise<Problem[]> {
  const identity = identitySchema.safeParse(await api.review(TOKEN_REVIEW, { token })).data;
  if (!identity) {
    const reason = `The API server does not accept token ${idOf(token)}, though its Secret is there.`;
    const remedy = "Check the API server's --enable-bootstrap-token-auth, its host's clock, and the token's groups.";
    return [{ name: 'TokenRejected', reason, remedy }];
  }
  const { username: user, groups } = identity.user;
  const answers = Object.entries(RIGHTS).map(async ([right, resourceAttributes]) => {
    const answer = await api.review(ACCESS_REVIEW, { user, groups, resourceAttributes });
    return z.object({ allowed: z.boolean() }).parse(answer).allowed ? [] : [right];
  });
  const denied = (await Promise.all(answers)).flat();
  if (denied.length === 0) return [];
  const reason = `With token ${idOf(token)} a node may not ${denied.join(', ')}.`;
  const remedy = terms.groups.includes(NODE_GROUP)
    ? "Run `slipway apply` to put back kubeadm's role bindings."
    : `Bind these rights to its groups, or create a token in ${NODE_GROUP}.`;
  return [{ name: 'TokenGroups', reason, remedy }];
}

/** With no problems, the token would let a node join. `terms` are told only for a token that is known. */
export async function verifyToken(
  at: Attempt,
  site: Site,
  token: string,
): Promise<{ terms?: Terms; problems: Problem[] }> {
  const [api, id] = [await apiOf(at, site), idOf(token)];
  const unknown = (why: string) => [
    { name: 'TokenUnknown', reason: `Token ${id} is unknown or expired: ${why}.`, remedy: NEW_TOKEN },
  ];
  const secret = await api.get(secretRef(id));
  const stored = secret && tokenIn(secret);
  if (!stored) return { problems: unknown('the cluster has no token with this id') };
  const { token: whole, ...terms } = stored;
  if (whole !== token) return { problems: unknown("the cluster's token with this id has another secret") };
  if (terms.expiresAt !== undefined && terms.expiresAt <= Date.now()) {
    return { terms, problems: unknown(`it expired at ${expirationOf(terms.expiresAt)}`) };
  }
  const lack = lackOf(terms);
  if (lack) return { terms, problems: [{ name: 'TokenUsages', reason: `Token ${id} ${lack}.`, remedy: NEW_TOKEN }] };
  for (let round = 1; ; round++) {
    const problems = [...(await discoveryProblems(at, site, token)), ...(await accessProblems(api, token, terms))];
    const early = problems.some(({ name }) => name === 'TokenSignature' || name === 'TokenRejected');
    if (!early || round === ROUNDS) return { terms, problems };
    await sleep(at.pollMs, undefined, { signal: at.signal });
  }
}
