// A fleet of clusters, and the rollout that takes a change through its waves.
import type { Note } from './audit.ts';
import type { StartTerms } from './inputs.ts';
import type { Command, Progress } from './operation.ts';
import type { Problem } from './problem.ts';

export interface WavePolicy {
  name: string;
  /** How many of its clusters change at once. */
  parallel: number;
  /** Waited for after it. */
  soakSeconds: number;
  /** Waited for before it. */
  approve: boolean;
}

export interface Fleet {
  name: string;
  /** `files` are absolute. */
  waves: (WavePolicy & { files: string[] })[];
}

export const rolloutIdOf = (fleet: string) => `slipway-fleet/${fleet}`;

/** No cluster can have this name. */
export const queueKeyOf = (fleet: string) => `fleet/${fleet}`;

export interface ConfirmedCluster {
  name: string;
  /** The digest of the plan that was confirmed. Absent if it had nothing to change. */
  plan?: string;
  /** By address: the SSH keys that the command met. */
  hostKeys: Record<string, string | undefined>;
  /** The resting operation of an earlier rollout, whose place it takes. */
  displaces?: string;
}

export interface ConfirmedWave extends WavePolicy {
  clusters: ConfirmedCluster[];
  /** An earlier rollout changed it, and its soak has not passed. */
  owesSoak?: { until?: number };
}

export interface RolloutInput {
  format: 1;
  id: string;
  fleet: string;
  /** A copy of this input starts nothing later. */
  confirmedAt: number;
  waves: ConfirmedWave[];
  terms: StartTerms;
}

export interface ClusterTurn {
  name: string;
  /** parked: its operation is, or none could be started, or it has ended badly, or the cluster is unhealthy. */
  state: 'pending' | 'running' | 'parked' | 'waiting' | 'done' | 'unchanged' | 'skipped';
  operation?: string;
  waiting?: Progress['waiting'];
  problems: Problem[];
}

export interface WaveProgress {
  name: string;
  /** soaking: its clusters have changed, and it has yet to pass. */
  state: 'pending' | 'running' | 'soaking' | 'done';
  soakUntil?: number;
  clusters: ClusterTurn[];
}

/** All of it is in the memo, so reading it needs no worker. */
export interface RolloutProgress extends Pick<
  Progress,
  'format' | 'id' | 'actor' | 'state' | 'startedAt' | 'endedAt' | 'waiting'
> {
  fleet: string;
  waves: WaveProgress[];
  /** The nonce of the latest command that it has obeyed. */
  obeyed?: string;
}

/** `clusters` are names; none means the whole rollout. */
export type RolloutCommand = Note & { command: Command['command']; clusters: string[] };

/** A signal, by which an operation tells its rollout how it stands. */
export const STANDING = 'standing';

export interface OperationStanding extends Pick<Progress, 'id' | 'state' | 'waiting' | 'problems'> {
  cluster: string;
  /** The rollout's run, and the operation's. */
  run: string;
  ownRun: string;
  /** Counts its reports, so that a copy of one does nothing. */
  number: number;
}

export const clustersIn = ({ waves }: RolloutProgress) => waves.flatMap(({ clusters }) => clusters);

/** The clusters that a command moves. */
export function turnsMovedBy({ command, clusters }: RolloutCommand, progress: RolloutProgress): ClusterTurn[] {
  const ahead = ({ state }: ClusterTurn) => !['done', 'unchanged', 'skipped'].includes(state);
  const fits: Record<Command['command'], (turn: ClusterTurn) => boolean> = {
    retry: ({ state }) => state === 'parked',
    skip: (turn) => ahead(turn) && turn.state !== 'running',
    approve: ({ waiting }) => waiting?.for === 'approval',
    resume: ahead,
    pause: ahead,
    cancel: ahead,
  };
  return clustersIn(progress).filter(
    (turn) => fits[command](turn) && (clusters.length === 0 || clusters.includes(turn.name)),
  );
}

export function firstRolloutProgress({ id, fleet, terms, waves }: RolloutInput): RolloutProgress {
  const turnOf = ({ name, plan }: ConfirmedCluster): ClusterTurn => ({
    name,
    state: plan ? 'pending' : 'unchanged',
    problems: [],
  });
  const progress = waves.map(({ name, clusters }): WaveProgress => ({
    name,
    state: 'pending',
    clusters: clusters.map(turnOf),
  }));
  return { format: 1, id, fleet, actor: terms.actor.name, state: 'running', startedAt: Date.now(), waves: progress };
}
