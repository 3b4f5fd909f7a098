// The hosts in `status`: those in trouble first, and in a large cluster the healthy workers as one line.
import { count, groupedBy } from '../../cluster/lists.ts';
import { isControlPlane } from '../../cluster/site.ts';
import { fullnessOf } from '../../inspect/diagnosis/disks.ts';
import type { HostStatus, Status } from '../../inspect/status.ts';
import { troublesOf } from '../../inspect/troubles.ts';
import { columns, hostTitle, type Line, toned } from './text.ts';

const MOST_ROWS = 30;

const isPlain = (host: HostStatus) =>
  !isControlPlane(host) && host.hold === undefined && host.node?.ready === true && !host.node.cordoned;

export function hostLines(status: Status): Line[] {
  const troubled = new Set(status.hosts.filter((host) => troublesOf(host, status).length > 0));
  const isSummed = (host: HostStatus) => status.hosts.length > MOST_ROWS && isPlain(host) && !troubled.has(host);
  const [summed, others] = [status.hosts.filter(isSummed), status.hosts.filter((host) => !isSummed(host))];
  // However many workers have failed, the control plane keeps its rows.
  const workers = others.filter((host) => !isControlPlane(host));
  const troubledFirst = (a: HostStatus, b: HostStatus) => Number(troubled.has(b)) - Number(troubled.has(a));
  const cut = workers.sort(troubledFirst).slice(MOST_ROWS);
  const shown = others.filter((host) => !cut.includes(host)).sort(troubledFirst);
  const table = columns([
    ['HOST', 'ADDRESS', 'ROLE', 'SSH', 'NODE', 'KUBELET', 'ETCD', 'DISK', 'COMPONENTS'],
    ...shown.map((host) => cellsOf(host, status)),
  ]);
  const toneOf = (host?: HostStatus) => (host ? (troubled.has(host) ? 'bad' : undefined) : 'strong');
  const inTrouble = cut.filter((host) => troubled.has(host)).length;
  return [
    ...table.map((text, index) => toned(toneOf(shown[index - 1]), text)),
    ...(cut.length > 0 ? [`and ${count(cut.length, 'more worker')}, ${inTrouble} in trouble; -o json lists all`] : []),
    ...groupedBy(summed, ({ node }) => node?.version ?? '').map(
      (group) => `and ${count(group.length, 'healthy worker')}, Ready at ${group[0].node?.version ?? ''}`,
    ),
    ...shown.flatMap((host) => (host.hold === undefined ? [] : [`${hostTitle(host)} is held: ${host.hold}`])),
  ];
}

function cellsOf(host: HostStatus, status: Status): string[] {
  const { name, address, role, reachable, joined, hold, node, etcd, components, disks = [] } = host;
  const absent = joined === false ? 'not joined' : status.apiAnswers ? 'no Node' : 'unknown';
  const readiness = node ? `${node.ready ? 'Ready' : 'NotReady'}${node.cordoned ? ', cordoned' : ''}` : absent;
  const seat =
    etcd && `${etcd.leader ? 'leader' : etcd.learner ? 'learner' : 'voter'}${etcd.healthy ? '' : ', unhealthy'}`;
  const external = components?.every(({ name }) => name !== 'etcd') ?? false;
  const noSeat = role === 'worker' || joined === false || external ? '-' : status.etcd ? 'no member' : 'unknown';
  const unhealthy = (components ?? []).flatMap(({ name, state }) => (state === 'up' ? [] : [`${name} ${state}`]));
  const proxyless = status.findings.some((finding) => finding.host === address && finding.name === 'KubeProxy');
  const held = hold === undefined ? '' : ', held';
  return [
    name ?? '-',
    address,
    role + held,
    reachable ? 'ok' : 'unreachable',
    readiness,
    node?.version ?? '-',
    seat ?? noSeat,
    disks.length > 0 ? `${Math.floor(100 * Math.max(...disks.map(fullnessOf)))}%` : '-',
    components
      ? [...unhealthy, ...(proxyless ? ['kube-proxy down'] : [])].join(', ') || 'all up'
      : reachable
        ? '-'
        : 'unknown',
  ];
}
