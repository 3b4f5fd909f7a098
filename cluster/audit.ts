// The audit trail as its readers see it. Nothing here holds a secret, and all times are milliseconds since 1970.
import type { Command, OperationKind, OperationState, Step } from './operation.ts';
import type { Plan } from './plan.ts';
import type { Problem } from './problem.ts';

export const LONGEST_REASON = 1000;

export interface Actor {
  name: string;
  /** How the name was established. */
  source: 'local-user' | 'ci' | 'temporal-certificate' | 'console';
  /** Nothing checked a credential for this name. */
  claimed: boolean;
  /** Such as a CI job's address, a certificate's fingerprint or the name of a console credential. */
  detail?: string;
}

/** Who acts, and why. */
export interface Note {
  actor?: Actor;
  reason?: string;
}

export type Steering = Command & Note;

/** How the plan was accepted: at a prompt, with `--yes`, as a saved plan, or by a program that called `start`. */
export type Confirmation = 'prompt' | 'flag' | 'saved-plan' | 'program';

/** The cluster file. Outside a git repository it has no commit. */
export interface Source {
  path: string;
  commit?: string;
  /** The file is untracked, or it or another tracked file differs from the commit. */
  dirty?: boolean;
  /** The files that it extends, which may be in other repositories. */
  layers?: Omit<Source, 'layers'>[];
}

export const ISSUED_KINDS = ['kubeconfig', 'backup', 'token'] as const;
export type IssuedKind = (typeof ISSUED_KINDS)[number];
export type RecordKind = OperationKind | IssuedKind;

/** unfinished: it has recorded no end, so it still runs or was cut off. superseded: a later one took its place. */
export type Outcome = Exclude<OperationState, 'running'> | 'unfinished' | 'superseded';

/** One operation, or one issued credential or backup. */
export interface OperationRecord {
  id: string;
  kind: RecordKind;
  actor: Actor;
  confirmation?: Confirmation;
  reason?: string;
  source?: Source;
  /** Slipway's version. */
  release: string;
  /** What was shown before it was confirmed. An `apply` has a plan instead. */
  summary: string[];
  plan?: Plan;
  /** The control plane's. Absent where no cluster ran. */
  versions: { before?: string; after?: string };
  /** What was issued: a kubeconfig's user, serial and expiry, a backup's path and checksum. */
  details: Record<string, string>;
  startedAt: number;
  /** When it last wrote to the trail. */
  updatedAt: number;
  endedAt?: number;
  outcome: Outcome;
  supersededBy?: string;
  steps: StepRecord[];
  /** Approvals, retries, skips, pauses and cancellations, in order. */
  commands: SteeringRecord[];
  waits: WaitRecord[];
  problems: Problem[];
  warnings: Problem[];
  left: string[];
}

export interface StepRecord extends Omit<Step, 'problems' | 'waitingFor'> {
  failures: { at: number; attempt: number; problems: Problem[] }[];
  parkedAt: number[];
}

export interface SteeringRecord extends Note {
  at: number;
  command: Command['command'];
  /** The addresses of the parked hosts that it moved. */
  hosts: string[];
}

export interface WaitRecord {
  at: number;
  for: 'approval' | 'window' | 'resume';
  reason: string;
}

/** A record must meet every field that is given, and any one value of a list. Letter case does not matter. */
export interface HistoryFilter {
  /** An id, or its start or end. */
  id?: string;
  /** It was under way at some time from `since` up to, but not including, `until`. */
  since?: number;
  until?: number;
  /** Addresses and node names. */
  hosts?: string[];
  /** Kinds of record; also `create`, `join` and `upgrade`, for an `apply` that planned one. */
  kinds?: string[];
  /** A part of the name of whoever asked or steered. */
  actors?: string[];
  outcomes?: string[];
}

export interface Verification {
  ok: boolean;
  entries: number;
  /** The hashes that cover all entries: one, or a few just after concurrent writes. Keep them elsewhere. */
  heads: string[];
  /** By host address, or the one file. behind: sound, but it has missed entries that others hold. */
  copies: { name: string; state: 'whole' | 'behind' | 'damaged' | 'unreachable'; entries: number }[];
  problems: Problem[];
  warnings: Problem[];
}

/** What was asked for, and by whom. */
export type AuditRequest = Pick<
  OperationRecord,
  'kind' | 'actor' | 'confirmation' | 'reason' | 'source' | 'release' | 'summary' | 'plan' | 'details'
> & { versionBefore?: string };

/** `step` is the step's index. */
export type OperationEvent =
  | { type: 'failed'; at: number; step: number; attempt: number; problems: Problem[] }
  | { type: 'parked'; at: number; step: number }
  | ({ type: 'steered' } & SteeringRecord)
  | ({ type: 'waiting' } & WaitRecord);
