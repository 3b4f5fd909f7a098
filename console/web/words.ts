// How states, times and amounts are put on the page.
import type { Outcome, RecordKind } from '../../cluster/audit.ts';
import type { ClusterTurn, WaveProgress } from '../../cluster/fleet.ts';
import { some } from '../../cluster/lists.ts';
import type { OperationState, Step } from '../../cluster/operation.ts';
import type { Health } from '../../inspect/overview.ts';

type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'idle';

export const TONES: Record<
  Health | OperationState | Outcome | Step['state'] | ClusterTurn['state'] | WaveProgress['state'] | 'interrupted',
  Tone
> = {
  pending: 'idle',
  unchanged: 'idle',
  soaking: 'warn',
  healthy: 'good',
  degraded: 'warn',
  down: 'bad',
  creating: 'busy',
  restoring: 'warn',
  absent: 'idle',
  unknown: 'bad',
  running: 'busy',
  interrupted: 'warn',
  parked: 'bad',
  waiting: 'warn',
  done: 'good',
  incomplete: 'warn',
  refused: 'bad',
  held: 'bad',
  failed: 'bad',
  cancelled: 'idle',
  unfinished: 'busy',
  superseded: 'idle',
  skipped: 'warn',
  stopped: 'idle',
};

export const KINDS: Record<RecordKind, string> = {
  apply: 'Apply',
  remove: 'Remove',
  reset: 'Reset',
  renewCertificates: 'Renew certificates',
  rotateKeys: 'Rotate keys',
  maintain: 'Maintenance',
  adopt: 'Adopt',
  restore: 'Restore',
  rollback: 'Rollback',
  kubeconfig: 'Kubeconfig',
  backup: 'Backup',
  token: 'Token',
};

const PLANNED: Record<string, string | undefined> = { create: 'Create', join: 'Join', upgrade: 'Upgrade' };

/** An `apply` is called by what it planned. */
export function titleOf(kind: RecordKind, kinds: string[]): string {
  return kinds.flatMap((each) => PLANNED[each] ?? []).join(', ') || KINDS[kind];
}

export function span(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  if (hours > 0) return `${hours}h ${minutes % 60}m`;
  if (minutes > 0) return `${minutes}m ${seconds % 60}s`;
  return ms > 0 && ms < 950 ? `${(ms / 1000).toFixed(1)}s` : `${seconds}s`;
}

export const moment = (ms: number) => new Date(ms).toLocaleString([], { dateStyle: 'medium', timeStyle: 'long' });

export const whoOf = ({ name, host }: Pick<Step, 'name' | 'host'>) => name ?? host ?? 'the cluster';

export const listed = (items: string[]) => some(items, 6);

export const linkTo = (...parts: string[]) => `#/${parts.map(encodeURIComponent).join('/')}`;
