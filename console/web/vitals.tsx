import { trialSentence } from '../../cluster/trial.ts';
import { EXPIRES_SOON_MS, hasDrifted, HEALTH_TITLES, type Overview } from '../../inspect/overview.ts';
import { Badge, Fact } from './parts.tsx';
import { span } from './words.ts';

export function HealthBadge({ overview }: { overview?: Overview }) {
  if (!overview) return <span class="badge idle">looking…</span>;
  return <Badge state={overview.health} title={HEALTH_TITLES[overview.health]} />;
}

function Certificates({ certificates, now }: Pick<Overview, 'certificates'> & { now: number }) {
  if (!certificates) return <Fact name="Certificates">–</Fact>;
  const left = certificates.expiresAt - now;
  return (
    <Fact name="Certificates" tone={left <= 0 ? 'bad' : left < EXPIRES_SOON_MS ? 'warn' : undefined}>
      {left > 0 ? `${span(left)} left` : 'expired'}
      {!certificates.complete && <small> some unread</small>}
    </Fact>
  );
}

interface Told {
  text: string;
  tone?: 'warn' | 'bad';
}

export function backupOf(overview: Overview | undefined, now: number): Told {
  const { lastBackup, backupOverdue, health, schedules } = overview ?? {};
  const age = lastBackup
    ? `${span(now - lastBackup)} ago`
    : health === 'healthy' || health === 'degraded'
      ? 'none'
      : '–';
  const last = schedules?.find(({ name }) => name === 'backup')?.last;
  if (last && last.state !== 'done' && last.at > (lastBackup ?? 0))
    return { text: `${age}, the latest failed`, tone: 'bad' };
  return backupOverdue ? { text: `${age}, overdue`, tone: 'warn' } : { text: age };
}

export function driftOf(overview: Overview | undefined): Told {
  const drifted = overview && hasDrifted(overview);
  return drifted ? { text: 'drifted', tone: 'warn' } : { text: drifted === undefined ? '–' : 'none' };
}

const RUNS = { backup: 'backup', renewCertificates: 'renewal', drift: 'drift' };

export function nextRunsOf(overview: Overview | undefined, now: number): string {
  const runs = overview?.schedules?.map(
    ({ name, next }) => `${RUNS[name]} ${next ? `in ${span(Math.max(1000, next - now))}` : 'needs a worker'}`,
  );
  return runs?.join(', ') ?? '–';
}

export function Vitals({ overview, now }: { overview?: Overview; now: number }) {
  const { version, upgradingTo, trial, hosts = [], etcd, certificates, health, schedules } = overview ?? {};
  const [backup, drift] = [backupOf(overview, now), driftOf(overview)];
  const ready = hosts.filter((host) => host.ready).length;
  const known = health === 'healthy' || health === 'degraded';
  return (
    <dl class="facts vitals">
      <Fact name="Kubernetes">
        {version ?? '–'}
        {upgradingTo && ` → ${upgradingTo}`}
      </Fact>
      {trial && version && (
        <Fact name="Trial" tone="warn">
          {trialSentence(version, trial)}
        </Fact>
      )}
      <Fact name="Nodes ready" tone={known && ready < hosts.length ? 'warn' : undefined}>
        {known ? `${ready} of ${hosts.length}` : '–'}
      </Fact>
      <Fact name="etcd healthy" tone={etcd && etcd.healthy < etcd.voters ? 'warn' : undefined}>
        {etcd && etcd.state !== 'unknown' ? `${etcd.healthy} of ${etcd.voters}` : '–'}
      </Fact>
      <Certificates certificates={certificates} now={now} />
      <Fact name="Last backup" tone={backup.tone}>
        {backup.text}
      </Fact>
      {schedules && (
        <Fact name="Drift" tone={drift.tone}>
          {drift.text}
        </Fact>
      )}
      {schedules && <Fact name="Next runs">{nextRunsOf(overview, now)}</Fact>}
      <Fact name="Seen">{overview ? `${span(Math.max(1000, now - overview.checkedAt))} ago` : '–'}</Fact>
    </dl>
  );
}
