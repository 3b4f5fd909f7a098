import type { Actor, OperationRecord, StepRecord } from '../cluster/audit.ts';
import type { Problem } from '../cluster/problem.ts';

export interface Moment {
  at: number;
  /** Absent for a steering command and a wait. */
  step?: StepRecord;
  /** `started`, `failed`, `parked`, the state in which a step ended, `waiting`, or a steering command with its hosts. */
  event: string;
  attempt?: number;
  actor?: Actor;
  text: string;
  problems: Problem[];
}

/** All that happened in an operation, in order. */
export function timelineOf({ steps, commands, waits }: OperationRecord): Moment[] {
  const plain = { text: '', problems: [] };
  const nameOf = (address: string) => steps.find(({ host, name }) => host === address && name)?.name ?? address;
  // Among equal times, a command comes before what it causes.
  const moments: Moment[] = [
    ...commands.map(({ at, command, hosts, actor, reason = '' }) => {
      return { ...plain, at, event: [command, ...hosts.map(nameOf)].join(' '), actor, text: reason };
    }),
    ...steps.flatMap((step) => [
      { ...plain, at: step.startedAt, step, event: 'started' },
      ...step.failures.map((failure) => {
        return { ...failure, step, event: 'failed', text: failure.problems.map(({ reason }) => reason).join(' ') };
      }),
      ...step.parkedAt.map((at) => ({ ...plain, at, step, event: 'parked' })),
      ...(step.endedAt === undefined
        ? []
        : [{ ...plain, at: step.endedAt, step, event: step.state, text: step.changed.join(', ') }]),
    ]),
    ...waits.map(({ at, reason }) => ({ ...plain, at, event: 'waiting', text: reason })),
  ];
  return moments.sort((a, b) => a.at - b.at);
}
