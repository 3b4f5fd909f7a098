// A cluster at a glance, as `status --all` and the console show it.
import type { Progress } from '../cluster/operation.ts';
import type { Problem } from '../cluster/problem.ts';
import type { Trial } from '../cluster/records.ts';
import type { Role } from '../cluster/spec.ts';
import type { ScheduleStanding } from '../cluster/upkeep.ts';
import type { EtcdState } from './diagnosis/etcd.ts';

/** down: no API server answers, or etcd has no quorum. unknown: nothing is seen to be wrong, but not all could be seen. */
export type Health = 'healthy' | 'degraded' | 'down' | 'creating' | 'restoring' | 'absent' | 'unknown';

export const HEALTH_TITLES: Record<Health, string> = {
  healthy: 'healthy',
  degraded: 'degraded',
  down: 'down',
  creating: 'being created',
  restoring: 'being restored',
  absent: 'not created',
  unknown: 'unknown',
};

/** Certificates that expire sooner than this are pointed out. */
export const EXPIRES_SOON_MS = 30 * 24 * 3600 * 1000;

/** Replacing a CA involves everyone who uses the cluster, so it gets a year's notice. */
export const noticeOf = (type: string) => (type === 'authority' ? 365 * 24 * 3600 * 1000 : EXPIRES_SOON_MS);

export interface HostOverview {
  address: string;
  name?: string;
  role: Role;
  /** The kubelet's. */
  version?: string;
  ready: boolean;
  /** What is wrong with it, a few words each. */
  troubles: string[];
}

export interface Overview {
  cluster: string;
  file: string;
  checkedAt: number;
  health: Health;
  /** What the control plane runs. */
  version?: string;
  /** The target of an upgrade that is past its point of no return. */
  upgradingTo?: string;
  trial?: Trial;
  hosts: HostOverview[];
  etcd?: { voters: number; healthy: number; state: EtcdState };
  /** The first to expire. `complete` is false if some certificate could not be read. */
  certificates?: { expiresAt: number; complete: boolean };
  lastBackup?: number;
  backupOverdue?: true;
  /** Those of the file. Absent if it has none, or Temporal did not tell. */
  schedules?: ScheduleStanding[];
  /** The open one. */
  operation?: Pick<Progress, 'id' | 'kind' | 'state' | 'actor' | 'startedAt'>;
  /** The open or latest one, if another Temporal server has it. */
  elsewhere?: Progress;
  /** What is wrong with the cluster as a whole, and what could not be found out. */
  problems: Problem[];
}

/** As of the last scheduled check. Undefined if none has told. */
export function hasDrifted({ schedules }: Pick<Overview, 'schedules'>): boolean | undefined {
  const state = schedules?.find(({ name }) => name === 'drift')?.last?.state;
  return state === 'drifted' || state === 'same' ? state === 'drifted' : undefined;
}
