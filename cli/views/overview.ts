import { firstLines } from '../../cluster/lists.ts';
import { OPERATIONS } from '../../cluster/operation.ts';
import { isControlPlane } from '../../cluster/site.ts';
import { EXPIRES_SOON_MS, hasDrifted, HEALTH_TITLES, type Overview } from '../../inspect/overview.ts';
import { detailLines } from './problem.ts';
import { columns, hostTitle, indented, type Line, paragraphs, span, type Tone, toned } from './text.ts';

const TROUBLES_SHOWN = 10;

export function overviewLines(clusters: Overview[], now: number): Line[] {
  if (clusters.length === 0) return ['No cluster is known yet. `slipway apply` puts one on the list.'];
  const table = columns([
    ['CLUSTER', 'VERSION', 'HEALTH', 'READY', 'CERTIFICATES', 'BACKUP', 'DRIFT', 'OPERATION', 'FILE'],
    ...clusters.map((cluster) => cellsOf(cluster, now)),
  ]);
  return paragraphs(
    table.map((text, index) => toned(toneOfOverview(clusters[index - 1], now), text)),
    ...clusters.map(findingsOf),
  );
}

function cellsOf(overview: Overview, now: number): string[] {
  const { cluster, version, upgradingTo, trial, health, hosts, certificates, lastBackup, operation, file } = overview;
  const left = certificates && certificates.expiresAt - now;
  const expiry = left === undefined ? '-' : left > 0 ? `${span(left)} left` : 'EXPIRED';
  return [
    cluster,
    (version ?? '-') + (upgradingTo ? ` -> ${upgradingTo}` : '') + (trial ? `, trial of ${trial.to}` : ''),
    HEALTH_TITLES[health],
    hosts.length > 0 ? `${hosts.filter(({ ready }) => ready).length}/${hosts.length}` : '-',
    expiry + (certificates?.complete === false ? ', some unread' : ''),
    (lastBackup === undefined ? '-' : `${span(now - lastBackup)} ago`) + (overview.backupOverdue ? ', OVERDUE' : ''),
    { true: 'DRIFTED', false: 'none', undefined: '-' }[`${hasDrifted(overview)}`],
    operation ? `${OPERATIONS[operation.kind]}, ${operation.state}` : '-',
    file,
  ];
}

export function toneOfOverview(overview: Overview | undefined, now: number): Tone | undefined {
  if (!overview) return 'strong';
  const { health, operation, certificates } = overview;
  if (health === 'down' || health === 'unknown' || operation?.state === 'parked') return 'bad';
  const expiring = certificates && certificates.expiresAt - now < EXPIRES_SOON_MS;
  return health === 'degraded' || expiring || overview.backupOverdue || hasDrifted(overview) ? 'notice' : undefined;
}

function findingsOf({ cluster, hosts, problems }: Overview): Line[] {
  const troubles = hosts
    .toSorted((a, b) => Number(isControlPlane(b)) - Number(isControlPlane(a)))
    .flatMap((host) => host.troubles.map((trouble) => `${hostTitle(host)}: ${trouble}`));
  const lines = [
    ...problems.flatMap((problem) => [`[${problem.name}] ${problem.reason}`, ...detailLines(problem)]),
    ...firstLines(troubles, TROUBLES_SHOWN, ', which -o json lists'),
  ];
  return lines.length > 0 ? [`${cluster}:`, ...indented(lines)] : [];
}
