// A bootstrap token as the Secret that kubeadm writes and the API server reads.
import { z } from 'zod';
import type { ApiObject, ObjectRef } from '../../access/host.ts';
import { type BootstrapToken, idOf, isToken, USAGES } from '../../cluster/tokens.ts';
import { harmless } from '../../inspect/describe/description.ts';
import { SYSTEM_NAMESPACE } from '../../render/output.ts';

export const SECRET_TYPE = 'bootstrap.kubernetes.io/token';
export const SECRETS = { apiVersion: 'v1', kind: 'Secret', namespace: SYSTEM_NAMESPACE };
export const secretRef = (id: string): ObjectRef => ({ ...SECRETS, name: `bootstrap-token-${id}` });
export const secretHalfOf = (token: string) => token.slice(token.indexOf('.') + 1);
/** To the second, as kubeadm writes it. */
export const expirationOf = (time: number) => `${new Date(time).toISOString().slice(0, 19)}Z`;

export function secretOf({ token, usages, groups, description, expiresAt }: BootstrapToken): ApiObject {
  const fields = {
    'token-id': idOf(token),
    'token-secret': secretHalfOf(token),
    description,
    expiration: expiresAt === undefined ? '' : expirationOf(expiresAt),
    'auth-extra-groups': groups.join(),
    ...Object.fromEntries(usages.map((usage) => [`usage-bootstrap-${usage}`, 'true'])),
  };
  const data = Object.entries(fields)
    .filter(([, value]) => value !== '')
    .map(([key, value]) => [key, Buffer.from(value).toString('base64')] as const);
  const { apiVersion, kind, ...metadata } = secretRef(idOf(token));
  return { apiVersion, kind, metadata, type: SECRET_TYPE, data: Object.fromEntries(data) };
}

const secretSchema = z.object({ type: z.string().optional(), data: z.record(z.string(), z.string()).default({}) });

/** Undefined for a Secret that the API server would not take for a token. */
export function tokenIn(secret: ApiObject): BootstrapToken | undefined {
  const { type, data } = secretSchema.parse(secret);
  const field = (key: string) => Buffer.from(data[key] ?? '', 'base64').toString();
  const token = `${field('token-id')}.${field('token-secret')}`;
  if (type !== SECRET_TYPE || !isToken(token) || secret.metadata.name !== secretRef(idOf(token)).name) return undefined;
  const expiration = field('expiration');
  const readable = z.iso.datetime({ offset: true }).safeParse(expiration).success;
  return {
    token,
    usages: USAGES.filter((usage) => field(`usage-bootstrap-${usage}`) === 'true'),
    groups: field('auth-extra-groups').split(',').filter(Boolean).map(harmless).sort(),
    description: harmless(field('description')),
    // The API server takes an expiry that it cannot read as past.
    expiresAt: expiration === '' ? undefined : readable ? Date.parse(expiration) : 0,
  };
}
