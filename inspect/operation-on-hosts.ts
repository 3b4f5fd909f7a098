// The latest operation as the hosts know it: its claim says which it is, and the audit trail how it stands.
import type { ClusterReader } from '../activities/runtime/contract.ts';
import { Trail } from '../audit/history.ts';
import type { OperationRecord } from '../cluster/audit.ts';
import { isOpen, OPERATION_KINDS, type Progress } from '../cluster/operation.ts';
import { Failure } from '../cluster/problem.ts';
import { type Claim, openClaim } from '../cluster/records.ts';
import { isControlPlane } from '../cluster/site.ts';

/** Whether the hosts know of a later operation than this Temporal server's latest. */
export function isOvertaken(own: Progress | undefined, claim: Claim | undefined): claim is Claim {
  return (
    claim !== undefined &&
    claim.operation !== own?.id &&
    (!own || claim.since > own.startedAt || (!claim.released && !isOpen(own.state)))
  );
}

function waitingOf({ commands, waits }: OperationRecord): Progress['waiting'] {
  const paused = commands.findLast(({ command }) => command === 'pause' || command === 'resume')?.command === 'pause';
  const last = waits.at(-1);
  return paused
    ? { for: 'resume', reason: 'The operation is paused.' }
    : last && { for: last.for, reason: last.reason };
}

export function progressOf(record: OperationRecord): Progress | undefined {
  const { id, actor, outcome, startedAt, endedAt, problems, warnings, left } = record;
  const kind = OPERATION_KINDS.find((each) => each === record.kind);
  const state = outcome === 'unfinished' || outcome === 'superseded' ? 'running' : outcome;
  const steps = record.steps.map(({ failures, parkedAt, ...step }) => ({
    ...step,
    problems: step.state === 'done' ? [] : (failures.at(-1)?.problems ?? []),
  }));
  const waiting = state === 'waiting' ? waitingOf(record) : undefined;
  return (
    kind && {
      format: 1,
      id,
      kind,
      actor: actor.name,
      state,
      startedAt,
      endedAt,
      steps,
      waiting,
      problems,
      warnings,
      left,
    }
  );
}

/** The open one. Silence does not say that there is none. */
export async function claimOnHosts({ cluster, read }: ClusterReader): Promise<Claim | undefined> {
  const answers = await Promise.allSettled(
    cluster.hosts.filter(isControlPlane).map((host) => read(host, 'readBookkeeping')),
  );
  const books = answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
  if (books.length === 0 && answers[0]?.status === 'rejected') throw answers[0].reason;
  return openClaim(
    books.filter((book) => (book.cluster?.name ?? cluster.name) === cluster.name).map(({ claim }) => claim),
  );
}

/** Undefined if no host that answers has it. */
export async function recordOnHosts(reach: ClusterReader, { operation }: Claim): Promise<OperationRecord | undefined> {
  try {
    return (await Trail.of(reach)).records({ id: operation })[0];
  } catch (error) {
    if (error instanceof Failure) return undefined;
    throw error;
  }
}

export async function operationOnHosts(reach: ClusterReader, claim: Claim): Promise<Progress | undefined> {
  const record = await recordOnHosts(reach, claim);
  return record && progressOf(record);
}
