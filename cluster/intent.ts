// What someone wants done to a cluster. It holds nothing that was observed, and so cannot go stale.
import type { RotatedKey } from './rotation.ts';

export interface PlanOptions {
  /** Addresses, node names and pool names; empty for all. */
  limit: string[];
  phases: string[];
  skipPhases: string[];
  ignorePreflightErrors: string[];
  /** A folder with the user's own CAs, for a cluster that has none yet. */
  caFrom?: string;
}

export interface Script {
  text: string;
  timeoutSeconds: number;
}

export interface MaintenanceOptions {
  /** A host must be in one of `pools`, and match one of `limit`. Empty: any. */
  pools?: string[];
  limit?: string[];
  /** `title` is how the summary and the audit trail name it. */
  script?: Script & { title: string };
  reboot?: boolean;
  /** Begins a new round even if this command has left one unfinished. */
  afresh?: boolean;
}

/** The paths are those of the machine that runs the restore. */
export interface RestoreOptions {
  /** A file, or `latest` or the name or URL of a backup in the cluster's store. */
  path: string;
  keyFile: string;
  ignorePreflightErrors?: string[];
}

export interface RotationOptions {
  key: RotatedKey | 'all';
  /** A folder with the user's own CAs, on the machine that runs the rotation. */
  from?: string;
  /** Also restarts the users' pods that started with the former keys. */
  restartPods?: boolean;
}

/** A command, with all that it was given beside the cluster file. `dead` is how a removal was confirmed. */
export type Intent =
  | { command: 'apply'; options: PlanOptions }
  | { command: 'remove'; host: string; dead?: boolean }
  | { command: 'maintain'; options: MaintenanceOptions }
  | { command: 'restore'; options: RestoreOptions }
  | { command: 'rotate'; options: RotationOptions }
  /** With `whenDue`, only if a certificate expires soon, and by the change windows. */
  | { command: 'renew'; whenDue?: true }
  | { command: 'rollback' }
  | { command: 'reset' };

export const EVERYTHING: PlanOptions = { limit: [], phases: [], skipPhases: [], ignorePreflightErrors: [] };

/** In the claim. */
export interface StoredRequest {
  /** A digest of the cluster file that is the same on every machine. */
  file: string;
  invoked: Intent;
  /** The addresses of the hosts that were skipped before this operation began. */
  skipped: string[];
}
