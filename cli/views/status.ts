import { firstLines, some } from '../../cluster/lists.ts';
import { isOpen, type Progress } from '../../cluster/operation.ts';
import { commandFor, titlesOf } from '../../cluster/rotation.ts';
import { trialSentence } from '../../cluster/trial.ts';
import { moment } from '../../cluster/words.ts';
import { HEALTH_TITLES } from '../../inspect/overview.ts';
import type { Status } from '../../inspect/status.ts';
import { findingParagraphs } from './findings.ts';
import { hostLines } from './host-table.ts';
import { reasonOf, whoOf } from './journal.ts';
import { outcomeLines, type Spell } from './outcome.ts';
import { columns, indented, type Line, paragraphs, span, toned } from './text.ts';

const STAGES: Record<Status['stage'], string> = {
  absent: 'not created yet',
  unknown: 'unknown, because no host that answers has its record',
  new: 'being created',
  founded: 'being created',
  running: 'running',
  restoring: 'being restored',
};

const RUNNING_SHOWN = 10;

export function statusLines(status: Status, spell: Spell, now: number): Line[] {
  const { hosts, findings, unlisted, claim, operation } = status;
  return paragraphs(
    headLines(status, now),
    ...findingParagraphs(findings, hosts),
    hostLines(status),
    unlisted.length > 0 ? [toned('notice', `In the cluster but not in the file: ${some(unlisted, 20)}`)] : [],
    claim && !(status.elsewhere && operation?.state !== 'running')
      ? [
          toned(
            'notice',
            `Operation ${claim.operation} of ${claim.actor} has held the cluster since ${moment(claim.since)}.`,
          ),
          `  It is not open on this Temporal server. If it is gone for good, run \`${spell('apply', '--take-over')}\`.`,
        ]
      : [],
    operation ? operationLines(operation, status.elsewhere, spell, now) : [],
  );
}

const API: Record<Status['api'], string> = {
  answers: 'answers',
  down: 'no server answers',
  unknown: 'unknown, as not every control-plane host could be asked',
};

function etcdLine(etcd: Status['etcd']): Line {
  if (!etcd) return toned('bad', 'etcd: no member answers');
  const { state, healthy, voters, alarms } = etcd;
  if (state === 'unknown')
    return toned('bad', `etcd: unknown, as only ${healthy} of ${voters} voters answered as healthy`);
  const remark = {
    healthy: '',
    degraded: '',
    slow: ', but SLOW',
    alarmed: `, ALARM ${alarms.join(', ')}`,
    'no-quorum': ', NO QUORUM',
  }[state];
  return toned(
    state === 'healthy' ? undefined : state === 'degraded' ? 'notice' : 'bad',
    `etcd: ${healthy} of ${voters} voters healthy${remark}`,
  );
}

function headLines(
  { cluster, stage, health, version, wanted, upgrade, trial, operation, rotation, api, etcd, lastBackup }: Status,
  now: number,
): Line[] {
  const standing = stage === 'running' ? `Kubernetes ${version}, ${HEALTH_TITLES[health]}` : STAGES[stage];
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
  if (trial && version) {
    const isAwaited = operation?.kind === 'apply' && isOpen(operation.state);
    const ways = `${isAwaited || trial.rollingBack ? '' : '`slipway apply` goes on with it, and '}\`slipway rollback\` brings ${version} back.`;
    lines.push(toned('notice', trialSentence(version, trial)), ways);
  }
  if (rotation) {
    const { keys, startedAt } = rotation;
    const begun = `The rotation of ${titlesOf(keys)} began at ${moment(startedAt)}, and is at its stage ${rotation.stage}.`;
    lines.push(toned('notice', `${begun} \`${commandFor(rotation)}\` goes on with it.`));
  }
  if (version && wanted !== (upgrade?.to ?? trial?.to ?? version)) lines.push(`The file asks for ${wanted}.`);
  if (stage === 'running') {
    lines.push(toned(api === 'answers' ? undefined : 'bad', `API: ${API[api]}`), etcdLine(etcd));
    if (lastBackup !== undefined) lines.push(`Last backup: ${span(now - lastBackup)} ago, at ${moment(lastBackup)}`);
  }
  return [toned('strong', `Cluster ${cluster}: ${standing}`), ...indented(lines)];
}

function operationLines(operation: Progress, elsewhere: true | undefined, spell: Spell, now: number): Line[] {
  const { actor, startedAt, state, steps } = operation;
  const running = steps
    .filter((step) => step.state === 'running')
    // Those that have failed before come first, and otherwise the longest running.
    .sort((a, b) => Math.sign(b.problems.length) - Math.sign(a.problems.length))
    .map((step) => [whoOf(step), step.phase, span(now - step.startedAt), step.waitingFor ?? reasonOf(step)]);
  const details = [
    `${actor} started it at ${moment(startedAt)}, ${span(now - startedAt)} ago.`,
    ...firstLines(columns(running), RUNNING_SHOWN, ' running'),
    ...(elsewhere && isOpen(state)
      ? ['It was started from another home, and is shown as the hosts last heard of it.']
      : []),
    ...(state === 'running' && !elsewhere ? [`If it was interrupted, \`${spell('resume')}\` carries on.`] : []),
  ];
  return outcomeLines(operation, spell, details);
}
