// What someone wants done to a cluster. It holds nothing that was observed, and so cannot go stale.

export interface PlanOptions {
  /** Addresses, node names and pool names; empty for all. */
  limit: string[];
  phases: string[];
  skipPhases: string[];
  ignorePreflightErrors: string[];
}

export interface Script {
  text: string;
  timeoutSeconds: number;
}

/** A command, with all that it was given beside the cluster file. */
export type Intent =
  | { command: 'apply'; options: PlanOptions }
  | { command: 'remove'; host: string; dead: boolean }
  | {
      command: 'maintain';
      options: { pools: string[]; limit: string[]; script?: Script & { title: string }; reboot: boolean };
    }
  | { command: 'reset' | 'renew' };

/** In the claim. */
export interface StoredRequest {
  /** A digest of the cluster file that is the same on every machine. */
  file: string;
  invoked: Intent;
  /** The addresses of the hosts that were skipped before this operation began. */
  skipped: string[];
}
