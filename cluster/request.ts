// The workflows that a long-lived worker runs from an intent: `request`, `backup` and `drift`.
import type { Webhook } from './alerts.ts';
import type { Actor, Note } from './audit.ts';
import type { Input, OperationParams, StartTerms } from './inputs.ts';
import type { Intent } from './intent.ts';
import type { Progress } from './operation.ts';
import type { Problem } from './problem.ts';
import type { Cluster } from './spec.ts';

/** What lets it act. Its input is sealed to its workflow id, so all that a copy can do is run again under that id. */
export type Authority =
  /** A person has confirmed the plan with this digest. It no longer fits once any operation has run. */
  | { confirmed: string }
  /** It waits for an approval, which counts in one run only. */
  | { approval: true }
  /** The id of the run that starts it as a child. */
  | { parent: string }
  | { schedule: true };

export interface UnattendedInput {
  format: 1;
  /** The name of a workflow is not sealed, and this is. */
  workflow: 'request' | 'backup' | 'drift';
  /** The cluster's name. */
  cluster: string;
  authority: Authority;
}

export interface RequestInput extends UnattendedInput {
  intent: Intent;
  terms: StartTerms;
  /** While another operation holds the cluster. */
  ifBusy: 'wait' | 'report';
  /** It runs only if its plan still has this digest. */
  plan?: string;
  /** By address: the SSH keys that a command met, which the worker may not know. */
  hostKeys?: Record<string, string | undefined>;
  /** From the command that planned it. Without this, the worker's own file counts. */
  command?: {
    /** The operation's. */
    id: string;
    file: Cluster;
    addonsUnchanged: boolean;
    takeOver: boolean;
  };
}

/** Why no operation was started. */
export interface NotStarted {
  state: 'empty' | 'busy' | 'stale' | 'refused' | 'failed' | 'cancelled';
  problems: Problem[];
}

export interface Planned {
  state: 'planned';
  digest: string;
  /** The portable digest of the intent. */
  intent: string;
  input: Input<OperationParams>;
  warnings: Problem[];
}

/** A confirmed request returns as soon as its operation has started, as its command watches that itself. */
export type RequestResult = NotStarted | { state: 'started'; runId: string } | { state: 'ended'; operation: Progress };

/** A query that gives the plan which awaits approval, if one does. */
export const AWAITING = 'awaiting';

/** Steers a request that has not started its operation. `digest` is that of the plan which is approved. */
export type RequestSignal = Note & { run: string } & ({ command: 'approve'; digest: string } | { command: 'cancel' });

export interface UnattendedActivities {
  planRequest(
    input: Pick<RequestInput, 'cluster' | 'intent' | 'terms' | 'command' | 'hostKeys'>,
  ): Promise<Planned | NotStarted>;
  backUp(
    input: Pick<RequestInput, 'cluster'>,
  ): Promise<{ state: 'done'; path: string; warnings: Problem[] } | NotStarted>;
  /** Those of a healthy cluster are none. */
  healthProblems(input: Pick<RequestInput, 'cluster' | 'hostKeys'>): Promise<Problem[]>;
  webhooksOf(input: Pick<RequestInput, 'cluster'>): Promise<Webhook[]>;
}

export const SCHEDULER: Actor = {
  name: 'schedule',
  source: 'local-user',
  claimed: true,
  detail: 'a Temporal Schedule',
};

/** The workflow id to give a Temporal Schedule's action. The server appends the time to it. */
export const scheduledIdOf = (cluster: string, name: string) => `slipway-schedule/${cluster}/${name}`;

/** The id that a scheduled workflow's input was sealed to. Any other id stays as it is. */
export const sealedIdOf = (workflowId: string) =>
  workflowId.replace(/^(slipway-schedule\/.+)-\d{4}-\d\d-\d\dT[\d:]+Z$/, '$1');
