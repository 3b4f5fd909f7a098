// Who holds a kubeconfig. Its certificate names a group of its own, and only that group's binding gives it rights.
import type { OperationRecord } from './audit.ts';

export interface Grant {
  id: string;
  user: string;
  /** A ClusterRole. */
  role: string;
  /** Absent for the whole cluster. */
  namespace?: string;
  expiresAt: number;
  /** The hash of the CA that signed it. */
  ca?: string;
}

/** irrevocable: it needs no binding. unbound: its binding is gone, as after a restore. */
export type GrantState = 'active' | 'revoked' | 'irrevocable' | 'unbound';

export interface IssuedKubeconfig extends Grant {
  state: GrantState;
  /** Both are absent if the audit trail does not have it. */
  issuedAt?: number;
  issuedBy?: string;
}

export const groupOf = (id: string) => `slipway:kubeconfig:${id}`;

export const revokedIn = (records: OperationRecord[]) =>
  records.flatMap(({ kind, details }) => (kind === 'kubeconfig' ? (details.revoked ?? []) : []));

/** Those of the trail that have not expired, oldest first. One that can be revoked is `unbound` until its binding is seen. */
export function kubeconfigsIn(records: OperationRecord[], now: number): IssuedKubeconfig[] {
  const revoked = new Set(revokedIn(records));
  return records
    .filter(({ kind, details }) => kind === 'kubeconfig' && Date.parse(details.expires ?? '') > now)
    .map(({ id, details, startedAt, actor }): IssuedKubeconfig => {
      const { grant, user = '', role = 'cluster-admin', namespace, ca, expires = '' } = details;
      const state = grant === undefined ? 'irrevocable' : revoked.has(grant) ? 'revoked' : 'unbound';
      const terms = { user, role, namespace, ca, expiresAt: Date.parse(expires) };
      return { id: grant ?? id.slice(-8), ...terms, state, issuedAt: startedAt, issuedBy: actor.name };
    })
    .sort((a, b) => (a.issuedAt ?? 0) - (b.issuedAt ?? 0));
}
