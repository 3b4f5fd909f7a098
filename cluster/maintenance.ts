// A round is one pass of `maintain` over its hosts. It may span several operations: the same command carries an
// unfinished round on, whatever has become of Temporal's database, because the hosts say how far it got.
import type { OperationParams } from './inputs.ts';
import type { Script } from './intent.ts';
import type { Claim } from './records.ts';

export interface MaintainParams extends OperationParams {
  /** Addresses, in the order in which their turns come within each group. */
  hosts: string[];
  script?: Script;
  reboot: boolean;
  /** A digest of the cluster's id, the choice of hosts, the script and `reboot`. */
  task: string;
  /** The unfinished round that this carries on. Otherwise the round takes the operation's id. */
  round?: string;
}

/** On a majority of control-plane hosts: the latest round. */
export interface Round {
  format: 1;
  id: string;
  task: string;
  /** The operation that wrote it, and its epoch. */
  operation: string;
  epoch: number;
  ended: boolean;
}

/** On each host: its latest turn. Each field is written before what it announces. */
export interface Turn {
  format: 1;
  round: string;
  /** Counts the runs of the script that were asked for, from 1. */
  run?: number;
  /** The boot that is to end. The host has had its reboot once it has any other. */
  leavesBoot?: string;
  /** It is healthy and back in service. */
  done?: boolean;
}

/** begun: its script may have run. rebooting: only the reboot, if it has not happened, and the checks are left. */
export type TurnStage = 'due' | 'begun' | 'rebooting' | 'done';

export function stageOf(turn: Turn | undefined, round: string | undefined): TurnStage {
  if (!turn || turn.round !== round) return 'due';
  if (turn.done) return 'done';
  return turn.leavesBoot === undefined ? 'begun' : 'rebooting';
}

/** A round whose operation wrote its end, but still holds the cluster, was never reported as done. */
export function unfinishedRound(copies: (Round | undefined)[], task: string, claim?: Claim): string | undefined {
  const [latest] = copies
    .filter((copy) => copy !== undefined)
    .sort((a, b) => b.epoch - a.epoch || Number(b.ended) - Number(a.ended));
  return latest?.task === task && (!latest.ended || latest.operation === claim?.operation) ? latest.id : undefined;
}
