import { troublesOf } from '../../client/health.ts';
import type { HostStatus, Status } from '../../client/status.ts';
import type { Progress } from '../../cluster/operation.ts';
import { reasonOf, whoOf } from './journal.ts';
import { outcomeLines, type Spell } from './outcome.ts';
import { detailLines } from './problem.ts';
import { columns, hostTitle, indented, type Line, moment, paragraphs, span, toned } from './text.ts';

const STAGES: Record<Status['stage'], string> = {
  absent: 'not created yet',
  unknown: 'unknown, because no host that answers has its record',
  new: 'being created',
  founded: 'being created',
  running: 'running',
  restoring: 'being restored',
};

export function statusLines(status: Status, spell: Spell, now: number): Line[] {
  const { hosts, unlisted, claim, operation } = status;
  const table = columns([
    ['HOST', 'ADDRESS', 'ROLE', 'SSH', 'NODE', 'KUBELET', 'ETCD'],
    ...hosts.map((host) => cellsOf(host, status)),
  ]);
  const findings = hosts.map(findingsOf);
  const toneOf = (host?: HostStatus) => (host ? (troublesOf(host, status).length > 0 ? 'bad' : undefined) : 'strong');
  return paragraphs(
    headLines(status, now),
    table.map((text, index) => toned(toneOf(hosts[index - 1]), text)),
    hosts.flatMap((host, index) =>
      findings[index]?.length ? [`${hostTitle(host)}:`, ...indented(findings[index])] : [],
    ),
    unlisted.length > 0 ? [toned('notice', `In the cluster but not in the file: ${unlisted.join(', ')}`)] : [],
    claim
      ? [
          toned(
            'notice',
            `Operation ${claim.operation} of ${claim.actor} has held the cluster since ${moment(claim.since)}.`,
          ),
          `  It is not open on this Temporal server. If it is gone for good, run \`${spell('apply', '--take-over')}\`.`,
        ]
      : [],
    operation ? operationLines(operation, spell, now) : [],
  );
}

function headLines(
  { cluster, stage, version, wanted, upgrade, apiAnswers, etcd, lastBackup }: Status,
  now: number,
): Line[] {
  const standing = stage === 'running' ? `Kubernetes ${version}` : STAGES[stage];
  const lines: Line[] = [];
  if (upgrade) {
    const { from, to, startedAt, snapshot } = upgrade;
    lines.push(
      toned(
        'notice',
        `The upgrade from ${from} to ${to} passed its point of no return at ${moment(startedAt)}, and has not ended.`,
      ),
      `Its etcd snapshot is ${snapshot.path} on ${snapshot.host}.`,
    );
  }
  if (version && wanted !== (upgrade?.to ?? version)) lines.push(`The file asks for ${wanted}.`);
  if (stage === 'running') {
    lines.push(apiAnswers ? 'API: answers' : toned('bad', 'API: no server answers'));
    const quorum = etcd !== undefined && etcd.healthy * 2 > etcd.voters;
    const health = etcd
      ? `${etcd.healthy} of ${etcd.voters} voters healthy${quorum ? '' : ', NO QUORUM'}`
      : 'no member answers';
    lines.push(toned(!quorum ? 'bad' : etcd.healthy < etcd.voters ? 'notice' : undefined, `etcd: ${health}`));
    if (lastBackup !== undefined) lines.push(`Last backup: ${span(now - lastBackup)} ago, at ${moment(lastBackup)}`);
  }
  return [toned('strong', `Cluster ${cluster}: ${standing}`), ...indented(lines)];
}

function cellsOf({ name, address, role, reachable, joined, hold, node, etcd }: HostStatus, status: Status): string[] {
  const absent = joined === false ? 'not joined' : status.apiAnswers ? 'no Node' : 'unknown';
  const readiness = node ? `${node.ready ? 'Ready' : 'NotReady'}${node.cordoned ? ', cordoned' : ''}` : absent;
  const seat =
    etcd && `${etcd.leader ? 'leader' : etcd.learner ? 'learner' : 'voter'}${etcd.healthy ? '' : ', unhealthy'}`;
  const noSeat = role === 'worker' || joined === false ? '-' : status.etcd ? 'no member' : 'unknown';
  const held = hold === undefined ? '' : ', held';
  return [
    name ?? '-',
    address,
    role + held,
    reachable ? 'ok' : 'unreachable',
    readiness,
    node?.version ?? '-',
    seat ?? noSeat,
  ];
}

function findingsOf({ problems, down, node, hold }: HostStatus): Line[] {
  return [
    ...problems.flatMap((problem) => [`[${problem.name}] ${problem.reason}`, ...detailLines(problem)]),
    ...down.map((what) => `down: ${what}`),
    ...(node?.complaint ? [`not Ready: ${node.complaint}`] : []),
    ...(hold === undefined ? [] : [`held: ${hold}`]),
  ];
}

function operationLines(operation: Progress, spell: Spell, now: number): Line[] {
  const { actor, startedAt, state, steps } = operation;
  const running = steps
    .filter((step) => step.state === 'running')
    .map((step) => [whoOf(step), step.phase, span(now - step.startedAt), step.waitingFor ?? reasonOf(step)]);
  const details = [
    `${actor} started it at ${moment(startedAt)}, ${span(now - startedAt)} ago.`,
    ...columns(running),
    ...(state === 'running' ? [`If it was interrupted, \`${spell('resume')}\` carries on.`] : []),
  ];
  return outcomeLines(operation, spell, details);
}
