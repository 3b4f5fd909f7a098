import { EXPIRES_SOON_MS, HEALTH_TITLES, type Overview } from '../../inspect/overview.ts';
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

export function Vitals({ overview, now }: { overview?: Overview; now: number }) {
  const { version, upgradingTo, hosts = [], etcd, certificates, lastBackup, health } = overview ?? {};
  const ready = hosts.filter((host) => host.ready).length;
  const known = health === 'healthy' || health === 'degraded';
  return (
    <dl class="facts vitals">
      <Fact name="Kubernetes">
        {version ?? '–'}
        {upgradingTo && ` → ${upgradingTo}`}
      </Fact>
      <Fact name="Nodes ready" tone={known && ready < hosts.length ? 'warn' : undefined}>
        {known ? `${ready} of ${hosts.length}` : '–'}
      </Fact>
      <Fact name="etcd healthy" tone={etcd && etcd.healthy < etcd.voters ? 'warn' : undefined}>
        {etcd && etcd.state !== 'unknown' ? `${etcd.healthy} of ${etcd.voters}` : '–'}
      </Fact>
      <Certificates certificates={certificates} now={now} />
      <Fact name="Last backup">{lastBackup ? `${span(now - lastBackup)} ago` : known ? 'none' : '–'}</Fact>
      <Fact name="Seen">{overview ? `${span(Math.max(1000, now - overview.checkedAt))} ago` : '–'}</Fact>
    </dl>
  );
}
