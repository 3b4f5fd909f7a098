// Bootstrap tokens. They are no part of any operation, so these need no claim on the cluster.
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { type BootstrapToken, idOf } from '../../cluster/tokens.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';
import { SECRET_TYPE, secretOf, secretRef, SECRETS, tokenIn } from './secret.ts';

export { verifyToken } from './trial.ts';

/** `malformed` names the Secrets of a token's type that hold none. */
export async function listTokens(at: Attempt, site: Site): Promise<{ tokens: BootstrapToken[]; malformed: string[] }> {
  const secrets = await (await apiOf(at, site)).list(SECRETS, { fields: `type=${SECRET_TYPE}` });
  return {
    tokens: secrets.flatMap((secret) => tokenIn(secret) ?? []),
    malformed: secrets.filter((secret) => !tokenIn(secret)).map(({ metadata }) => metadata.name),
  };
}

/** The very same token may be there from a call whose reply was lost. Another is never replaced. */
export async function createToken(at: Attempt, site: Site, wanted: BootstrapToken): Promise<void> {
  const [api, id] = [await apiOf(at, site), idOf(wanted.token)];
  const found = await api.get(secretRef(id));
  if (!found) return api.apply(secretOf(wanted));
  if (tokenIn(found)?.token === wanted.token) return;
  const remedy = `Choose another, or run \`slipway token delete ${id}\` first.`;
  throw refusal('Token', `A token with the id ${id} exists.`, remedy);
}

export async function deleteToken(at: Attempt, site: Site, id: string): Promise<void> {
  await (await apiOf(at, site)).delete(secretRef(id));
}
