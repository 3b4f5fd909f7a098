// The argument of each operation's workflow: what its plan found, and so good for one start only.
import type { Actor, AuditRequest, Confirmation, Source } from './audit.ts';
import type { HandOver } from './hand-over.ts';
import type { StoredRequest } from './intent.ts';
import type { OperationInput } from './operation.ts';
import type { Phase } from './phases.ts';
import type { HostPlan, PlanBasis, Removals } from './plan.ts';
import type { ClusterRecord } from './records.ts';
import type { RotatedKey } from './rotation.ts';
import type { Cluster, HostSpec } from './spec.ts';

export interface OperationParams {
  cluster: Cluster;
  basis: PlanBasis;
  /** The first pause between attempts; it doubles each time. */
  backoffMs: number;
  audit: AuditRequest;
  /** For the claim. */
  stored?: StoredRequest;
  /** The id of a resting operation on another Temporal server, whose claim this one may take. */
  displaces?: string;
  handOver?: HandOver;
  rollout?: StartTerms['rollout'];
  /** Tests make it small. */
  batchSize?: number;
}

export interface ApplyParams extends OperationParams {
  hosts: (Pick<HostPlan, 'address' | 'action' | 'dropsMember'> & {
    phases: Phase[];
    firewall?: true;
    files?: true;
    learner?: true;
  })[];
  upgrades: string[];
  /** The phases with changes to API objects. */
  objects: Phase[];
  removals: Removals;
  skip: Phase[];
  /** It leaves out no control-plane host and no vital phase, so afterwards the control plane runs what the file says. */
  whole: boolean;
  supplied?: SuppliedCas;
  ignorePreflightErrors: string[];
}

export interface RemoveParams extends OperationParams {
  host: HostSpec & { name: string };
  /** It did not answer, and the operator confirmed that it is gone. */
  dead: boolean;
  /** Another system answers at its address, so there is nothing left there to wipe. */
  replaced: boolean;
}

export interface ResetParams extends OperationParams {
  /** Addresses. */
  hosts: string[];
  /** The id of an earlier cluster of this name, if it is that one's hosts that are wiped. */
  former?: string;
}

export interface RenewParams extends OperationParams {
  inWindows?: true;
}

export interface RotateParams extends OperationParams {
  keys: RotatedKey[];
  supplied?: SuppliedCas;
  restartPods: boolean;
  /** The present CAs have expired. */
  expired: boolean;
}

/** A folder on the executor's machine, and the digest of the certificates that were confirmed. */
export interface SuppliedCas {
  folder: string;
  digest: string;
}

export interface RestoreParams extends OperationParams {
  /** By path, the digests of the backup's shared keys. */
  authorities: Record<string, string>;
  /** The ids of the kubeconfigs that were revoked, whose bindings the backup may hold. */
  revoked: string[];
  backup: BackupRef;
  /** The backup's, brought in line with the hosts that there are now. Its `seed` gets the snapshot. */
  record: ClusterRecord;
  /** What to add to the snapshot's revision. */
  bump: number;
  snapshotBytes: number;
  /** The addresses of the hosts for which the backup holds files of the user's own. */
  withFiles: string[];
  /** The addresses of the hosts that hold nothing of the cluster. */
  fresh: string[];
  /** The Nodes of control-plane hosts that are gone. */
  replaced: string[];
  ignorePreflightErrors: string[];
}

/** Files on the executor's machine. */
export interface BackupRef {
  path: string;
  keyFile: string;
  /** Tells this backup from any other that is put at the path. */
  id?: string;
}

export type Input<R extends OperationParams> = OperationInput & R;

/** Who starts an operation, and how. */
export interface StartTerms {
  actor: Actor;
  reason?: string;
  confirmation?: Confirmation;
  source?: Source;
  /** The id of a resting operation on another Temporal server, whose claim this one may take. */
  displaces?: string;
  /** The fleet's rollout that it is part of, and that workflow's run. */
  rollout?: { fleet: string; id: string; run: string; approver?: string };
  backoffMs?: number;
  batchSize?: number;
}
