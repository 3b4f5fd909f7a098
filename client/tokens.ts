// Bootstrap tokens, for joining a node with stock kubeadm. None of this takes the cluster's lock.
import { randomInt } from 'node:crypto';
import type { Note } from '../cluster/audit.ts';
import { withoutCredentials } from '../cluster/log-text.ts';
import { hostPort } from '../cluster/net.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import { certificatesIn } from '../cluster/rotation.ts';
import type { Site } from '../cluster/site.ts';
import {
  type BootstrapToken,
  drawToken,
  idOf,
  parseId,
  parseToken,
  type Terms,
  termsOf,
  type TokenRequest,
} from '../cluster/tokens.ts';
import { serving } from '../inspect/serving.ts';
import { hashOfCa } from '../render/pki/x509.ts';
import type { ClusterClient } from './cluster.ts';

type Client = Pick<ClusterClient, 'cluster' | 'read' | 'recordIssue'>;

export const generateToken = (): string => drawToken((bound) => randomInt(bound));

/** As kubeadm prints it, with a hash of the public key of each certificate in the CA's file. */
export function joinCommand({ endpoint, ca = '' }: Pick<Site, 'endpoint' | 'ca'>, token: string): string {
  const pins = certificatesIn(ca).map((pem) => `--discovery-token-ca-cert-hash ${hashOfCa(pem)}`);
  return ['kubeadm join', hostPort(endpoint.host, endpoint.port), '--token', token, ...pins].join(' ');
}

/** The record comes first, so that no token ever works without one. */
export async function createToken(
  client: Client,
  request: TokenRequest & Note & { token?: string },
): Promise<BootstrapToken & { joinCommand: string }> {
  const token = request.token === undefined ? generateToken() : parseToken(request.token);
  termsOf(request, Date.now());
  const { found, site, server } = await serving(client);
  const id = idOf(token);
  if ((await client.read(server, 'listTokens', site)).tokens.some((each) => idOf(each.token) === id)) {
    const remedy = `Choose another, or run \`slipway token delete ${id}\` first.`;
    throw refusal('Token', `A token with the id ${id} exists.`, remedy);
  }
  // Bad terms were refused before any host was asked. The lifetime starts only now that one has answered.
  const terms = termsOf(request, Date.now());
  const details = {
    created: id,
    expires: terms.expiresAt === undefined ? 'never' : new Date(terms.expiresAt).toISOString(),
    usages: terms.usages.join(),
    groups: terms.groups.join(),
    ...(terms.description && { description: withoutCredentials(terms.description) }),
  };
  await client.recordIssue('token', details, request, found);
  await client.read(server, 'createToken', site, { token, ...terms });
  return { token, ...terms, joinCommand: joinCommand(site, token) };
}

export async function listTokens(client: Client): Promise<{ tokens: BootstrapToken[]; warnings: Problem[] }> {
  const { site, server } = await serving(client);
  const { tokens, malformed } = await client.read(server, 'listTokens', site);
  const warnings = malformed.map((name) => ({
    name: 'Token',
    reason: `The Secret ${name} has a token's type, but holds no token that fits its name.`,
    remedy: `Delete it with \`kubectl -n kube-system delete secret ${name}\`.`,
  }));
  return { tokens, warnings };
}

/** Takes ids or whole tokens. Neither a mistyped id nor a failed record keeps the others from being revoked. */
export async function deleteTokens(
  client: Client,
  given: string[],
  note: Note = {},
): Promise<{ deleted: string[]; unknown: string[]; warnings: Problem[] }> {
  const ids = [...new Set(given.map(parseId))];
  const { found, site, server } = await serving(client);
  const { tokens, malformed } = await client.read(server, 'listTokens', site);
  const exists = (id: string) =>
    tokens.some(({ token }) => idOf(token) === id) || malformed.includes(`bootstrap-token-${id}`);
  const [deleted, unknown] = [ids.filter(exists), ids.filter((id) => !exists(id))];
  const warnings: Problem[] = [];
  for (const id of deleted) {
    await client.read(server, 'deleteToken', site, id);
    await client.recordIssue('token', { deleted: id }, note, found).catch((error: unknown) => {
      if (!(error instanceof Failure)) throw error;
      warnings.push(...error.problems);
    });
  }
  return { deleted, unknown, warnings };
}

/** Whether the token would let a node join. */
export async function verifyToken(
  client: Client,
  given: string,
): Promise<{ id: string; ok: boolean; terms?: Terms; problems: Problem[] }> {
  const token = parseToken(given);
  const { site, server } = await serving(client);
  const outcome = await client.read(server, 'verifyToken', site, token);
  return { id: idOf(token), ok: outcome.problems.length === 0, ...outcome };
}
